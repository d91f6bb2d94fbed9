// Decides which tokens of which sequences each step computes.
#pragma once

#include <deque>
#include <exception>
#include <vector>

#include "engine/page_cache.h"

namespace idem {

struct Step {
  // The next `length` pending tokens of a sequence.
  struct Chunk {
    Sequence* sequence = nullptr;
    int length = 0;
    bool wants_logits = false;  // It reaches the sequence's last token.
  };
  struct Failure {
    Sequence* sequence = nullptr;
    std::exception_ptr error;
  };

  std::vector<Chunk> chunks;
  // Sequences that cannot be given pages. They have been removed.
  std::vector<Failure> failures;
};

// Sequences start in the order that they came. When pages run out the youngest gives up its own and
// waits to be recomputed, so the oldest always makes progress.
class Scheduler {
 public:
  struct Limits {
    int step_rows = 1;
    int max_parallel = 0;  // 0 is no limit.
  };

  Scheduler(PageCache& cache, Limits limits) : cache_(cache), limits_(limits) {}

  // A sequence must stay where it is until it is removed, and have a pending token at each plan().
  void add(Sequence& sequence);
  void remove(Sequence& sequence);

  // Has a chunk or a failure, unless there are no sequences.
  Step plan();

  // Records that the step's chunks were computed.
  void commit(const Step& step);

  int running() const { return static_cast<int>(running_.size()); }

 private:
  void grow_running(Step& step);
  int prefill_rows(int decoding) const;
  bool can_admit() const;
  void admit_shorter(Step& step, std::vector<Sequence*>& prefilling, int spare);
  Sequence* admit(Step& step);

  PageCache& cache_;
  Limits limits_;
  std::vector<Sequence*> running_;  // Oldest first. They have pages.
  std::deque<Sequence*> waiting_;
};

}  // namespace idem
