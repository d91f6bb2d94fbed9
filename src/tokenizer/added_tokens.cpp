#include "tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace idem {
namespace {

// This bounds the work at each byte of a text.
constexpr std::size_t kMaxTokenSize = 512;

// Unicode's White_Space.
bool is_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::size_t skip_spaces(std::string_view text, std::size_t at) {
  while (at < text.size()) {
    const Utf8Character character = first_character(text.substr(at));
    if (!is_space(character.code)) break;
    at += character.size;
  }
  return at;
}

std::size_t skip_spaces_back(std::string_view text, std::size_t at, std::size_t floor) {
  while (at > floor) {
    const Utf8Character character = last_character(text.substr(0, at));
    if (!is_space(character.code)) break;
    at -= character.size;
  }
  return at;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<Entry> entries) : entries_(std::move(entries)) {
  // A match must be whole characters.
  std::erase_if(entries_, [](const Entry& entry) {
    return entry.text.empty() || !is_valid_utf8(entry.text);
  });
  std::ranges::sort(entries_, {},
                    [](const Entry& entry) { return std::tie(entry.text, entry.token.id); });
  for (const Entry& entry : entries_) {
    if (entry.text.size() > kMaxTokenSize) {
      invalid("the added token {} has {} bytes; the limit is {}", entry.token.id, entry.text.size(),
              kMaxTokenSize);
    }
    first_bytes_.set(static_cast<unsigned char>(entry.text.front()));
  }
}

const AddedTokens::Entry* AddedTokens::longest_at(FlaggedView text, std::size_t at) const {
  const Entry* longest = nullptr;
  bool literal = false;
  std::span<const Entry> candidates = entries_;
  for (std::size_t size = 0; !candidates.empty() && at + size < text.text.size(); ++size) {
    literal = literal || text.flags[at + size] == FlaggedView::kLiteral;
    candidates = std::ranges::equal_range(
        candidates, static_cast<unsigned char>(text.text[at + size]), {},
        [size](const Entry& entry) { return static_cast<unsigned char>(entry.text[size]); });
    for (; !candidates.empty() && candidates[0].text.size() == size + 1;
         candidates = candidates.subspan(1)) {
      if (!literal || !candidates[0].reserved) longest = candidates.data();
    }
  }
  return longest;
}

void AddedTokens::split(FlaggedView text, std::vector<Token>& tokens,
                        const std::function<void(ByteRange)>& between) const {
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.text.size();) {
    const bool may_begin = first_bytes_[static_cast<unsigned char>(text.text[at])];
    const Entry* entry = may_begin ? longest_at(text, at) : nullptr;
    if (entry == nullptr) {
      ++at;
      continue;
    }
    const std::size_t begin = entry->token.lstrip ? skip_spaces_back(text.text, at, done) : at;
    if (done < begin) between({done, begin});
    tokens.push_back(entry->token.id);
    // As in `tokenizers`, the search goes on through the spaces that rstrip swallows.
    at += entry->text.size();
    done = entry->token.rstrip ? skip_spaces(text.text, std::max(at, done)) : at;
  }
  if (done < text.text.size()) between({done, text.text.size()});
}

}  // namespace idem
