#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "store/model_name.h"
#include "store/progress.h"
#include "store/pull.h"
#include "store/store.h"

namespace idem {

// Throws unless the JSON object holds valid options. The server knows their names and types.
using ParameterCheck = std::function<void(const nlohmann::ordered_json& parameters)>;

// Does the work of /api/create. `request` is its body, with keys in lower case. It has either
// `files` (each name maps to the digest of a stored blob) or `from` (a model, pulled if it is a
// missing Hub model), and may have `system`, `parameters`, `messages`, `license`, `requires` and
// `quantize`. What idem cannot run (`adapters`, `draft_files`, `template` and so on) is refused by
// name. Nothing is written unless the checkpoint opens. The last event is "success".
void create_model(const Store& store, const ModelName& name, const nlohmann::ordered_json& request,
                  const ParameterCheck& check, const HubSettings& hub,
                  const ProgressSink& progress);

}  // namespace idem
