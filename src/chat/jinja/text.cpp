#include "chat/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "base/utf8.h"

namespace idem::jinja {

Text Text::borrow(std::string_view bytes) {
  Text text;
  if (!bytes.empty()) text.data_ = bytes.data();
  text.size_ = static_cast<std::uint32_t>(bytes.size());
  return text;
}

Text Text::copy(Runtime& runtime, std::string_view bytes, bool literal) {
  Text text;
  text.append_copy(runtime, bytes, literal);
  return text;
}

Text Text::part(std::size_t begin, std::size_t end) const {
  Text text = *this;
  text.data_ += begin;
  text.size_ = static_cast<std::uint32_t>(end - begin);
  return text;
}

Text Text::character_at(std::size_t offset) const {
  return part(offset, offset + first_character(view().substr(offset)).size);
}

Text Text::with_markup(bool markup) const {
  Text text = *this;
  text.markup_ = markup;
  return text;
}

void Text::append(Runtime& runtime, const Text& other) {
  if (empty()) {
    runtime.spend();
    runtime.check_text_size(other.size());
    *this = other.with_markup(markup_);
  } else {
    write(runtime, other.view(), other.buffer_ != nullptr ? other.marks() : nullptr, false);
  }
}

void Text::append_copy(Runtime& runtime, std::string_view bytes, bool literal) {
  write(runtime, bytes, nullptr, literal);
}

void Text::append_repeated(Runtime& runtime, const Text& other, std::int64_t count) {
  if (other.empty() || count <= 0) return;
  runtime.check_text_size(std::min<std::size_t>(count, UINT32_MAX) * other.size());
  for (; count > 0; --count) append(runtime, other);
}

void Text::move_to_buffer(Runtime& runtime, std::size_t capacity) {
  runtime.spend_on_bytes(size_);
  auto* bytes = static_cast<char*>(runtime.allocate(2 * capacity, 1));
  std::memcpy(bytes, data_, size_);
  if (buffer_ != nullptr) {
    std::memcpy(bytes + capacity, marks(), size_);
  } else {
    std::memset(bytes + capacity, 0, size_);
  }
  data_ = bytes;
  buffer_ = runtime.make<Buffer>(bytes, size(), capacity);
}

void Text::write(Runtime& runtime, std::string_view bytes, const char* marks, bool literal) {
  runtime.spend_on_bytes(bytes.size());
  if (bytes.empty()) return;
  const std::size_t size = size_ + bytes.size();
  runtime.check_text_size(size);
  const bool fits = buffer_ != nullptr && data_ + size_ == buffer_->bytes + buffer_->used &&
                    bytes.size() <= buffer_->capacity - buffer_->used;
  if (!fits) move_to_buffer(runtime, size + size_ + 16);

  char* end = buffer_->bytes + buffer_->used;
  std::memcpy(end, bytes.data(), bytes.size());
  if (marks != nullptr) {
    std::memcpy(end + buffer_->capacity, marks, bytes.size());
  } else {
    std::memset(end + buffer_->capacity, literal ? 1 : 0, bytes.size());
  }
  buffer_->used += bytes.size();
  size_ = static_cast<std::uint32_t>(size);
}

PromptText Text::to_prompt() const {
  PromptText prompt{.text = std::string(view())};
  if (buffer_ == nullptr) return prompt;
  const std::string_view all(marks(), size_);
  for (std::size_t begin = all.find('\1'); begin != std::string_view::npos;) {
    const std::size_t end = std::min(all.find('\0', begin), all.size());
    prompt.literal.push_back({begin, end});
    begin = all.find('\1', end);
  }
  return prompt;
}

std::string excerpt(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  text = text.substr(0, limit);
  text.remove_suffix(incomplete_utf8_suffix(text));
  return std::string(text) + "...";
}

}  // namespace idem::jinja
