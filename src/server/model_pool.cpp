#include "server/model_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>

namespace idem {

// Guarded by the pool's mutex. One with no leases is loaded.
struct ModelPool::Entry {
  Files files;
  std::unique_ptr<LoadedModel> model;
  std::exception_ptr failure;
  int leases = 0;
  Nanoseconds keep_alive = 0;
  Nanoseconds idle_since = 0;
  std::size_t arriving_bytes = 0;  // Weights that are admitted and not yet loaded.
  std::size_t cache_bytes = 0;

  Nanoseconds expiry() const {
    return leases > 0 || keep_alive == kForever ? kForever : idle_since + keep_alive;
  }
};

ModelPool::ModelPool(Loader loader, int max_models)
    : loader_(std::move(loader)),
      max_models_(max_models),
      expirer_([this] { expire_until_stopped(); }) {}

ModelPool::~ModelPool() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  idled_.notify_all();
  expirer_.join();
}

ModelPool::Lease ModelPool::acquire(const Files& files, Nanoseconds keep_alive,
                                    const std::function<void()>& while_waiting) {
  Lock lock(mutex_);
  if (max_models_ > 0) wait_for_place(files, lock, while_waiting);
  std::shared_ptr<Entry> entry = find(files);
  const bool is_first = entry == nullptr;
  if (is_first) entry = entries_.emplace_back(std::make_shared<Entry>(Entry{.files = files}));
  entry->keep_alive = keep_alive;
  ++entry->leases;
  lock.unlock();
  const std::shared_ptr<Entry> hold(entry.get(), [this, entry](Entry*) { release(*entry); });

  if (is_first) load(*entry);
  for (;; while_waiting()) {
    Lock waiting(mutex_);
    loaded_.wait_for(waiting, std::chrono::milliseconds(kPatienceMs),
                     [&] { return entry->model || entry->failure; });
    if (entry->failure) std::rethrow_exception(entry->failure);
    if (entry->model) return {hold, entry->model.get()};
  }
}

void ModelPool::unload(const Files& files) {
  Lock lock(mutex_);
  if (const std::shared_ptr<Entry> entry = find(files)) {
    entry->keep_alive = 0;
    if (entry->leases == 0) drop(*entry, lock);
  }
}

ModelPool::Usage ModelPool::usage() const {
  const Lock lock(mutex_);
  Usage usage{.models = static_cast<int>(entries_.size())};
  for (const auto& entry : entries_) usage.leases += entry->leases;
  return usage;
}

std::shared_ptr<ModelPool::Entry> ModelPool::find(const Files& files) const {
  const auto found = std::ranges::find(entries_, files, &Entry::files);
  return found == entries_.end() ? nullptr : *found;
}

ModelPool::Entry* ModelPool::longest_idle() const {
  Entry* found = nullptr;
  for (const auto& entry : entries_) {
    if (entry->leases == 0 && (found == nullptr || entry->idle_since < found->idle_since)) {
      found = entry.get();
    }
  }
  return found;
}

// Without the line, a model that is never idle would keep every other out for good.
void ModelPool::wait_for_place(const Files& files, Lock& lock,
                               const std::function<void()>& while_waiting) {
  const auto place = line_.insert(line_.end(), &files);
  const auto leave = [&] {
    line_.erase(place);
    idled_.notify_all();
  };
  for (;;) {
    const bool is_next = place == line_.begin();
    if (is_next && (find(files) || std::ssize(entries_) < max_models_)) return leave();
    if (Entry* idle = is_next ? longest_idle() : nullptr) {
      drop(*idle, lock);
      continue;
    }
    idled_.wait_for(lock, std::chrono::milliseconds(kPatienceMs));
    try {
      while_waiting();
    } catch (...) {
      leave();
      throw;
    }
  }
}

void ModelPool::load(Entry& entry) {
  try {
    auto model = loader_(entry.files, [&](const MemoryNeed& need) { return admit(entry, need); });
    const Lock lock(mutex_);
    entry.model = std::move(model);
    entry.arriving_bytes = 0;
  } catch (...) {
    Lock lock(mutex_);
    entry.failure = std::current_exception();
    drop(entry, lock);  // So that the next request tries afresh.
  }
  loaded_.notify_all();
}

std::size_t ModelPool::admit(Entry& entry, const MemoryNeed& need) {
  Lock lock(mutex_);
  for (;;) {
    std::size_t free = need.free_bytes();
    std::size_t promised = 0;
    for (const auto& other : entries_) {
      free -= std::min(free, other->arriving_bytes);
      promised += other->cache_bytes;
    }
    if (free >= need.weight_bytes + need.least_cache_bytes) {
      // Caches grow on demand, so the others may yet take what they were promised. Half of the
      // rest is left for the machine and for the next model.
      const std::size_t spare = free - std::min(free, need.weight_bytes + promised);
      entry.arriving_bytes = need.weight_bytes;
      entry.cache_bytes = std::max(need.least_cache_bytes, spare / 2);
      return entry.cache_bytes;
    }
    Entry* idle = longest_idle();
    if (idle == nullptr) {
      const bool alone = entries_.size() == 1;
      fail(alone ? Error::Kind::kOutOfMemory : Error::Kind::kBusy,
           "the model needs {} MiB for weights and {} MiB for its cache, but {} MiB are free{}",
           need.weight_bytes >> 20, need.least_cache_bytes >> 20, free >> 20,
           alone ? "" : " while other models are in use");
    }
    drop(*idle, lock);
  }
}

void ModelPool::release(Entry& entry) {
  Lock lock(mutex_);
  if (--entry.leases > 0) return;
  entry.idle_since = steady_now();
  if (entry.keep_alive == 0) drop(entry, lock);
  idled_.notify_all();
}

// Freeing a model takes a while, so the lock is let go meanwhile. `entry` may be gone afterwards.
void ModelPool::drop(Entry& entry, Lock& lock) {
  std::unique_ptr<LoadedModel> model = std::move(entry.model);
  entries_.remove_if([address = &entry](const auto& each) { return each.get() == address; });
  lock.unlock();
  model.reset();
  lock.lock();
}

void ModelPool::expire_until_stopped() {
  Lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::min_element(entries_, {}, &Entry::expiry);
    if (next == entries_.end() || (*next)->expiry() == kForever) {
      idled_.wait(lock);
    } else if (const Nanoseconds left = (*next)->expiry() - steady_now(); left > 0) {
      idled_.wait_for(lock, std::chrono::nanoseconds(left));
    } else {
      drop(**next, lock);
    }
  }
}

}  // namespace idem
