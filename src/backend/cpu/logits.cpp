// All threads scan the rows in pieces, for their hashes and the peak of each block of logits. The
// best logits can then only be in the blocks with the best peaks.
#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "backend/cpu/cpu.h"

namespace idem {
namespace {

using cpu::kLogitBlock;

std::vector<Candidate> best_of(std::span<const float> logits, std::span<const float> peaks) {
  constexpr std::size_t kTop = LogitsSummary::kTop;
  float bar = -INFINITY;  // At least kTop logits reach it, or all.
  if (peaks.size() >= kTop) {
    std::vector<float> ranked(peaks.begin(), peaks.end());
    std::nth_element(ranked.begin(), ranked.begin() + kTop - 1, ranked.end(), std::greater());
    bar = ranked[kTop - 1];
  }
  std::vector<Candidate> top;
  for (std::size_t block = 0; block < peaks.size(); ++block) {
    if (peaks[block] < bar) continue;
    const std::size_t end = std::min((block + 1) * kLogitBlock, logits.size());
    for (std::size_t id = block * kLogitBlock; id < end; ++id) {
      if (logits[id] >= bar) top.push_back({static_cast<Token>(id), logits[id]});
    }
  }
  const auto last = top.begin() + std::min(kTop, top.size());
  std::partial_sort(top.begin(), last, top.end(), ranks_before);
  return {top.begin(), last};
}

}  // namespace

std::vector<LogitsSummary> CpuBackend::summarise(Rows logits) {
  constexpr int kPiece = 64 * kLogitBlock;
  const int pieces = ceil_div(logits.width, kPiece);
  const std::size_t blocks = ceil_div(logits.width, kLogitBlock);
  std::vector<float> peaks(logits.count * blocks);
  std::vector<cpu::ScanResult> scans(logits.count * pieces);
  pool_.for_each(logits.count * pieces, [&](int index) {
    const int row = index / pieces;
    const int first = index % pieces * kPiece;
    scans[index] = kernels_.scan({.logits = logits.row(row),
                                  .position = position(batch().outputs[row]),
                                  .first = first,
                                  .end = std::min(first + kPiece, logits.width),
                                  .peaks = &peaks[row * blocks]});
  });

  std::vector<LogitsSummary> summaries(logits.count, {.finite = false});
  pool_.for_each(logits.count, [&](int row) {
    std::uint64_t hash = 0;
    for (const cpu::ScanResult& scan : std::span(scans).subspan(row * pieces, pieces)) {
      if (!scan.finite) return;
      hash += scan.hash;
    }
    summaries[row] = {.hash = hash,
                      .top = best_of({logits.row(row), static_cast<std::size_t>(logits.width)},
                                     std::span(peaks).subspan(row * blocks, blocks))};
  });
  return summaries;
}

}  // namespace idem
