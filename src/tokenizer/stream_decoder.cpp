#include "tokenizer/stream_decoder.h"

#include <string_view>
#include <utility>

#include "base/utf8.h"

namespace idem {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, std::span<const Token> prompt,
                             ControlTokens control)
    : tokenizer_(&tokenizer),
      control_(control),
      strip_space_(tokenizer.strips_leading_space() &&
                   (prompt.empty() || (prompt.size() == 1 && prompt[0] == tokenizer.bos()))) {}

std::string StreamDecoder::push(Token token) {
  if (control_ == ControlTokens::kHide && tokenizer_->is_control(token)) return {};
  std::string_view bytes = tokenizer_->bytes(token);
  if (!bytes.empty() && std::exchange(strip_space_, false) && bytes.front() == ' ') {
    bytes.remove_prefix(1);
  }
  pending_ += bytes;
  const std::size_t whole = pending_.size() - incomplete_utf8_suffix(pending_);
  std::string text = to_valid_utf8(std::string_view(pending_).substr(0, whole));
  pending_.erase(0, whole);
  return text;
}

std::string StreamDecoder::finish() {
  return to_valid_utf8(std::exchange(pending_, {}));
}

}  // namespace idem
