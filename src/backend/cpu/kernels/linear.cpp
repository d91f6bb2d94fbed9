#include "backend/cpu/kernels/entries.h"
#include "backend/cpu/kernels/products.h"

namespace idem::cpu::IDEM_ISA {
namespace {

using arith::kChunk;

// How far weights are fetched ahead of their use: about twice what memory delivers in its latency.
constexpr int kFetchDistance = 3072;

// Fetches the weights and the inputs that come next, a few lines at each step of a product. A burst
// would fill the core's miss buffers and stall it, and then leave memory idle while it computes.
template <int kWeightBytes, int kInputBytes>
struct Lookahead {
  Cursor weights;
  int stride;  // At most kWeightBytes.
  Cursor inputs;

  IDEM_PORTABLE void fetch() {
    weights.fetch<kWeightBytes>(stride);
    inputs.fetch<kInputBytes>(kInputBytes);
  }
};

template <class Block>
class PanelProduct {
 public:
  explicit PanelProduct(const PanelJob& job) : job_(job) {
    for (int t = 0; t < job.tokens; ++t) {
      for (Floats& total : totals_[t]) total = Floats(0.0F);
    }
  }

  void run() {
    const auto* weights = reinterpret_cast<const Packed<Block>*>(job_.panel);
    const In* x = reinterpret_cast<const In*>(job_.prepared) + job_.first_token;
    for (int first = 0; first < job_.columns; first += kChunk) {
      const int blocks = smaller(kChunk, job_.columns - first) / Block::kWeights;
      const Packed<Block>* chunk = weights + first / Block::kWeights;
      const In* inputs = x + static_cast<std::size_t>(first / kChunk) * job_.prepared_tokens;
      const Cursor next(chunk, kFetchDistance);
      const bool is_last = first + kChunk >= job_.columns;
      if (job_.tokens <= Kernel::kMaxTokens) {
        one_pass(chunk, blocks, inputs, next);
      } else if (job_.tokens > Kernel::kMostPackedTokens) {
        alignas(kCacheLine) typename Kernel::Unpacked unpacked[kChunk / Block::kWeights];
        for (int b = 0; b < blocks; ++b) Kernel::unpack(chunk[b], unpacked[b]);
        many_passes(unpacked, blocks, inputs, next, is_last);
      } else if constexpr (Kernel::kMostPackedTokens > Kernel::kMaxTokens) {
        many_passes(chunk, blocks, inputs, next, is_last);
      }
    }
    write_out();
  }

 private:
  using Kernel = Product<Block>;
  using In = InputOf<Block>;

  // The packed bytes that one step of a product covers.
  static constexpr int kStepBytes = sizeof(Packed<Block>) * Kernel::kStep / Block::kWeights;

  // Passes share the fetching of weights, and each fetches the inputs of the next.
  using OnlyPass = Lookahead<kStepBytes, 0>;
  using SharedPass =
      Lookahead<kStepBytes / 2, sizeof(In) * Kernel::kMaxTokens * Kernel::kStep / kChunk>;

  // Not inlined, so that each has all the registers. Returns how far weights have been fetched.
  template <int kTokens, class Ahead, class Weights>
  [[gnu::noinline]] static Cursor pass(const Weights* weights, int blocks, const In* x,
                                       Totals* totals, Cursor next, int stride) {
    Ahead ahead{next, stride, Cursor(x + kTokens)};
    Kernel::template add<kTokens>(weights, blocks, x, totals, ahead);
    return ahead.weights;
  }

  void one_pass(const Packed<Block>* chunk, int blocks, const In* x, Cursor next) {
    with_count<Kernel::kMaxTokens>(job_.tokens, [&]<int kTokens>() {
      pass<kTokens, OnlyPass>(chunk, blocks, x, totals_, next, kStepBytes);
    });
  }

  template <class Weights>
  void many_passes(const Weights* weights, int blocks, const In* x, Cursor next, bool is_last) {
    const int stride = ceil_div(kStepBytes, ceil_div(job_.tokens, Kernel::kMaxTokens));
    for (int t = 0; t < job_.tokens;) {
      // The last two passes share their tokens evenly, since a pass with very few is slow.
      const int left = job_.tokens - t;
      const int tokens =
          left > Kernel::kMaxTokens ? smaller(Kernel::kMaxTokens, ceil_div(left, 2)) : left;
      for (int i = 0; is_last && i < tokens; ++i) __builtin_prefetch(out_row(t + i));
      with_count<Kernel::kMaxTokens>(tokens, [&]<int kTokens>() {
        next = pass<kTokens, SharedPass>(weights, blocks, x + t, totals_ + t, next, stride);
      });
      t += tokens;
    }
  }

  float* out_row(int token) const {
    return job_.out + static_cast<std::size_t>(token) * job_.out_width;
  }

  void write_out() const {
    const PanelJob job = job_;
    for (int t = 0; t < job.tokens; ++t) {
      float* out = out_row(t);
      for (int r = 0; r < job.rows; r += kLanes) {
        Floats total = totals_[t][r / kLanes];
        if (job.bias != nullptr) total = total + load_up_to(job.bias + r, job.rows - r);
        if (job.accumulate) total = load_up_to(out + r, job.rows - r) + total;
        store_up_to(total, out + r, job.rows - r);
      }
    }
  }

  const PanelJob& job_;
  alignas(kCacheLine) Totals totals_[kMaxPanelTokens];
};

}  // namespace

void multiply(const PanelJob& job) {
  with_block(job.type, [&]<class Block>() { PanelProduct<Block>(job).run(); });
}

}  // namespace idem::cpu::IDEM_ISA
