#include "backend/host.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "backend/arithmetic/hash.h"
#include "backend/arithmetic/precise.h"
#include "base/error.h"
#include "base/hardware.h"

namespace idem {

LogitsSummary summarise_row(std::span<const float> logits, int position) {
  constexpr std::size_t kTop = LogitsSummary::kTop;
  std::vector<Candidate> top;
  const auto keep_best = [&] {
    std::sort(top.begin(), top.end(), ranks_before);
    top.resize(std::min(top.size(), kTop));
  };
  std::uint64_t hash = 0;
  float bar = -INFINITY;  // Ids only rise, so a later logit must beat it, not just tie.
  for (Token id = 0; id < static_cast<Token>(logits.size()); ++id) {
    const float logit = logits[id];
    if (!std::isfinite(logit)) return {.finite = false};
    hash += hash_term(position, id, logit);
    if (logit <= bar) continue;
    top.push_back({id, logit});
    if (top.size() == 2 * kTop) {
      keep_best();
      bar = top.back().logit;
    }
  }
  keep_best();
  return {.hash = hash, .top = std::move(top)};
}

std::size_t HostBackend::free_bytes() const {
  return available_memory();
}

Buffer HostBackend::allocate(std::size_t bytes) {
  constexpr std::align_val_t kAlignment{64};
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) fail(Error::Kind::kOutOfMemory, "no memory for {} more bytes", bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* p) { ::operator delete(p, kAlignment); }};
}

void HostBackend::write(std::span<const float> from, float* to) {
  std::copy(from.begin(), from.end(), to);
}

void HostBackend::read(const float* from, std::span<float> to) {
  std::copy_n(from, to.size(), to.begin());
}

void HostBackend::copy(const std::byte* from, std::byte* to, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}

std::unique_ptr<Weights> HostBackend::load_table(const Tensor& tensor) {
  return std::make_unique<StoredWeights>(tensor);
}

void HostBackend::begin(const Batch& batch) {
  batch_ = &batch;
  positions_ = positions_of(batch);
}

void HostBackend::embed(const Weights& table, Rows out) {
  const Tensor& tensor = static_cast<const StoredWeights&>(table).tensor;
  for_each(out.count, [&](int row) { tensor.decode_row(batch_->tokens[row], out.row(row)); });
}

void HostBackend::rotation(const float* frequencies, Rows out) {
  const int pairs = out.width / 2;
  for_each(out.count, [&](int row) {
    for (int i = 0; i < pairs; ++i) {
      const arith::Turn turn = arith::turn_at(positions_[row], frequencies[i]);
      out.row(row)[i] = turn.cosine;
      out.row(row)[pairs + i] = turn.sine;
    }
  });
}

void HostBackend::select_outputs(Rows from, Rows to) {
  for (int i = 0; i < to.count; ++i) {
    std::copy_n(from.row(batch_->outputs[i]), to.width, to.row(i));
  }
}

std::vector<LogitsSummary> HostBackend::summarise(Rows logits) {
  std::vector<LogitsSummary> summaries(logits.count);
  for_each(logits.count, [&](int i) {
    const std::span row(logits.row(i), logits.width);
    summaries[i] = summarise_row(row, positions_[batch_->outputs[i]]);
  });
  return summaries;
}

void HostBackend::for_each(int count, const std::function<void(int)>& work) {
  for (int i = 0; i < count; ++i) work(i);
}

}  // namespace idem
