// The models in memory. Names that share their files share one.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/clock.h"
#include "server/loaded_model.h"

namespace idem {

// How often a waiting request looks whether its client is still there.
inline constexpr int kPatienceMs = 50;

// Safe to use from any thread. It must outlive its leases.
class ModelPool {
 public:
  using Files = std::vector<NamedFile>;
  using Loader = std::function<std::unique_ptr<LoadedModel>(const Files&, const Admission&)>;
  using Lease = std::shared_ptr<const LoadedModel>;  // The model stays while this does.

  struct Usage {
    int models = 0;
    int leases = 0;
  };

  // With a `max_models` of 0, only memory limits them.
  ModelPool(Loader loader, int max_models);
  ~ModelPool();

  // The first caller loads the model, holding up no other model. Callers that come meanwhile
  // share its outcome, and call `while_waiting`, which may throw but not block or use the pool. The
  // model is dropped once it has been idle for the latest caller's `keep_alive`, or sooner if
  // another needs the room. While `max_models` others are in use, a caller waits, and those who
  // come later wait behind it.
  Lease acquire(const Files& files, Nanoseconds keep_alive,
                const std::function<void()>& while_waiting);

  // Drops the model now, or when its last lease ends.
  void unload(const Files& files);

  Usage usage() const;

 private:
  struct Entry;
  using Lock = std::unique_lock<std::mutex>;

  std::shared_ptr<Entry> find(const Files& files) const;
  Entry* longest_idle() const;
  void wait_for_place(const Files& files, Lock& lock, const std::function<void()>& while_waiting);
  void load(Entry& entry);
  std::size_t admit(Entry& entry, const MemoryNeed& need);
  void release(Entry& entry);
  void drop(Entry& entry, Lock& lock);
  void expire_until_stopped();

  Loader loader_;
  int max_models_;
  mutable std::mutex mutex_;
  std::condition_variable loaded_;
  std::condition_variable idled_;  // Also when the line moves.
  std::list<const Files*> line_;   // The callers in wait_for_place(), in order.
  std::list<std::shared_ptr<Entry>> entries_;
  bool stopping_ = false;
  std::thread expirer_;
};

}  // namespace idem
