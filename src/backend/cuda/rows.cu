// Ops that compute each element of a row by itself.
#include "backend/arithmetic/precise.h"
#include "backend/cuda/ops.h"
#include "backend/cuda/warp.cuh"

namespace idem::cuda {
namespace {

constexpr int kThreads = 256;

struct RowArguments {
  const StepRow* rows;
  const int* outputs;
  const void* source;
  float* out;
  int width;
  float scale;
};

IDEM_DEVICE int column_index() {
  return static_cast<int>(blockIdx.y) * kThreads + thread_index();
}

template <class T>
IDEM_DEVICE T* row_of(T* rows, std::size_t index, int width) {
  return rows + index * width;
}

template <class Block>
__global__ void embed_kernel(RowArguments a) {
  wait_for_inputs();
  if (column_index() >= a.width) return;
  const Block* row = row_of(static_cast<const Block*>(a.source), a.rows[blockIdx.x].token,
                            a.width / Block::kWeights);
  row_of(a.out, blockIdx.x, a.width)[column_index()] = weight_at(row, column_index()) * a.scale;
}

__global__ void rotation_kernel(RowArguments a) {
  wait_for_inputs();
  if (column_index() >= a.width / 2) return;
  const float frequency = static_cast<const float*>(a.source)[column_index()];
  const arith::Turn turn = arith::turn_at(a.rows[blockIdx.x].position, frequency);
  float* out = row_of(a.out, blockIdx.x, a.width) + column_index();
  out[0] = turn.cosine;
  out[a.width / 2] = turn.sine;
}

__global__ void select_kernel(RowArguments a) {
  wait_for_inputs();
  if (column_index() >= a.width) return;
  row_of(a.out, blockIdx.x, a.width)[column_index()] =
      row_of(static_cast<const float*>(a.source), a.outputs[blockIdx.x], a.width)[column_index()];
}

void fill(Context& context, void (*kernel)(RowArguments), const void* source, Rows out,
          float scale = 1) {
  if (out.count == 0) return;
  context.stream.launch(
      kernel, {{out.count, ceil_div(out.width, kThreads)}, kThreads},
      RowArguments{context.step.rows, context.step.outputs, source, out.data, out.width, scale});
}

}  // namespace

void embed(Context& context, const DeviceWeights& table, Rows out) {
  with_block(table.type, [&]<class Block>() {
    fill(context, embed_kernel<Block>, table.memory.get(), out, table.global_scale);
  });
}

void rotation(Context& context, const float* frequencies, Rows out) {
  fill(context, rotation_kernel, frequencies, out);
}

void select_outputs(Context& context, Rows from, Rows to) {
  fill(context, select_kernel, from.data, to);
}

}  // namespace idem::cuda
