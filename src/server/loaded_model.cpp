#include "server/loaded_model.h"

#include <algorithm>
#include <future>

#include "backend/devices.h"

namespace idem {
namespace {

constexpr int kLeastCachedTokens = 4096;

MemoryNeed memory_need(const Checkpoint& checkpoint, const Backend& backend, KvType kv_type) {
  const ModelInfo info = inspect_model(checkpoint);
  const int pages = (std::min(info.context_length, kLeastCachedTokens) - 1) / kPageTokens + 1;
  MemoryNeed need{.least_cache_bytes = pages * backend.page_bytes(info.kv, kv_type),
                  .free_bytes = [&backend] { return backend.free_bytes(); }};
  for (const auto& [name, tensor] : checkpoint.tensors()) need.weight_bytes += tensor.size();
  return need;
}

void load_text_parts(const Checkpoint& checkpoint, LoadedModel& loaded) {
  loaded.tokenizer = std::make_shared<const Tokenizer>(checkpoint);
  try {
    loaded.chat_template = ChatTemplate::load(checkpoint, *loaded.tokenizer);
  } catch (const Error& error) {
    loaded.template_error = error;
  }
}

}  // namespace

std::unique_ptr<LoadedModel> load_for_serving(const std::vector<NamedFile>& files,
                                              const ServerConfig& config, const Admission& admit) {
  const Checkpoint checkpoint = Checkpoint::open(files);
  const std::shared_ptr<Backend> backend = make_backend(config.device, config.threads);
  const std::size_t cache_bytes =
      admit(memory_need(checkpoint, *backend, config.defaults.kv_cache_type));

  auto loaded = std::make_unique<LoadedModel>();
  auto text_parts = std::async(std::launch::async, [&] { load_text_parts(checkpoint, *loaded); });
  std::unique_ptr<Model> model = load_model(checkpoint, backend);
  text_parts.get();
  loaded->engine =
      std::make_unique<Engine>(std::move(model), EngineOptions{.tokenizer = loaded->tokenizer,
                                                               .cache_bytes = cache_bytes,
                                                               .max_parallel = config.max_parallel,
                                                               .max_queue = config.max_queue});
  return loaded;
}

}  // namespace idem
