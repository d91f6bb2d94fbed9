#include "store/create.h"

#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "store/blobs.h"
#include "store/layers.h"
#include "store/modelfile.h"
#include "store/text.h"

namespace idem {
namespace {

using Json = nlohmann::ordered_json;

// Clients send unused fields as null, "", [] or {}.
const Json* field(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->empty() || *found == "" ? nullptr : &*found;
}

void expect(const Json& value, Json::value_t type, std::string_view what) {
  if (value.type() != type) {
    invalid("{} is of type {}; expected {}", what, value.type_name(), Json(type).type_name());
  }
}

std::string as_text(const Json& value, std::string_view what) {
  expect(value, Json::value_t::string, what);
  return value.get<std::string>();
}

std::string text_field(const Json& object, const char* key) {
  const Json* value = field(object, key);
  return value ? as_text(*value, key) : "";
}

void refuse_unsupported(const Json& request) {
  for (const char* key : {"adapters", "draft_files", "draft_quantize", "info", "parser",
                          "remote_host", "renderer", "template"}) {
    if (field(request, key))
      invalid("idem does not support \"{}\" in create yet; leave it out", key);
  }
}

std::optional<Mix> requested_mix(const Json& request) {
  std::string name = text_field(request, "quantize");
  if (name.empty()) name = text_field(request, "quantization");  // The old spelling.
  return name.empty() ? std::nullopt : std::optional(parse_mix(name));
}

std::string messages_text(const Json& messages) {
  Json kept = Json::array();
  expect(messages, Json::value_t::array, "messages");
  for (const Json& message : messages) {
    expect(message, Json::value_t::object, "a message");
    for (const char* key : {"images", "tool_calls"}) {
      if (field(message, key)) invalid("idem does not support \"{}\" in preset messages yet", key);
    }
    kept.push_back({{"role", preset_role(text_field(message, "role"))},
                    {"content", text_field(message, "content")}});
  }
  return kept.dump();
}

std::vector<std::string> licenses(const Json& request) {
  const Json* license = field(request, "license");
  if (!license) return {};
  if (!license->is_array()) return {as_text(*license, "license")};
  std::vector<std::string> texts;
  for (const Json& text : *license) texts.push_back(as_text(text, "license"));
  return texts;
}

// Sorted, so that the order of the keys does not change the model's digest.
std::string merged_parameters(const Store& store, const ModelDraft& draft, const Json& parameters) {
  std::map<std::string, Json> merged;
  for (const BlobLayer& layer : draft.layers()) {
    if (layer.media_type != media_type::kParameters) continue;
    const Json inherited = Json::parse(read_small_blob(store, layer.digest), nullptr, false);
    if (!inherited.is_object()) invalid("the parent model's parameters are not a JSON object");
    for (const auto& [key, value] : inherited.items()) merged[key] = value;
  }
  for (const auto& [key, value] : parameters.items()) {
    if (!value.is_null()) merged[key] = value;
  }
  return Json(merged).dump();
}

ModelDraft draft_of_files(const Store& store, const Json& files, const ConfigExtras& config) {
  std::map<std::string, Digest> blobs;
  expect(files, Json::value_t::object, "files");
  for (const auto& [name, digest] : files.items()) {
    blobs.emplace(name, Digest::parse(as_text(digest, "a file's digest")));
  }
  return {store, layers_of_files(store, blobs), config};
}

ModelDraft draft_of_parent(const Store& store, const ModelName& name, ConfigExtras config,
                           const HubSettings& hub, const ProgressSink& progress) {
  auto parent = read_manifest(store, name);
  if (!parent && is_hub_name(name)) {
    pull_model(store, name, hub, [&](const Progress& event) {
      if (event.status != "success") progress(event);
    });
    parent = read_manifest(store, name);
  }
  if (!parent) {
    fail(Error::Kind::kNotFound,
         "model '{}' not found; expected a stored model, or a name like hf.co/USER/REPOSITORY",
         name.display());
  }
  for (BlobLayer& layer : parent->manifest.layers) layer.from = parent->name.display();
  config.inherited = read_small_blob(store, parent->manifest.config.digest);
  return {store, std::move(parent->manifest.layers), std::move(config)};
}

}  // namespace

void create_model(const Store& store, const ModelName& name, const Json& request,
                  const ParameterCheck& check, const HubSettings& hub,
                  const ProgressSink& progress) {
  // The request is checked whole before the first event, while the server can still send a status.
  expect(request, Json::value_t::object, "the request");
  refuse_unsupported(request);
  const Json* files = field(request, "files");
  const std::string from = text_field(request, "from");
  if (!files && from.empty()) invalid("neither 'from' or 'files' was specified");
  if (files && !from.empty()) invalid("both 'from' and 'files' were specified; expected one");
  const Json* parameters = field(request, "parameters");
  if (parameters) {
    expect(*parameters, Json::value_t::object, "parameters");
    check(*parameters);
  }
  const Json* messages = field(request, "messages");
  const std::string history = messages ? messages_text(*messages) : "";
  const std::string system = text_field(request, "system");
  const std::vector<std::string> license_texts = licenses(request);
  const std::optional<Mix> mix = requested_mix(request);
  const ConfigExtras config{.required_version = text_field(request, "requires")};

  ModelDraft draft = files ? draft_of_files(store, *files, config)
                           : draft_of_parent(store, ModelName::parse(from), config, hub, progress);
  if (!system.empty()) draft.replace(media_type::kSystem, system);
  for (const std::string& text : license_texts) draft.add(media_type::kLicense, text);
  if (parameters)
    draft.replace(media_type::kParameters, merged_parameters(store, draft, *parameters));
  if (messages) draft.replace(media_type::kMessages, history);
  if (mix) draft.quantise(*mix, progress);

  for (const BlobLayer& layer : draft.layers()) {
    const char* action = store.has_blob(layer.digest) ? "using existing" : "creating new";
    progress({fmt::format("{} layer {}", action, layer.digest.text())});
  }
  draft.publish(name, orphans_by_environment(), progress);
}

}  // namespace idem
