#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "chat/jinja/runtime.h"
#include "tokenizer/prompt_text.h"

namespace idem::jinja {

// A string of valid UTF-8 that knows, byte by byte, which parts are literal: those came from a
// user, and must never become control tokens.
//
// It is a view. Copies and parts share bytes, and append() writes in place when nothing has been
// written after this view yet, so `prompt = prompt + turn` in a loop takes linear time.
class Text {
 public:
  Text() = default;
  Text(const char* constant) : Text(borrow(constant)) {}

  // The bytes must outlive the runtime. None is literal.
  static Text borrow(std::string_view bytes);
  static Text copy(Runtime& runtime, std::string_view bytes, bool literal = false);

  std::string_view view() const { return {data_, size_}; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // Offsets are in bytes.
  Text part(std::size_t begin, std::size_t end) const;
  Text from(std::size_t begin) const { return part(begin, size_); }
  Text character_at(std::size_t offset) const;

  void append(Runtime& runtime, const Text& other);
  void append_copy(Runtime& runtime, std::string_view bytes, bool literal = false);
  // A count below one appends nothing.
  void append_repeated(Runtime& runtime, const Text& other, std::int64_t count);

  bool is_literal(std::size_t offset) const { return buffer_ != nullptr && marks()[offset] != 0; }
  PromptText to_prompt() const;

  // Jinja's Markup, which the `safe` filter makes: adding plain text to it escapes that for HTML.
  bool is_markup() const { return markup_; }
  Text with_markup(bool markup) const;

 private:
  // `capacity` bytes of text, followed by one mark for each.
  struct Buffer {
    char* bytes;
    std::size_t used;
    std::size_t capacity;
  };

  const char* marks() const { return data_ + buffer_->capacity; }
  void move_to_buffer(Runtime& runtime, std::size_t capacity);
  void write(Runtime& runtime, std::string_view bytes, const char* marks, bool literal);

  const char* data_ = "";
  Buffer* buffer_ = nullptr;
  std::uint32_t size_ = 0;
  bool markup_ = false;
};

// The start of a text, short enough for an error message.
std::string excerpt(std::string_view text, std::size_t limit = 60);

}  // namespace idem::jinja
