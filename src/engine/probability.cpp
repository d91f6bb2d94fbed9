#include "engine/probability.h"

#include <array>

#include "backend/arithmetic/precise.h"

namespace idem {
namespace {

constexpr int kMaxGap = 28;  // From here on the mass is below one.
constexpr int kSteps = 64;

const std::array<double, kMaxGap * kSteps>& coarse_masses() {
  static const auto kMasses = [] {
    std::array<double, kMaxGap * kSteps> masses{};
    for (int i = 0; i < kMaxGap * kSteps; ++i) {
      masses[i] = kUnitMass * arith::exp(-static_cast<double>(i) / kSteps);
    }
    return masses;
  }();
  return kMasses;
}

}  // namespace

// This may run for a whole vocabulary at every token, so it is a table and a cubic, good to 3e-9.
Mass mass_at(double gap) {
  if (gap >= kMaxGap) return 0;
  const int step = static_cast<int>(gap * kSteps);
  const double r = gap - static_cast<double>(step) / kSteps;
  return static_cast<std::int64_t>(coarse_masses()[step] *
                                   (1 - r * (1 - r * (0.5 - r * (1.0 / 6)))));
}

double log_total(std::span<const float> logits, float best) {
  Mass total = 0;
  for (const float logit : logits) total += mass_at(static_cast<double>(best) - logit);
  return arith::log(static_cast<double>(total) / kUnitMass);
}

}  // namespace idem
