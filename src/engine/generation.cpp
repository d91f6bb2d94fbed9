#include "engine/generation.h"

#include <utility>

#include "engine/channel.h"

namespace idem {

std::vector<Token> Answer::tokens() const {
  std::vector<Token> tokens;
  tokens.reserve(pieces.size());
  for (const Piece& piece : pieces) tokens.push_back(piece.token);
  return tokens;
}

std::string Answer::text() const {
  std::string text;
  for (const Piece& piece : pieces) text += piece.text;
  return text;
}

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation& Generation::operator=(Generation&& other) noexcept {
  if (this != &other) {
    cancel();
    channel_ = std::move(other.channel_);
  }
  return *this;
}

Generation::~Generation() {
  cancel();
}

Update Generation::next(int timeout_ms) {
  return channel_->receive(timeout_ms);
}

Answer Generation::collect() {
  std::vector<Piece> pieces;
  while (true) {
    Update update = next();
    for (Piece& piece : update.pieces) pieces.push_back(std::move(piece));
    if (update.result) return {std::move(pieces), std::move(*update.result)};
  }
}

void Generation::cancel() {
  if (channel_) channel_->cancel();
}

}  // namespace idem
