#include "engine/penalties.h"

#include <algorithm>
#include <limits>

#include "models/model.h"

namespace idem {

Penalties::Penalties(const SamplingOptions& options)
    : repeat_(options.repeat_penalty),
      presence_(options.presence_penalty),
      frequency_(options.frequency_penalty) {
  if (repeat_ != 1 || presence_ != 0 || frequency_ != 0) {
    window_ = options.repeat_last_n < 0 ? kMaxContext : options.repeat_last_n;
  }
}

void Penalties::follow(std::span<const Token> sequence) {
  if (window_ == 0) return;
  for (; followed_ < sequence.size(); ++followed_) {
    ++counts_[sequence[followed_]];
    if (followed_ < window_) continue;
    const auto oldest = counts_.find(sequence[followed_ - window_]);
    if (--oldest->second == 0) counts_.erase(oldest);
  }
}

float Penalties::apply(Token token, float logit) const {
  const auto found = counts_.find(token);
  if (found == counts_.end()) return logit;
  constexpr double kLargest = std::numeric_limits<float>::max();
  const double scaled = logit > 0 ? logit / repeat_ : logit * repeat_;
  const double lowered = scaled - (found->second * frequency_ + presence_);
  return static_cast<float>(std::clamp(lowered, -kLargest, kLargest));
}

}  // namespace idem
