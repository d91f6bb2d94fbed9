// The first kernel of attention. A warp rotates and quantises one query, key or value of one row.
#pragma once

#include "backend/cuda/pages.cuh"

namespace idem::cuda {

inline constexpr int kAppendWarps = 4;

// A head spread over a warp: x[i] is dimension 32i + lane.
template <int kSize>
struct HeadVector {
  float x[kSize / kLanes] = {};

  template <class Visit>
  IDEM_DEVICE void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kSize / kLanes; ++i) visit(i * kLanes + lane_index(), x[i]);
  }

  IDEM_DEVICE void rotate(const AttentionArguments& a, const float* from, const float* turns) {
    const int pairs = a.head_size / 2;
    for_each([&](int d, float& value) {
      if (d >= a.head_size) return;
      const bool second = d >= pairs;
      const int pair = second ? d - pairs : d;
      const float first_value = from[a.adjacent_pairs != 0 ? 2 * pair : pair];
      const float second_value = from[a.adjacent_pairs != 0 ? 2 * pair + 1 : pairs + pair];
      const float sine = turns[pairs + pair];
      value = second ? arith::rotate(second_value, first_value, turns[pair], sine)
                     : arith::rotate(first_value, second_value, turns[pair], -sine);
    });
  }

  IDEM_DEVICE arith::Quantiser by_norm() const {
    float squares[kSize / kLanes];
#pragma unroll
    for (int i = 0; i < kSize / kLanes; ++i) squares[i] = x[i] * x[i];
    return {sqrtf(sum_chains(squares)), arith::kKeyLimit};
  }

  // Writes each code's planes to byte_of(d, plane).
  template <class ByteOf>
  IDEM_DEVICE void store(const arith::Quantiser& quantiser, ByteOf byte_of) {
    for_each([&](int d, float value) {
      const std::uint32_t code = quantiser.code(value);
      byte_of(d, 0) = static_cast<std::int8_t>((code + 128) >> 8);
      byte_of(d, 1) = static_cast<std::int8_t>(code);
    });
  }
};

template <int kSize>
IDEM_DEVICE void store_query(const AttentionArguments& a, Route route, HeadVector<kSize>& q,
                             Query<kSize>& to) {
  if (route == Route::kFloat) return q.for_each([&](int d, float x) { to.values[d] = x; });
  const arith::Quantiser quantiser = q.by_norm();
  q.store(quantiser, [&](int d, int plane) -> std::int8_t& {
    return reinterpret_cast<std::int8_t*>(to.integer.codes[plane])[d];
  });
  if (lane_index() == 0) to.integer.factor = quantiser.step * a.score_factor;
}

template <int kSize>
__global__ void __launch_bounds__(kAppendWarps* kLanes) append_kernel(AttentionArguments a) {
  const int index = static_cast<int>(blockIdx.x);
  const StepRow row = a.rows[index];
  const int job = static_cast<int>(blockIdx.y) * kAppendWarps + warp_index();
  const int kv_head = (job - a.query_heads()) / 2;
  const bool is_query = job < a.query_heads();
  const bool is_key = (job - a.query_heads()) % 2 == 0;
  const int slot = row.position % kPageTokens;
  auto& floats = a.head<FloatHead<kSize>>(row, row.position / kPageTokens, 0);
  auto& integers = a.head<IntegerHead<kSize>>(row, row.position / kPageTokens, 0);
  const float* turns = a.rotation + index * a.head_size;
  const std::size_t kv_offset =
      (static_cast<std::size_t>(index) * a.kv_heads + kv_head) * a.head_size;
  wait_for_inputs();

  HeadVector<kSize> x;
  if (is_query) {
    x.rotate(a, a.q + (static_cast<std::size_t>(index) * a.query_heads() + job) * a.head_size,
             turns);
    return store_query(a, row.route, x, a.query<kSize>(index, job));
  }
  if (kv_head >= a.kv_heads) return;
  if (is_key) {
    x.rotate(a, a.k + kv_offset, turns);
  } else {
    x.for_each([&](int d, float& value) { value = d < a.head_size ? a.v[kv_offset + d] : 0; });
  }
  if (row.route == Route::kFloat) {
    FloatHead<kSize>& head = (&floats)[kv_head];
    return x.for_each(
        [&](int d, float value) { (is_key ? head.keys[d][slot] : head.values[slot][d]) = value; });
  }
  IntegerHead<kSize>& head = (&integers)[kv_head];
  const arith::Quantiser quantiser =
      is_key ? x.by_norm() : arith::Quantiser(largest_magnitude<kLanes>(x.x), arith::kValueLimit);
  x.store(quantiser, [&](int d, int plane) -> std::int8_t& {
    return is_key ? head.key(slot, d, plane) : head.value(slot, d, plane);
  });
  if (lane_index() == 0)
    (is_key ? head.keys.key_steps : head.keys.value_steps)[slot] = quantiser.step;
}

}  // namespace idem::cuda
