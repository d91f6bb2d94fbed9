#include "models/weight_loader.h"

#include "base/error.h"
#include "formats/source_file.h"
#include "models/rope.h"

namespace idem {

Linear WeightLoader::linear(const std::string& name, int outputs, int inputs, bool bias) {
  if (checkpoint_.format() == Checkpoint::Format::kGguf) {
    bias = checkpoint_.has_tensor(name + ".bias");
  }
  const Tensor& weights = take(name + ".weight", outputs, inputs);
  return {backend_ != nullptr ? backend_->load_matrix(weights.in_memory()) : nullptr,
          bias ? vector(name + ".bias", outputs) : nullptr};
}

std::unique_ptr<Weights> WeightLoader::table(const std::string& name, int rows, int columns) {
  const Tensor& weights = take(name + ".weight", rows, columns);
  if (backend_ == nullptr) return nullptr;
  // A backend may make each row only when a token needs it, which is too late to refuse it.
  if (weights.source) weights.for_each_slice([](const Tensor&) {});
  return backend_->load_table(weights);
}

Buffer WeightLoader::norm(const std::string& name, int width) {
  return vector(name + ".weight", width);
}

void WeightLoader::refuse_others() const {
  for (const auto& [name, tensor] : checkpoint_.tensors()) {
    if (!taken_.contains(name) && !is_rope_tensor(name)) {
      invalid("the model has the tensor {}, which a {} model with its settings does not use",
              quoted_text(name), checkpoint_.architecture());
    }
  }
}

const Tensor& WeightLoader::take(const std::string& name, int rows, int columns) {
  taken_.insert(name);
  return checkpoint_.tensor(name, rows, columns);
}

Buffer WeightLoader::vector(const std::string& name, int width) {
  const Tensor& values = take(name, 1, width);
  return backend_ != nullptr ? upload(*backend_, values.decode()) : nullptr;
}

}  // namespace idem
