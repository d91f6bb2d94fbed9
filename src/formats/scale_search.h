// Finds the scale, and perhaps the offset, with which a few codes best stand for a group of
// weights.
//
// A model's digest depends on every bit of this. So it uses only IEEE's basic operations, and sums
// in four lanes whatever the machine's vectors hold.
#pragma once

#include <algorithm>
#include <cstring>

#include "formats/block_writing.h"

namespace idem {

using Quad = float __attribute__((vector_size(16)));

// A weight is scale * code + offset.
struct Line {
  float scale = 0;
  float offset = 0;
};

// Grids take real numbers to the nearest codes.
template <int kOwnLow, int kOwnHigh>
struct IntegerGrid {
  static constexpr float kLow = kOwnLow;
  static constexpr float kHigh = kOwnHigh;

  static Quad nearest(Quad x) {
    x = x > kLow ? x : kLow;
    return rounded(x < kHigh ? x : kHigh, Quad{} + 1);
  }
};

struct TwiceE2M1Grid {
  static Quad nearest(Quad x) {
    x = x > -12.0F ? x : -12.0F;
    x = x < 12.0F ? x : 12.0F;
    const Quad square = x * x;
    const Quad one = Quad{} + 1;
    return rounded(x, square < 16.0F ? one : square < 64.0F ? 2 * one : 4 * one);
  }
};

template <int kSize, class Grid>
class Group {
 public:
  explicit Group(const float* weights) {
    std::memcpy(x_, weights, sizeof x_);
    for (int i = 0; i < kSize; ++i) {
      low_ = std::min(low_, weights[i]);
      high_ = std::max(high_, weights[i]);
    }
    // Large weights count for more. Plain least squares would clip them, and models suffer for it.
    const float unit = is_negligible() ? 0 : 1 / largest();
    Quad squares{};
    for (int i = 0; i < kQuads; ++i) {
      importance_[i] = (x_[i] * unit) * (x_[i] * unit);
      squares += importance_[i];
    }
    for (Quad& each : importance_) each += sum(squares) / kSize;
  }

  float largest() const { return std::max(high_, -low_); }

  void codes(Line line, int* out) const {
    const float inverse = inverse_of(line);
    for (const Quad& x : x_) {
      const Quad code = Grid::nearest((x - line.offset) * inverse);
      for (int lane = 0; lane < 4; ++lane) *out++ = static_cast<int>(code[lane]);
    }
  }

  float error(Line line) const {
    const float inverse = inverse_of(line);
    Quad total{};
    for (int i = 0; i < kQuads; ++i) {
      const Quad x = x_[i] - line.offset;
      const Quad miss = Grid::nearest(x * inverse) * line.scale - x;
      total += importance_[i] * miss * miss;
    }
    return sum(total);
  }

  // Puts the largest weight at or near the lowest code, which has no positive counterpart.
  Line fit_scale() const {
    if (is_negligible()) return {};
    const float extreme = high_ > -low_ ? high_ : low_;
    Fit best;
    for (int step = -3; step <= 8; ++step) {
      best.offer(through_zero(sums({extreme / (Grid::kLow * (1 - step / 64.0F))})));
    }
    return best.line;
  }

  // Stretches the codes a little beyond the weights or short of them, at either end or both. The
  // offset is never positive, as the nested formats need.
  Line fit_scale_and_offset() const {
    if (is_negligible()) return {};
    const float range = high_ - low_;
    Quad count{};
    Quad total{};
    for (int i = 0; i < kQuads; ++i) {
      count += importance_[i];
      total += importance_[i] * x_[i];
    }
    Fit best;
    const auto offer = [&](Line start) {
      best.offer(anywhere(sums(start), sum(count), sum(total)));
    };
    for (const float below : {-0.35F, 0.0F, 0.35F, 0.7F}) {
      for (const float above : {-0.35F, 0.0F, 0.35F, 0.7F}) {
        const float scale = range / (Grid::kHigh - below - above);
        offer({scale, low_ - below * scale});
      }
    }
    offer(best.line);
    return best.line;
  }

 private:
  static constexpr int kQuads = kSize / 4;

  // Weighted by importance, for the codes that some line gives.
  struct Sums {
    float codes;
    float squares;
    float products;
  };

  // The least-squares line for some codes, and how much of the weights' energy it accounts for.
  struct Fit {
    Line line;
    float gain = 0;

    void offer(const Fit& other) {
      if (other.gain > gain) *this = other;
    }
  };

  static float sum(Quad x) { return (x[0] + x[1]) + (x[2] + x[3]); }
  static float inverse_of(Line line) { return line.scale == 0 ? 0 : 1 / line.scale; }

  // Far below what any block can store, and small enough for squares to underflow.
  bool is_negligible() const { return largest() < 0x1p-40F; }

  Sums sums(Line line) const {
    const float inverse = inverse_of(line);
    Quad codes{};
    Quad squares{};
    Quad products{};
    for (int i = 0; i < kQuads; ++i) {
      const Quad code = Grid::nearest((x_[i] - line.offset) * inverse);
      const Quad weighted = importance_[i] * code;
      codes += weighted;
      squares += weighted * code;
      products += weighted * x_[i];
    }
    return {sum(codes), sum(squares), sum(products)};
  }

  static Fit through_zero(const Sums& s) {
    const float scale = s.squares > 0 ? s.products / s.squares : 0;
    return {{scale}, scale * s.products};
  }

  static Fit anywhere(const Sums& s, float count, float total) {
    const float spread = s.squares - s.codes * s.codes / count;
    const bool codes_differ = spread > s.squares * 0x1p-16F;
    const float scale = codes_differ ? (s.products - s.codes * total / count) / spread : 0;
    const float offset = (total - scale * s.codes) / count;
    if (offset > 0) return through_zero(s);
    return {{scale, offset}, scale * s.products + offset * total};
  }

  Quad x_[kQuads];
  Quad importance_[kQuads];
  float low_ = 0;
  float high_ = 0;
};

}  // namespace idem
