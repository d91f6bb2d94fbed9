#include "backend/cuda/cuda.h"

#include "backend/cuda/ops.h"

namespace idem::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  std::string_view name() const override { return "cuda"; }
  std::size_t free_bytes() const override { return context_.stream.free_bytes(); }
  int preferred_rows() const override { return 2048; }

  Buffer allocate(std::size_t bytes) override {
    return {context_.stream.allocate(bytes), [this](std::byte* p) { context_.stream.release(p); }};
  }
  void write(std::span<const float> from, float* to) override {
    context_.stream.upload(std::as_bytes(from), to);
  }
  void read(const float* from, std::span<float> to) override {
    context_.stream.download(from, std::as_writable_bytes(to));
  }
  void copy(const std::byte* from, std::byte* to, std::size_t bytes) override {
    context_.stream.copy(from, to, bytes);
  }
  std::size_t page_bytes(const KvShape& shape, KvType type) const override {
    return cuda::page_bytes(shape, type);
  }

  std::unique_ptr<Weights> load_table(const Tensor& tensor) override {
    return load(tensor.in_memory());
  }
  std::unique_ptr<Weights> load_matrix(const Tensor& tensor) override {
    std::unique_ptr<DeviceWeights> weights = load(tensor);
    Buffer tiles = allocate(packed_bytes(*weights));
    pack(context_.stream, *weights, tiles.get());
    weights->memory = std::move(tiles);
    return weights;
  }

  void begin(const Batch& batch) override {
    context_.step = upload_step(context_.stream, step_memory_, batch);
  }
  void embed(const Weights& table, Rows out) override {
    cuda::embed(context_, static_cast<const DeviceWeights&>(table), out);
  }
  void rotation(const float* frequencies, Rows out) override {
    cuda::rotation(context_, frequencies, out);
  }
  void linear(const LinearInput& input, std::span<const Projection> projections) override {
    cuda::linear(context_, input, projections);
  }
  void attention(const Attention& op) override { cuda::attention(context_, op); }
  void select_outputs(Rows from, Rows to) override { cuda::select_outputs(context_, from, to); }
  std::vector<LogitsSummary> summarise(Rows logits) override {
    return cuda::summarise(context_, logits);
  }

 private:
  std::unique_ptr<DeviceWeights> load(const Tensor& tensor) {
    auto weights = std::make_unique<DeviceWeights>();
    weights->type = tensor.type;
    weights->rows = tensor.rows;
    weights->columns = tensor.columns;
    weights->global_scale = tensor.global_scale;
    weights->memory = allocate(tensor.bytes().size());
    context_.stream.upload(tensor.bytes(), weights->memory.get());
    tensor.storage->evict(tensor.bytes());
    return weights;
  }

  Context context_;
  Scratch step_memory_{context_.stream};
};

}  // namespace

std::unique_ptr<Backend> make_backend() {
  return std::make_unique<CudaBackend>();
}

}  // namespace idem::cuda
