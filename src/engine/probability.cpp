#include "engine/probability.h"

#include <array>

#include "backend/arithmetic/precise.h"

namespace idem {
namespace {

constexpr int kMaxGap = 28;  // From here on the mass is below one.
constexpr int kSteps = 64;

using CoarseMasses = std::array<double, kMaxGap * kSteps>;

const CoarseMasses& coarse_masses() {
  static const auto kMasses = [] {
    CoarseMasses masses{};
    for (int i = 0; i < kMaxGap * kSteps; ++i) {
      masses[i] = kUnitMass * arith::exp(-static_cast<double>(i) / kSteps);
    }
    return masses;
  }();
  return kMasses;
}

// This may run for a whole vocabulary at every token, so it is a table and a cubic, good to 3e-9.
inline Mass interpolate(const CoarseMasses& masses, double gap) {
  if (gap >= kMaxGap) return 0;
  const int step = static_cast<int>(gap * kSteps);
  const double r = gap - static_cast<double>(step) / kSteps;
  return static_cast<std::int64_t>(masses[step] * (1 - r * (1 - r * (0.5 - r * (1.0 / 6)))));
}

}  // namespace

Mass mass_at(double gap) {
  return interpolate(coarse_masses(), gap);
}

Mass row_mass(std::span<const float> logits, double best) {
  const CoarseMasses& masses = coarse_masses();
  Mass total = 0;
  for (const float logit : logits) total += interpolate(masses, best - logit);
  return total;
}

double log_total(std::span<const float> logits, float best) {
  return arith::log(static_cast<double>(row_mass(logits, best)) / kUnitMass);
}

}  // namespace idem
