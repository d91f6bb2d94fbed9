#include "engine/scheduler.h"

#include <algorithm>
#include <span>

#include "base/error.h"

namespace idem {
namespace {

[[noreturn]] void out_of_pages(const Sequence& sequence) {
  fail(Error::Kind::kOutOfMemory, "the device has no memory left for a KV cache of {} tokens",
       sequence.tokens.size());
}

// Adds up to `room` of the sequence's tokens to the step, and returns how many.
int add_chunk(Step& step, Sequence& sequence, int room) {
  const int length = std::min(sequence.pending(), room);
  if (length > 0) step.chunks.push_back({&sequence, length, length == sequence.pending()});
  return length;
}

}  // namespace

void Scheduler::add(Sequence& sequence) {
  waiting_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence) {
  if (std::erase(running_, &sequence) == 0) std::erase(waiting_, &sequence);
  cache_.detach(sequence);
}

Step Scheduler::plan() {
  Step step;
  grow_running(step);

  std::vector<Sequence*> prefilling;
  for (Sequence* sequence : running_) {
    if (sequence->pending() == 1) {
      add_chunk(step, *sequence, 1);
    } else {
      prefilling.push_back(sequence);
    }
  }
  int room = prefill_rows(static_cast<int>(step.chunks.size()));

  if (!prefilling.empty()) {
    // The oldest is sure of half the room. Shorter prompts may have the rest, so that they need
    // not wait for all of a long one.
    const int spare = room / 2;
    admit_shorter(step, prefilling, spare);
    const int kept = std::min(prefilling.front()->pending(), room - spare);
    for (Sequence* sequence : std::span(prefilling).subspan(1)) {
      room -= add_chunk(step, *sequence, room - kept);
    }
    room -= add_chunk(step, *prefilling.front(), room);
  }
  while (room > 0 && can_admit()) {
    Sequence* admitted = admit(step);
    if (admitted == nullptr) break;
    room -= add_chunk(step, *admitted, room);
  }
  return step;
}

void Scheduler::commit(const Step& step) {
  for (const Step::Chunk& chunk : step.chunks) {
    chunk.sequence->computed += chunk.length;
    cache_.publish(*chunk.sequence);
  }
}

void Scheduler::grow_running(Step& step) {
  for (std::size_t i = 0; i < running_.size();) {
    Sequence& sequence = *running_[i];
    try {
      if (cache_.grow(sequence)) {
        ++i;
        continue;
      }
      if (running_.size() == 1) out_of_pages(sequence);
    } catch (const std::exception&) {
      step.failures.push_back({&sequence, std::current_exception()});
      remove(sequence);
      continue;
    }
    Sequence& youngest = *running_.back();
    remove(youngest);
    ++youngest.preemptions;
    waiting_.push_front(&youngest);
  }
}

// Every decoding stream waits for the whole step, so beside them prompts get a quarter of a full
// one, or half when more requests are waiting for a first token than for a later one.
int Scheduler::prefill_rows(int decoding) const {
  if (decoding == 0) return limits_.step_rows;
  const int prompts = running() - decoding + static_cast<int>(waiting_.size());
  const int share = limits_.step_rows / (prompts > decoding ? 2 : 4);
  return std::min(std::max({share - decoding, share / 2, 1}), limits_.step_rows - decoding);
}

bool Scheduler::can_admit() const {
  // Each running sequence needs a row of the step once it decodes.
  return !waiting_.empty() && running() < limits_.step_rows &&
         (limits_.max_parallel == 0 || running() < limits_.max_parallel);
}

// Adds to `prefilling` until those after its first fill `spare` rows. A prompt about as long as the
// first gains little by overtaking, and would compute again whatever prefix the two share.
void Scheduler::admit_shorter(Step& step, std::vector<Sequence*>& prefilling, int spare) {
  for (const Sequence* sequence : std::span(prefilling).subspan(1)) {
    spare -= std::min(sequence->pending(), spare);
  }
  while (spare > 0 && can_admit()) {
    const Sequence& next = *waiting_.front();
    const int uncached = next.pending() - cache_.cached_length(next);
    if (uncached > std::max(spare, prefilling.front()->pending() / 2)) return;
    Sequence* admitted = admit(step);
    if (admitted == nullptr) return;
    prefilling.push_back(admitted);
    spare -= admitted->pending();
  }
}

// Starts the first waiting sequence, or returns null.
Sequence* Scheduler::admit(Step& step) {
  Sequence& sequence = *waiting_.front();
  try {
    if (!cache_.attach(sequence)) {
      if (running_.empty()) out_of_pages(sequence);
      return nullptr;
    }
  } catch (const std::exception&) {
    step.failures.push_back({&sequence, std::current_exception()});
    remove(sequence);
    return nullptr;
  }
  if (sequence.cached_tokens < 0) sequence.cached_tokens = sequence.computed;
  waiting_.pop_front();
  running_.push_back(&sequence);
  return &sequence;
}

}  // namespace idem
