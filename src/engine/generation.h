// The reader's end of a request in progress.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"

namespace idem {

class Channel;

struct Update {
  std::vector<Piece> pieces;
  std::optional<Result> result;  // Set once the request is over and no pieces remain after these.
};

struct Answer {
  std::vector<Piece> pieces;
  Result result;

  std::vector<Token> tokens() const;
  std::string text() const;
};

// Pieces wait here for as long as the reader likes, and never hold up the engine. Dropping a
// generation cancels it. It may outlive its engine.
class Generation {
 public:
  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation&& other) noexcept;
  ~Generation();

  // All that has come since the last call. Waits for something, or if `timeout_ms` is not
  // negative, for that long at most. If the request failed, throws its Error once the pieces
  // before the failure have been taken.
  Update next(int timeout_ms = -1);

  // Waits for the end, and returns all that next() has not.
  Answer collect();

  // From any thread. The request ends soon, with Finish::kCancelled unless it was over already.
  void cancel();

 private:
  std::shared_ptr<Channel> channel_;
};

}  // namespace idem
