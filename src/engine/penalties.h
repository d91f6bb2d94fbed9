#pragma once

#include <cstddef>
#include <span>
#include <unordered_map>

#include "engine/request.h"

namespace idem {

// The repeat, presence and frequency penalties of one sequence.
class Penalties {
 public:
  explicit Penalties(const SamplingOptions& options);

  // Moves the window to the end of `sequence`, which extends the one last given.
  void follow(std::span<const Token> sequence);

  float apply(Token token, float logit) const;

  // How often each token is in the window. No other token is affected.
  const std::unordered_map<Token, int>& counts() const { return counts_; }

  // Whether a penalty may act as a reward.
  bool can_raise() const { return window_ > 0 && (repeat_ < 1 || presence_ < 0 || frequency_ < 0); }

 private:
  double repeat_;
  double presence_;
  double frequency_;
  std::size_t window_ = 0;
  std::size_t followed_ = 0;
  std::unordered_map<Token, int> counts_;
};

}  // namespace idem
