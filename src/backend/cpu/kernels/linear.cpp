#include "backend/cpu/kernels/entries.h"
#include "backend/cpu/kernels/products.h"

namespace idem::cpu::IDEM_ISA {
namespace {

using arith::kChunk;

// How far weights are fetched ahead of their use: about twice what memory delivers in its latency.
constexpr int kFetchDistance = 3072;

// Fetches the weights that come next, a few lines at each step of a product. A burst would fill the
// core's miss buffers and stall it, and then leave memory idle while it computes.
template <int kBytes>
struct Lookahead {
  std::uintptr_t next;
  std::uintptr_t stride;  // At most kBytes.

  IDEM_PORTABLE void fetch() {
    IDEM_UNROLL for (int i = 0; i < kBytes; i += kCacheLine) {
      prefetch(reinterpret_cast<const void*>(next), i);
    }
    next += stride;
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
      if (job_.tokens <= Kernel::kMaxTokens) {
        one_pass(chunk, blocks, inputs);
      } else {
        many_passes(chunk, blocks, inputs, first + kChunk >= job_.columns);
      }
    }
    write_out();
  }

 private:
  using Kernel = Product<Block>;
  using In = Input<Block::kFamily>;

  // The packed bytes that one step of a product covers.
  static constexpr int kStepBytes = sizeof(Packed<Block>) * Kernel::kStep / Block::kWeights;

  static std::uintptr_t ahead_of(const void* chunk) {
    return reinterpret_cast<std::uintptr_t>(chunk) + kFetchDistance;
  }

  // Not inlined, so that each has all the registers.
  template <int kTokens, class Weights, class Ahead>
  [[gnu::noinline]] static std::uintptr_t pass(const Weights* weights, int blocks, const In* x,
                                               Totals* totals, Ahead ahead) {
    Kernel::template add<kTokens>(weights, blocks, x, totals, ahead);
    return ahead.next;
  }

  void one_pass(const Packed<Block>* chunk, int blocks, const In* x) {
    with_count<Kernel::kMaxTokens>(job_.tokens, [&]<int kTokens>() {
      pass<kTokens>(chunk, blocks, x, totals_, Lookahead<kStepBytes>{ahead_of(chunk), kStepBytes});
    });
  }

  void many_passes(const Packed<Block>* chunk, int blocks, const In* x, bool is_last) {
    using Unpacked = typename Kernel::Unpacked;
    Unpacked unpacked[kChunk / Block::kWeights];
    const Unpacked* weights = unpacked;
    if constexpr (std::is_same_v<Unpacked, Packed<Block>>) {
      weights = chunk;
    } else {
      for (int b = 0; b < blocks; ++b) Kernel::unpack(chunk[b], unpacked[b]);
    }
    const int passes = ceil_div(job_.tokens, Kernel::kMaxTokens);
    Lookahead<kStepBytes / 2> ahead{ahead_of(chunk),
                                    static_cast<std::uintptr_t>(ceil_div(kStepBytes, passes))};
    for (int t = 0; t < job_.tokens;) {
      // The last two passes share their tokens evenly, since a pass with very few is slow.
      const int left = job_.tokens - t;
      const int tokens =
          left > Kernel::kMaxTokens ? smaller(Kernel::kMaxTokens, ceil_div(left, 2)) : left;
      for (int i = 0; is_last && i < tokens; ++i) prefetch(out_row(t + i));
      with_count<Kernel::kMaxTokens>(tokens, [&]<int kTokens>() {
        ahead.next = pass<kTokens>(weights, blocks, x + t, totals_ + t, ahead);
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
