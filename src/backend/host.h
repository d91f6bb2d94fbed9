// What the backends that run on the host's memory share.
#pragma once

#include <span>

#include "backend/backend.h"

namespace idem {

// The order of LogitsSummary::top.
inline bool ranks_before(const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

LogitsSummary summarise_row(std::span<const float> logits, int position);

// Weights left as the file stores them.
struct StoredWeights : Weights {
  explicit StoredWeights(Tensor stored) : tensor(std::move(stored)) {}

  Tensor tensor;
};

// Runs each op at once, and leaves linear layers and attention to its subclasses.
class HostBackend : public Backend {
 public:
  std::size_t free_bytes() const override;
  Buffer allocate(std::size_t bytes) override;
  void write(std::span<const float> from, float* to) override;
  void read(const float* from, std::span<float> to) override;
  void copy(const std::byte* from, std::byte* to, std::size_t bytes) override;
  std::unique_ptr<Weights> load_table(const Tensor& tensor) override;

  void begin(const Batch& batch) override;
  void embed(const Weights& table, Rows out) override;
  void rotation(const float* frequencies, Rows out) override;
  void select_outputs(Rows from, Rows to) override;
  std::vector<LogitsSummary> summarise(Rows logits) override;

 protected:
  const Batch& batch() const { return *batch_; }
  int position(int row) const { return positions_[row]; }

  // Calls `work` for each index below `count`. A subclass may do so on several threads.
  virtual void for_each(int count, const std::function<void(int)>& work);

 private:
  const Batch* batch_ = nullptr;
  std::vector<int> positions_;
};

}  // namespace idem
