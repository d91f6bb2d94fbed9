#include "backend/arithmetic/hash.h"
#include "backend/cpu/kernels/entries.h"
#include "backend/cpu/kernels/reduce.h"

namespace idem::cpu::IDEM_ISA {

ScanResult scan(const ScanJob& job) {
  std::uint64_t hash = 0;
  Floats zeros(0.0F);  // Or NaN, once a logit that is not finite has been multiplied by zero.
  int first = job.first;
  for (; first + kLogitBlock <= job.end; first += kLogitBlock) {
    const float* block = job.logits + first;
    // The compiler vectorises this, because it knows the count.
    for (int i = 0; i < kLogitBlock; ++i) hash += hash_term(job.position, first + i, block[i]);
    Floats peak = Floats::load(block);
    IDEM_UNROLL for (int i = 0; i < kLogitBlock; i += kLanes) {
      peak = larger(Floats::load(block + i), peak);
      zeros = fused(Floats::load(block + i), Floats(0.0F), zeros);
    }
    job.peaks[first / kLogitBlock] = largest_lane(peak);
  }
  for (int id = first; id < job.end; ++id) {
    const float logit = job.logits[id];
    float& peak = job.peaks[first / kLogitBlock];
    hash += hash_term(job.position, id, logit);
    peak = id == first ? logit : arith::larger(logit, peak);
    zeros = fused(Floats(logit), Floats(0.0F), zeros);
  }
  return {hash, fold_lanes(as_bits(zeros), [](Ints a, Ints b) { return a | b; }) == 0};
}

}  // namespace idem::cpu::IDEM_ISA
