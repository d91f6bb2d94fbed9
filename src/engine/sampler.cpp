// The vocabulary is never sorted. Each filter is defined by an order, but needs only the set that
// leads it, and selection finds that in linear time.
#include "engine/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <utility>
#include <vector>

#include "backend/arithmetic/precise.h"
#include "backend/host.h"
#include "base/error.h"
#include "engine/probability.h"

namespace idem {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15ULL;

struct Entry : Candidate {
  Mass mass = 0;
};
using Entries = std::vector<Entry>;

constexpr auto kByRank = [](const Entry& a, const Entry& b) { return ranks_before(a, b); };

class Noise {
 public:
  Noise(std::uint64_t seed, int index) : key_(mix64(mix64(seed + kGolden) + index)) {}

  double at(Token token) const {
    return -arith::log(-arith::log(static_cast<double>(uniform(token)) / kOne));
  }

  // Cheaply more than at(), since -log(u) >= 1 - u and log(2) < 0.7.
  double bound(Token token) const {
    return 0.7 * (std::bit_width(kOne) - std::bit_width(kOne - uniform(token)));
  }

 private:
  static constexpr std::uint64_t kOne = 1 << 24;

  // 23 random bits and a half.
  std::uint64_t uniform(Token token) const { return mix64(key_ + token * kGolden) >> 40 | 1; }

  std::uint64_t key_;
};

Mass total_mass(std::span<const Entry> entries) {
  Mass total = 0;
  for (const Entry& entry : entries) total += entry.mass;
  return total;
}

double share_of(const Entries& entries, float fraction) {
  return std::max(fraction, 0.0F) * static_cast<double>(total_mass(entries));
}

// Keeps the fewest entries that lead `order` and have this much mass, and at least one.
template <class Order>
void keep_mass(Entries& entries, Mass wanted, Order order) {
  auto low = entries.begin();
  auto high = entries.end();
  while (high - low > 1) {
    const auto middle = low + (high - low) / 2;
    std::nth_element(low, middle, high, order);
    const Mass mass = total_mass({low, middle});
    if (mass >= wanted) {
      high = middle;
    } else {
      wanted -= mass;
      low = middle;
    }
  }
  entries.erase(high, entries.end());
}

// A token's surprise and the entropy differ by its gap below the best less the mean gap.
void keep_typical(Entries& entries, double best, float typical_p) {
  Mass weighted_gaps = 0;
  for (const Entry& entry : entries) {
    weighted_gaps += static_cast<Mass>(static_cast<double>(entry.mass) * (best - entry.logit));
  }
  const double mean = static_cast<double>(weighted_gaps) / static_cast<double>(total_mass(entries));
  const auto distance = [&](const Entry& entry) { return std::abs((best - entry.logit) - mean); };
  keep_mass(entries, static_cast<Mass>(share_of(entries, typical_p)) + 1,
            [&](const Entry& a, const Entry& b) {
              return distance(a) != distance(b) ? distance(a) < distance(b) : kByRank(a, b);
            });
}

void keep_min_p(Entries& entries, float min_p) {
  const Entry leader = *std::ranges::min_element(entries, kByRank);
  const double least = min_p * static_cast<double>(leader.mass);
  std::erase_if(entries, [&](const Entry& entry) {
    return static_cast<double>(entry.mass) < least && entry.token != leader.token;
  });
}

// The filters that follow top-k. The first entry is the best.
void filter(Entries& entries, const SamplingOptions& options) {
  if (options.typical_p >= 1 && options.top_p >= 1 && options.min_p <= 0) return;
  const double best = entries.front().logit;
  for (Entry& entry : entries) entry.mass = mass_at(best - entry.logit);
  if (options.typical_p < 1) keep_typical(entries, best, options.typical_p);
  if (options.top_p < 1) {
    keep_mass(entries, static_cast<Mass>(std::ceil(share_of(entries, options.top_p))), kByRank);
  }
  if (options.min_p > 0) keep_min_p(entries, options.min_p);
}

Choice choice_of(Token token, double margin) {
  return {token, static_cast<float>(std::min<double>(margin, std::numeric_limits<float>::max()))};
}

// Gumbel-max among two or more entries.
Choice race(const Entries& entries, double temperature, const Noise& noise) {
  const Entry* winner = &entries.front();
  double first = -kInfinity;
  double second = -kInfinity;
  for (const Entry& entry : entries) {
    if (entry.logit + temperature * noise.bound(entry.token) < second) continue;
    const double score = entry.logit + temperature * noise.at(entry.token);
    if (score > first || (score == first && kByRank(entry, *winner))) {
      second = std::exchange(first, score);
      winner = &entry;
    } else {
      second = std::max(second, score);
    }
  }
  return choice_of(winner->token, first - second);
}

// The penalised tokens of `top` that are certain to lead the whole penalised row. No token outside
// `top` ranks before its last, and penalties that only lower cannot change that.
Entries known_leaders(std::span<const Candidate> top, const Penalties& penalties) {
  Entries entries;
  if (penalties.can_raise()) return entries;
  entries.reserve(top.size());
  for (const Candidate& raw : top) {
    const Candidate penalised{raw.token, penalties.apply(raw.token, raw.logit)};
    if (!ranks_before(top.back(), penalised)) entries.push_back({penalised});
  }
  return entries;
}

Entries whole_row(std::span<const float> row, const Penalties& penalties) {
  Entries entries(row.size());
  for (std::size_t i = 0; i < row.size(); ++i) entries[i] = {{static_cast<Token>(i), row[i]}};
  for (const auto& [token, count] : penalties.counts()) {
    entries[token].logit = penalties.apply(token, row[token]);
  }
  return entries;
}

// Brings the best `count` entries to the front, led by the best two in order.
void lead_with(Entries& entries, std::size_t count) {
  constexpr std::size_t kFew = 256;  // For so few, one pass with a heap beats selection.
  if (count > kFew && count < entries.size()) {
    std::ranges::nth_element(entries, entries.begin() + count, kByRank);
    entries.resize(count);
  }
  const std::size_t sorted = count < entries.size() ? count : 2;
  std::ranges::partial_sort(entries, entries.begin() + sorted, kByRank);
}

}  // namespace

void check_options(const SamplingOptions& options) {
  for (const auto& [name, value] : {std::pair{"temperature", options.temperature},
                                    {"top_p", options.top_p},
                                    {"min_p", options.min_p},
                                    {"typical_p", options.typical_p},
                                    {"repeat_penalty", options.repeat_penalty},
                                    {"presence_penalty", options.presence_penalty},
                                    {"frequency_penalty", options.frequency_penalty}}) {
    if (!std::isfinite(value)) invalid("{} is {}; expected a finite number", name, value);
  }
  if (options.repeat_penalty <= 0) {
    invalid("repeat_penalty is {}; expected more than 0, where 1 is no penalty",
            options.repeat_penalty);
  }
  if (options.repeat_last_n < -1) {
    invalid("repeat_last_n is {}; expected a count, 0 for none or -1 for the whole context",
            options.repeat_last_n);
  }
}

double gumbel_noise(std::uint64_t seed, int index, Token token) {
  return Noise(seed, index).at(token);
}

Choice Sampler::choose(std::span<const Token> sequence, std::span<const Candidate> top,
                       const RowReader& read_row) {
  penalties_.follow(sequence);
  const int top_k = options_.temperature > 0 ? options_.top_k : 1;
  const std::size_t kept = top_k > 0 ? top_k : std::numeric_limits<std::size_t>::max();
  const std::size_t needed = std::max<std::size_t>(kept, 2);  // A margin takes two.

  Entries entries = known_leaders(top, penalties_);
  if (entries.size() < needed) entries = whole_row(read_row(), penalties_);
  if (entries.size() == 1) return {entries[0].token, std::numeric_limits<float>::infinity()};
  lead_with(entries, needed);
  const Entry best = entries[0];
  const Entry next = entries[1];
  entries.resize(std::min(kept, entries.size()));

  filter(entries, options_);
  if (entries.size() > 1) {
    return race(entries, options_.temperature,
                Noise(options_.seed, static_cast<int>(sequence.size())));
  }
  const Entry& chosen = entries.front();
  const Entry& rival = chosen.token == best.token ? next : best;
  return choice_of(chosen.token, std::abs(static_cast<double>(chosen.logit) - rival.logit));
}

}  // namespace idem
