// Probability in fixed point, so that a sum over tokens is the same in any order.
#pragma once

#include <cstdint>
#include <span>

namespace idem {

// The best token's mass is kUnitMass.
using Mass = std::uint64_t;
inline constexpr double kUnitMass = 0x1p40;

// kUnitMass * e^-gap, rounded down, for a token whose logit is `gap` below the best.
Mass mass_at(double gap);

// The sum of the masses of `logits`, of which `best` is the largest.
Mass row_mass(std::span<const float> logits, double best);

// The logarithm of the sum of e^(logit - best).
double log_total(std::span<const float> logits, float best);

}  // namespace idem
