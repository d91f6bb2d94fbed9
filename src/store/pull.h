#pragma once

#include <string>

#include "store/model_name.h"
#include "store/progress.h"
#include "store/store.h"

namespace idem {

// How to reach the Hugging Face Hub. Proxies come from the environment, through libcurl.
struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  std::string token;        // Sent to the endpoint's own host and port only.
  std::string ca_file;      // Empty for the system's.
  std::string ca_folder;    // Likewise.
  int tries = 6;            // In a row without a new byte.
  int first_wait_ms = 500;  // Doubles with each try.
  int stall_seconds = 30;

  // Reads HF_ENDPOINT, HF_TOKEN, SSL_CERT_FILE (or CURL_CA_BUNDLE) and SSL_CERT_DIR.
  static HubSettings from_environment();
};

// Whether the host is hf.co or huggingface.co.
bool is_hub_name(const ModelName& name);

// Downloads `hf.co/user/repo[:tag]`, and quantises safetensors if the tag names a mix that no GGUF
// file has. The last event is "success". Throws kNotFound for a missing
// repository or tag, kInvalid for a name or repository that idem cannot use, and kFailed when the
// network or the disk fails.
void pull_model(const Store& store, const ModelName& name, const HubSettings& hub,
                const ProgressSink& progress);

}  // namespace idem
