#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>

#include "engine/generation.h"

namespace idem {

// Carries one request's output from the engine's thread to its reader. Sending never waits for
// the reader: what piles up is bounded by the request's window.
class Channel {
 public:
  void send(Update update);
  void fail(std::exception_ptr error);

  // As Generation::next.
  Update receive(int timeout_ms);

  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Update unread_;
  std::exception_ptr error_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace idem
