// What the commands do. Each throws to fail.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/config.h"

namespace idem {

class Client;

// --device and --threads, which outrank the environment.
struct DeviceFlags {
  std::optional<std::string> device;
  std::optional<int> threads;

  ServerConfig config() const {
    ServerConfig config = ServerConfig::from_environment();
    config.device = device.value_or(config.device);
    config.threads = threads.value_or(config.threads);
    return config;
  }
};

struct RunArguments {
  std::string model;
  std::vector<std::string> words;
  std::vector<std::string> options;  // Each is name=value.
  std::optional<std::string> keep_alive;
  bool verbose = false;
  DeviceFlags device;
};

void serve_verb(const DeviceFlags& flags);
void run_verb(const RunArguments& arguments);
void pull_verb(Client& client, const std::string& model);
void create_verb(Client& client, const std::string& model, const std::string& modelfile,
                 const std::string& mix);
void list_verb(Client& client, const std::string& prefix);

}  // namespace idem
