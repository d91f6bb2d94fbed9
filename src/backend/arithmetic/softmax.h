// Attention works on each segment of keys by itself, and merges the segments in order.
#pragma once

#include <cstdint>

#include "backend/arithmetic/elementary.h"

namespace idem::arith {

// A segment's probabilities are rounded to multiples of 1 / kMassUnit and summed as integers.
inline constexpr float kMassUnit = 0x1p22F;

IDEM_PORTABLE float mass_from(std::int32_t units) {
  return static_cast<float>(units) * (1 / kMassUnit);
}

// Scores are in base two: a query's step is multiplied by this.
IDEM_PORTABLE float score_factor(float scale) {
  return scale * kLog2E;
}

// The highest score before the first segment.
IDEM_PORTABLE float lowest_score() {
  return float_from(0xff800000);
}

// How one more segment joins those before it, given the highest score of each side.
struct Merge {
  float peak;
  float keep;
  float take;

  IDEM_PORTABLE Merge(float peak_so_far, float segment_peak)
      : peak(larger(segment_peak, peak_so_far)),
        keep(two_to(peak_so_far - peak)),
        take(two_to(segment_peak - peak)) {}

  // Folds in one of the segment's sums, which is in units of `step`: 1 for the mass.
  template <class F>
  IDEM_PORTABLE F fold(F so_far, F sum, float step) const {
    return fused(sum, F(step * take), so_far * F(keep));
  }
};

}  // namespace idem::arith
