#include "engine/channel.h"

#include <chrono>
#include <utility>

namespace idem {

void Channel::send(Update update) {
  {
    const std::lock_guard lock(mutex_);
    for (Piece& piece : update.pieces) unread_.pieces.push_back(std::move(piece));
    unread_.result = std::move(update.result);
  }
  changed_.notify_all();
}

void Channel::fail(std::exception_ptr error) {
  {
    const std::lock_guard lock(mutex_);
    error_ = std::move(error);
  }
  changed_.notify_all();
}

Update Channel::receive(int timeout_ms) {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return !unread_.pieces.empty() || unread_.result || error_; };
  if (timeout_ms < 0) {
    changed_.wait(lock, has_news);
  } else {
    changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), has_news);
  }
  if (error_ && unread_.pieces.empty()) std::rethrow_exception(error_);
  return {std::exchange(unread_.pieces, {}), unread_.result};
}

}  // namespace idem
