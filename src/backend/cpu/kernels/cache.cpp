#include "backend/cpu/kernels/cache.h"

#include "backend/cpu/kernels/entries.h"

namespace idem::cpu::IDEM_ISA {
namespace {

// Returns the size with its padding.
int pad_with_zeros(float* x, int size) {
  for (; size % kPanelRows != 0; ++size) x[size] = 0;
  return size;
}

template <class Element>
void store_token(const StoreJob& job, int token) {
  using Cache = CachedHead<Element>;
  const int size = job.head.size;
  const int slot = (job.head.start + token) % kPageTokens;
  const Cache cache(job.head, (job.head.start + token) / kPageTokens);
  const std::size_t row = static_cast<std::size_t>(token) * job.width;

  Element key[kMaxHeadSize];
  [[maybe_unused]] const float key_step = encode_key(job.head, token, job.k + row, key);
  auto* key_panel = cache.key_panel(slot / kPanelRows);
  for (int i = 0; i < cache.element_steps(); ++i) {
    __builtin_memcpy(key_panel[i][slot % kPanelRows], key + i * Cache::kStepTerms, 4);
  }

  float value[kMaxHeadSize];
  __builtin_memcpy(value, job.v + row, size * sizeof(float));
  const int padded = pad_with_zeros(value, size);
  const auto words = [&](int i) {
    return cache.value_panel(i / kPanelRows)[slot / Cache::kStepTerms][i % kPanelRows];
  };
  if constexpr (Cache::kIsFloat) {
    for (int i = 0; i < padded; i += kLanes) Floats::load(value + i).store(words(i));
  } else {
    const arith::Quantiser quantiser(largest_magnitude(value, padded), arith::kValueLimit);
    cache.key_steps()[slot] = key_step;
    cache.value_steps()[slot] = quantiser.step;
    for (int i = 0; i < padded; i += kLanes) {
      const Ints codes = round_products(Floats::load(value + i), quantiser.inverse);
      const int shift = slot % 2 * 16;
      const Ints own(0xffffU << shift);
      const Ints other(0xffff0000U >> shift);
      ((codes << shift & own) | (Ints::load(words(i)) & other)).store(words(i));
    }
  }
}

}  // namespace

float encode_key(const RunHead& head, int token, const float* x, float* out) {
  const int pairs = head.size / 2;
  const float* cosines = head.rotation + static_cast<std::size_t>(token) * head.size;
  const float* sines = cosines + pairs;
  const bool halves = head.pairs == RopePairs::kHalves;
  int i = 0;
  for (; i + kLanes <= pairs; i += kLanes) {
    const Ints a = Ints::load(halves ? x + i : x + 2 * i);
    const Ints b = Ints::load(halves ? x + pairs + i : x + 2 * i + kLanes);
    const Floats first = from_bits(halves ? a : even_lanes(a, b));
    const Floats second = from_bits(halves ? b : odd_lanes(a, b));
    const Floats cosine = Floats::load(cosines + i);
    const Floats sine = Floats::load(sines + i);
    arith::rotate(first, second, cosine, -sine).store(out + i);
    arith::rotate(second, first, cosine, sine).store(out + pairs + i);
  }
  for (; i < pairs; ++i) {
    const float first = x[halves ? i : 2 * i];
    const float second = x[halves ? pairs + i : 2 * i + 1];
    out[i] = arith::rotate(first, second, cosines[i], -sines[i]);
    out[pairs + i] = arith::rotate(second, first, cosines[i], sines[i]);
  }
  return 1;
}

float encode_key(const RunHead& head, int token, const float* x, std::int16_t* out) {
  float rotated[kMaxHeadSize];
  encode_key(head, token, x, rotated);
  const int padded = pad_with_zeros(rotated, head.size);
  return quantise(rotated, padded, sqrtf(sum_of_squares(rotated, padded)), arith::kKeyLimit, out);
}

std::size_t head_bytes(KvType type, int head_size) {
  return with_element(type, [&]<class Element>() { return CachedHead<Element>::bytes(head_size); });
}

void store(const StoreJob& job) {
  with_element(job.head.type, [&]<class Element>() {
    for (int i = 0; i < job.tokens; ++i) store_token<Element>(job, job.first_token + i);
  });
}

}  // namespace idem::cpu::IDEM_ISA
