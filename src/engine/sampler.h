// Chooses tokens, as docs/engine.md defines it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "backend/backend.h"
#include "engine/penalties.h"
#include "engine/request.h"

namespace idem {

// Throws if an option has no meaning.
void check_options(const SamplingOptions& options);

// The standard Gumbel noise of `token` as the one at `index` of a sequence.
double gumbel_noise(std::uint64_t seed, int index, Token token);

struct Choice {
  Token token = 0;
  float margin = 0;  // Over its closest rival, in logits. Infinite if it had none.

  bool operator==(const Choice&) const = default;
};

// Fetches a whole row of logits, which may mean a copy from a device.
using RowReader = std::function<std::span<const float>()>;

// For one sequence.
class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options) : options_(options), penalties_(options) {}

  // The token that follows `sequence`, which extends the one last given. The logits must be
  // finite. `top` is the row's best, as in a LogitsSummary, and `read_row` is called only if they
  // do not settle the choice.
  Choice choose(std::span<const Token> sequence, std::span<const Candidate> top,
                const RowReader& read_row);

 private:
  SamplingOptions options_;
  Penalties penalties_;
};

}  // namespace idem
