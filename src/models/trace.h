// Hashes of a forward pass's intermediate results, for finding the first op that differs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"

namespace idem {

struct TracePoint {
  std::string name;        // Such as "layer.7.attention".
  std::uint64_t hash = 0;  // The wrapping sum of hash_term(position, column, value).

  bool operator==(const TracePoint&) const = default;
};

// One sequence's points, in the order of the forward pass.
using Trace = std::vector<TracePoint>;

// The name of the first point at which two traces differ, or empty if none does.
std::string first_difference(const Trace& a, const Trace& b);

// Adds chosen rows of one step to their sequences' traces.
class Tracer {
 public:
  // Rows [first_row, first_row + count) of the step hold tokens from `position` on.
  struct Span {
    int first_row = 0;
    int count = 0;
    int position = 0;
    Trace* trace = nullptr;
  };

  static constexpr int kNoLayer = -1;

  Tracer(Backend& backend, std::vector<Span> spans);

  // `rows` has every row of the step. Waits for the device.
  void mark(int layer, std::string_view name, Rows rows);

 private:
  Backend& backend_;
  std::vector<Span> spans_;
  std::size_t next_point_ = 0;
};

}  // namespace idem
