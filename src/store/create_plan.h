// The client's half of `create`: the server never sees a Modelfile.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "store/digest.h"

namespace idem {

// Gives the typed value of `PARAMETER name text`, or throws an Error. A list, as for `stop`, adds
// to the earlier values of that name. Null drops the parameter with a warning.
using ParameterReader =
    std::function<nlohmann::ordered_json(const std::string& name, const std::string& text)>;

struct Upload {
  std::string path;
  Digest digest;
  std::uint64_t size = 0;
};

struct CreatePlan {
  std::vector<Upload> uploads;  // To go to /api/blobs first.
  std::string request;          // The JSON body for /api/create, without `model`.
  std::vector<std::string> warnings;
};

// Reads the Modelfile at `path` and hashes the files that it names. Errors name the line.
CreatePlan plan_create(const std::string& path, const ParameterReader& read_parameter);

}  // namespace idem
