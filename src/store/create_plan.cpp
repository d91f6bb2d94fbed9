#include "store/create_plan.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "store/blobs.h"
#include "store/modelfile.h"
#include "store/text.h"

namespace idem {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kLargestModelfile = 16 << 20;

// `folder` is empty or ends in a slash.
std::string resolved(const std::string& path, const std::string& folder) {
  if (path == "~" || path.starts_with("~/")) return environment_value("HOME") + path.substr(1);
  return path.starts_with('/') ? path : folder + path;
}

std::optional<std::string> existing_path(std::string path, const std::string& folder) {
  if (!file_status(resolved(path, folder))) std::ranges::replace(path, '\\', '/');  // From Windows.
  path = resolved(path, folder);
  return file_status(path) ? std::optional(path) : std::nullopt;
}

bool reads_as_model_name(const std::string& text) {
  if (lower_case(text).ends_with(".gguf") && text.find(':') == text.npos) return false;
  try {
    ModelName::parse(text);
    return true;
  } catch (const Error&) {
    return false;
  }
}

class Planner {
 public:
  explicit Planner(const ParameterReader& read_parameter) : read_parameter_(read_parameter) {}

  void take(const ModelfileInstruction& instruction) {
    const auto& [line, keyword, name, value] = instruction;
    if (keyword == "from") {
      if (source_) invalid("a second FROM adds a projector, which idem does not support yet");
      if (value.empty()) invalid("FROM is empty; expected a file, a folder or a model name");
      source_ = instruction;
    } else if (keyword == "parameter") {
      take_parameter(instruction);
    } else if (keyword == "message") {
      request_["messages"].push_back({{"role", preset_role(name)}, {"content", value}});
    } else if (keyword == "license") {
      request_["license"].push_back(value);
    } else if (keyword == "system" || keyword == "requires") {
      request_[keyword] = value;
    } else if (keyword == "template") {
      invalid(
          "idem does not run a Go TEMPLATE yet; remove it to use the model's own chat template");
    } else {
      std::string upper = keyword;
      for (char& c : upper) c += 'A' - 'a';
      invalid("idem does not support {} yet", upper);
    }
  }

  // The slow step, so it comes after every line has been checked.
  CreatePlan finish(const std::string& folder) {
    if (!source_)
      invalid(
          "the Modelfile has no FROM line; expected FROM with a file, a folder or a model name");
    try {
      take_source(source_->value, folder);
    } catch (const Error& error) {
      fail_at_line(source_->line, error.what());
    }
    plan_.request = request_.dump(-1, ' ', false, Json::error_handler_t::replace);
    return std::move(plan_);
  }

 private:
  void take_parameter(const ModelfileInstruction& instruction) {
    const Json value = read_parameter_(instruction.name, instruction.value);
    if (value.is_null()) {
      plan_.warnings.push_back(
          fmt::format("Modelfile line {}: the parameter {} is obsolete, and was dropped",
                      instruction.line, shown(instruction.name)));
      return;
    }
    Json& kept = request_["parameters"][instruction.name];
    if (kept.is_array() && value.is_array()) {
      kept.insert(kept.end(), value.begin(), value.end());
    } else {
      kept = value;
    }
  }

  void take_source(const std::string& source, const std::string& folder) {
    const auto path = existing_path(source, folder);
    if (!path) {
      if (!reads_as_model_name(source)) {
        invalid("there is no file or folder {}; paths are relative to the Modelfile",
                shown(source));
      }
      request_["from"] = source;
      return;
    }
    const std::vector<NamedFile> files = checkpoint_files(*path);
    Checkpoint::open(files);  // A damaged model should fail before it is hashed and uploaded.
    for (const NamedFile& file : files) {
      const Digest digest = hash_file(File::for_reading(file.path, shown(file.name)), [] {});
      plan_.uploads.push_back(
          {file.path, digest, file_status(file.path).value_or(FileStatus{}).size});
      request_["files"][file.name] = digest.text();
    }
  }

  const ParameterReader& read_parameter_;
  std::optional<ModelfileInstruction> source_;
  Json request_ = Json::object();
  CreatePlan plan_;
};

}  // namespace

CreatePlan plan_create(const std::string& path, const ParameterReader& read_parameter) {
  const std::string bytes =
      File::for_reading(path, "the Modelfile " + shown(path)).read_all(kLargestModelfile);
  Planner planner(read_parameter);
  for (const ModelfileInstruction& instruction : parse_modelfile(bytes)) {
    try {
      planner.take(instruction);
    } catch (const Error& error) {
      fail_at_line(instruction.line, error.what());
    }
  }
  return planner.finish(path.substr(0, path.rfind('/') + 1));
}

}  // namespace idem
