// How the cache and the queries lie in device memory. A page is [layer][head] of IntegerHead or
// FloatHead. kSize is the head size, padded with zeros to 64, 128 or 256.
//
// Tensor cores multiply bytes, so a 16-bit code is kept as 256 * high + low, both signed, in two
// planes, and a product of codes is four products of bytes.
#pragma once

#include "backend/cuda/step.h"
#include "backend/cuda/warp.cuh"

namespace idem::cuda {

inline constexpr int kKeyTiles = kPageTokens / 8;

template <int kSize>
struct IntegerHead {
  // A dot product may take its dimensions in any order, so lane 4g + t has 16 consecutive ones.
  struct Keys {
    Quad codes[kKeyTiles][kSize / 64][2][kLanes];  // [key / 8][d / 64][plane][4g + t]
    float key_steps[kPageTokens];
    float value_steps[kPageTokens];
  } keys;
  // Lane 4g + t has dimension g of the 16 keys whose scores the lanes with that t hold.
  struct Values {
    Quad codes[kSize / 8][2][kLanes];  // [d / 8][plane][4g + t]
  } values;

  IDEM_DEVICE std::int8_t& key(int slot, int d, int plane) {
    return reinterpret_cast<std::int8_t*>(
        &keys.codes[slot / 8][d / 64][plane][slot % 8 * 4])[d % 64];
  }
  IDEM_DEVICE std::int8_t& value(int slot, int d, int plane) {
    Quad& quad = values.codes[d / 8][plane][d % 8 * 4 + slot % 8 / 2];
    return reinterpret_cast<std::int8_t*>(&quad)[slot / 8 * 2 + slot % 2];
  }
};

template <int kSize>
struct FloatHead {
  float keys[kSize][kPageTokens];
  float values[kPageTokens][kSize];
};

// One head of one row, rotated.
template <int kSize>
union Query {
  struct {
    Quad codes[2][kSize / 16];  // [plane]
    float factor;               // Its step times the scores' factor.
  } integer;
  float values[kSize];
};

// One query's softmax over one segment, waiting to be merged.
template <int kSize>
struct alignas(16) SegmentResult {
  float sums[kSize];
  float peak;
  float mass;
  float step;
};

struct AttentionArguments {
  const StepRow* rows;
  std::byte* const* pages;
  const RowRange* ranges;
  const int* split_rows;
  const float* q;
  const float* k;
  const float* v;
  const float* rotation;
  float* out;
  std::byte* queries;  // [row][query head] of Query.
  std::byte* results;  // [StepRow::first_result + segment][query head] of SegmentResult.
  int layer;
  int kv_heads;
  int group;
  int head_size;
  int adjacent_pairs;
  float score_factor;

  IDEM_DEVICE int query_heads() const { return kv_heads * group; }

  template <class Head>
  IDEM_DEVICE Head& head(const StepRow& row, int segment, int kv_head) const {
    return reinterpret_cast<Head*>(
        in_global_memory(pages[row.first_page + segment]))[layer * kv_heads + kv_head];
  }
  template <int kSize>
  IDEM_DEVICE Query<kSize>& query(int row, int query_head) const {
    return reinterpret_cast<Query<kSize>*>(queries)[row * query_heads() + query_head];
  }
  template <int kSize>
  IDEM_DEVICE SegmentResult<kSize>& result(int index, int query_head) const {
    return reinterpret_cast<SegmentResult<kSize>*>(results)[index * query_heads() + query_head];
  }
  IDEM_DEVICE float* output(int row, int query_head) const {
    return out + (static_cast<std::size_t>(row) * query_heads() + query_head) * head_size;
  }
};

}  // namespace idem::cuda
