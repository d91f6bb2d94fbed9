// One head of one layer of a page. Keys and values are both stored as panels, so that scores and
// weighted sums are the same small matrix product. A panel is a list of steps, and a step has a
// word for each of kPanelRows outputs: one float, or the codes of two consecutive terms.
//
//   keys    [slot / kPanelRows][element step][slot % kPanelRows]
//   values  [element / kPanelRows][slot step][element % kPanelRows]
//
// The 16-bit cache has each slot's key step and value step in front of them.
#pragma once

#include <type_traits>

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/reduce.h"

namespace idem::cpu::IDEM_ISA {

// Element is float or std::int16_t.
template <class Element>
struct CachedHead {
  static constexpr bool kIsFloat = std::is_same_v<Element, float>;
  static constexpr int kStepTerms = 4 / sizeof(Element);
  static constexpr int kSlotSteps = kPageTokens / kStepTerms;
  static constexpr std::size_t kScaleBytes = kIsFloat ? 0 : 2 * kPageTokens * sizeof(float);
  using Step = Element[kPanelRows][kStepTerms];

  std::byte* block;
  int size;

  IDEM_PORTABLE CachedHead(const RunHead& head, int page)
      : block(head.pages[page] + head.offset), size(head.size) {}

  IDEM_PORTABLE static std::size_t bytes(int size) {
    return kScaleBytes + (size + round_up(size, kPanelRows)) * kPageTokens * sizeof(Element);
  }

  IDEM_PORTABLE int element_steps() const { return size / kStepTerms; }
  IDEM_PORTABLE float* key_steps() const { return reinterpret_cast<float*>(block); }
  IDEM_PORTABLE float* value_steps() const { return key_steps() + kPageTokens; }
  IDEM_PORTABLE Step* key_panel(int index) const {
    return reinterpret_cast<Step*>(block + kScaleBytes) + index * element_steps();
  }
  IDEM_PORTABLE Step* value_panel(int index) const {
    return key_panel(kPageTokens / kPanelRows) + index * kSlotSteps;
  }
};

template <class Visitor>
IDEM_PORTABLE auto with_element(KvType type, const Visitor& visit) {
  return type == KvType::kF32 ? visit.template operator()<float>()
                              : visit.template operator()<std::int16_t>();
}

// Writes a rotated query or key of the run's `token` as the cache holds keys, and returns its step.
// `out` has room for kMaxHeadSize.
float encode_key(const RunHead& head, int token, const float* x, float* out);
float encode_key(const RunHead& head, int token, const float* x, std::int16_t* out);

}  // namespace idem::cpu::IDEM_ISA
