// The accumulators of every matrix product here.
#pragma once

#include "backend/cpu/kernels/lanes.h"

namespace idem::cpu::IDEM_ISA {

static_assert(kPanelVectors == 2);

using Totals = Floats[kPanelVectors];

// For each of kInputs tokens or queries, a sum for each row of a panel, starting at zero.
template <class Lanes, int kInputs>
struct Tile {
  Lanes at[kInputs][kPanelVectors];

  IDEM_PORTABLE Tile() {
    IDEM_UNROLL for (int t = 0; t < kInputs; ++t) at[t][0] = at[t][1] = Lanes(0);
  }

  IDEM_PORTABLE void add(int t, Ints first, Ints second) {
    pin(first, second);
    set(t, at[t][0] + first, at[t][1] + second);
  }

  IDEM_PORTABLE void add_shorts(int t, Ints first, Ints second) {
    pin(first, second);
    set(t, IDEM_ISA::add_shorts(at[t][0], first), IDEM_ISA::add_shorts(at[t][1], second));
  }

  // Of floats, or of pairs of shorts.
  IDEM_PORTABLE void add_products(int t, const Floats (&rows)[kPanelVectors], Floats x) {
    set(t, fused(rows[0], x, at[t][0]), fused(rows[1], x, at[t][1]));
  }
  IDEM_PORTABLE void add_products(int t, const Ints (&rows)[kPanelVectors], Ints x) {
    add(t, dot_shorts(rows[0], x), dot_shorts(rows[1], x));
  }

  IDEM_PORTABLE void add_to(Totals* totals) const {
    IDEM_UNROLL for (int t = 0; t < kInputs; ++t) {
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) totals[t][v] = totals[t][v] + at[t][v];
    }
  }

  IDEM_PORTABLE void store(Lanes (*to)[kPanelVectors]) const {
    IDEM_UNROLL for (int t = 0; t < kInputs; ++t) {
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) to[t][v] = at[t][v];
    }
  }

 private:
  IDEM_PORTABLE void set(int t, Lanes first, Lanes second) {
    pin(first, second);
    at[t][0] = first;
    at[t][1] = second;
  }
};

}  // namespace idem::cpu::IDEM_ISA
