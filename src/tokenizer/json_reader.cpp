// Reads tokenizer.json as the `tokenizers` library does. Its truncation and padding belong to a
// call and not to the model, and a prompt is never given a closing EOS, so those are left unread.
#include <simdjson.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"
#include "formats/source_file.h"
#include "tokenizer/families.h"
#include "tokenizer/readers.h"

namespace idem {
namespace {

using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;
using Step = PreTokenizerStep;

constexpr int kMaxDepth = 32;

template <class T>
T as(element value, std::string_view what) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) {
    invalid("tokenizer.json has a value of the wrong type for {}", what);
  }
  return result;
}

// A null is absent.
template <class T>
std::optional<T> find(object parent, std::string_view key) {
  element value;
  if (parent[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return as<T>(value, key);
}

template <class T>
T get(object parent, std::string_view key) {
  const std::optional<T> value = find<T>(parent, key);
  if (!value) invalid("tokenizer.json lacks the field {}", quoted_text(key));
  return *value;
}

std::string_view text_of(object parent, std::string_view key) {
  return get<std::string_view>(parent, key);
}

bool flag(object parent, std::string_view key, bool fallback = false) {
  return find<bool>(parent, key).value_or(fallback);
}

[[noreturn]] void unsupported(std::string_view what, std::string_view name) {
  invalid("tokenizer.json has the {} {}, which is not supported", what, quoted_text(name));
}

template <class T>
T choose(std::string_view what, std::string_view name,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  for (const auto& [choice, value] : choices) {
    if (choice == name) return value;
  }
  unsupported(what, name);
}

// A stage is one step, or a Sequence whose steps are under `list_key`.
void flatten(object step, std::string_view list_key, std::vector<object>& steps) {
  if (text_of(step, "type") != "Sequence") {
    steps.push_back(step);
    return;
  }
  for (const element inner : get<array>(step, list_key)) {
    flatten(as<object>(inner, list_key), list_key, steps);
  }
}

std::vector<object> steps_of(object root, std::string_view stage, std::string_view list_key) {
  constexpr std::size_t kMaxSteps = 32;
  std::vector<object> steps;
  if (const auto step = find<object>(root, stage)) flatten(*step, list_key, steps);
  if (steps.size() > kMaxSteps) {
    invalid("tokenizer.json has {} {}; the limit is {}", steps.size(), list_key, kMaxSteps);
  }
  return steps;
}

PatternSpec read_pattern(object step) {
  const auto pattern = get<object>(step, "pattern");
  const auto regex = find<std::string_view>(pattern, "Regex");
  return {std::string(regex ? *regex : text_of(pattern, "String")), regex.has_value()};
}

NormalizerStep read_normalizer(object step) {
  using enum NormalizerStep::Kind;
  const std::string_view type = text_of(step, "type");
  if (type == "Prepend") return {kPrepend, std::string(text_of(step, "prepend"))};
  if (type == "Replace") {
    return {kReplace, std::string(text_of(step, "content")), read_pattern(step)};
  }
  return {choose<NormalizerStep::Kind>(
      "normalizer", type,
      {{"NFC", kNfc}, {"NFD", kNfd}, {"NFKC", kNfkc}, {"NFKD", kNfkd}, {"Lowercase", kLowercase}})};
}

Step::Match read_behavior(object step) {
  using enum Step::Match;
  return choose<Step::Match>("split behavior",
                             find<std::string_view>(step, "behavior").value_or("Isolated"),
                             {{"Isolated", kIsolate},
                              {"Removed", kRemove},
                              {"MergedWithPrevious", kJoinPrevious},
                              {"MergedWithNext", kJoinNext},
                              {"Contiguous", kJoinMatches}});
}

// The step that a Metaspace's prepend_scheme asks for, if any.
std::optional<Step::Kind> read_metaspace_prefix(object step) {
  if (const std::string_view mark = text_of(step, "replacement"); mark != kSpaceMark) {
    unsupported("Metaspace replacement", mark);
  }
  if (!flag(step, "add_prefix_space", true)) return std::nullopt;
  return choose<std::optional<Step::Kind>>(
      "prepend_scheme", find<std::string_view>(step, "prepend_scheme").value_or("always"),
      {{"always", Step::Kind::kPrefix}, {"first", Step::Kind::kPrefixFirst}, {"never", {}}});
}

void read_metaspace(object step, std::vector<Step>& steps) {
  const std::string mark(kSpaceMark);
  steps.push_back({.kind = Step::Kind::kMarkSpaces});
  if (const auto kind = read_metaspace_prefix(step)) {
    steps.push_back({.kind = *kind, .prefix = mark});
  }
  if (flag(step, "split", true)) {
    steps.push_back({.pattern = {mark, false}, .match = Step::Match::kJoinNext});
  }
}

void read_pre_tokenizer(object step, TokenizerSpec& spec) {
  std::vector<Step>& steps = spec.pre_tokenizers;
  const std::string_view type = text_of(step, "type");
  if (type == "Split") {
    steps.push_back(
        {Step::Kind::kSplit, read_pattern(step), read_behavior(step), flag(step, "invert")});
  } else if (type == "Digits") {
    steps.push_back({.pattern = {flag(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)"}});
  } else if (type == "Punctuation") {
    steps.push_back({.pattern = {R"([\p{P}$+<=>^`|~])"}, .match = read_behavior(step)});
  } else if (type == "Metaspace") {
    read_metaspace(step, steps);
  } else if (type == "ByteLevel" && !spec.byte_level) {
    if (flag(step, "add_prefix_space", true)) {
      steps.push_back({.kind = Step::Kind::kPrefix, .prefix = " "});
    }
    if (flag(step, "use_regex", true)) steps.push_back({.pattern = {std::string(kGpt2Pattern)}});
    steps.push_back({.kind = Step::Kind::kSpellBytes});
    spec.byte_level = true;
  } else {
    unsupported("pre-tokenizer", type);
  }
}

void read_decoder(object step, TokenizerSpec& spec) {
  const std::string_view type = text_of(step, "type");
  if (type == "Metaspace") {
    spec.marks_spaces = true;
    spec.strips_leading_space = read_metaspace_prefix(step).has_value();
  } else if (type == "Replace" && read_pattern(step).text == kSpaceMark &&
             text_of(step, "content") == " ") {
    spec.marks_spaces = true;
  } else if (type == "Strip" && text_of(step, "content") == " " &&
             get<std::uint64_t>(step, "start") <= 1 && get<std::uint64_t>(step, "stop") == 0) {
    spec.strips_leading_space = get<std::uint64_t>(step, "start") == 1;
  } else if (type != "ByteFallback" && type != "Fuse" &&
             !(type == "ByteLevel" && spec.byte_level)) {
    unsupported("decoder", type);
  }
}

void read_post_processor(object step, TokenizerSpec& spec) {
  const std::string_view type = text_of(step, "type");
  if (type == "ByteLevel") return;  // It changes only offsets.
  if (type != "TemplateProcessing") unsupported("post-processor", type);
  for (const element item : get<array>(step, "single")) {
    const auto special = find<object>(as<object>(item, "single"), "SpecialToken");
    if (!special) break;
    const std::string_view name = text_of(*special, "id");
    for (const element id :
         get<array>(get<object>(get<object>(step, "special_tokens"), name), "ids")) {
      if (spec.adds_bos) unsupported("second leading token", name);
      const auto token = as<std::uint64_t>(id, name);
      if (token >= spec.pieces.size()) unsupported("unknown leading token", name);
      spec.bos = static_cast<Token>(token);
      spec.adds_bos = true;
    }
  }
}

Merge read_merge(element merge) {
  if (merge.is_string()) return parse_merge(as<std::string_view>(merge, "merges"));
  const auto pair = as<array>(merge, "merges");
  if (pair.size() != 2) invalid("tokenizer.json merges {} tokens at once; expected 2", pair.size());
  auto part = pair.begin();
  const auto left = as<std::string_view>(*part, "merges");
  return {left, as<std::string_view>(*++part, "merges")};
}

void read_model(object model, TokenizerSpec& spec) {
  const auto type = find<std::string_view>(model, "type").value_or("BPE");
  if (type != "BPE") unsupported("model", type);
  if (find<double>(model, "dropout").value_or(0) != 0) unsupported("BPE setting", "dropout");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!find<std::string_view>(model, key).value_or("").empty()) unsupported("BPE setting", key);
  }
  for (const auto [piece, id] : get<object>(model, "vocab")) {
    place_token(spec, as<std::int64_t>(id, "vocab"), piece);
  }
  const auto merges = get<array>(model, "merges");
  spec.merges.reserve(merges.size());
  for (const element merge : merges) spec.merges.push_back(read_merge(merge));

  spec.ignore_merges = flag(model, "ignore_merges");
  spec.byte_fallback = flag(model, "byte_fallback");
  spec.fuse_unknown = flag(model, "fuse_unk");
  if (const auto unknown = find<std::string_view>(model, "unk_token")) {
    spec.unknown = find_piece(spec, *unknown);
  }
}

void read_added_token(object token, TokenizerSpec& spec) {
  const std::string_view piece = text_of(token, "content");
  if (flag(token, "single_word")) unsupported("single_word token", piece);
  const auto id = static_cast<Token>(
      std::clamp<std::int64_t>(get<std::int64_t>(token, "id"), INT32_MIN, INT32_MAX));
  const bool special = flag(token, "special");
  place_added_token(
      spec, piece,
      {id, flag(token, "lstrip"), flag(token, "rstrip"), flag(token, "normalized", !special)},
      special);
}

}  // namespace

TokenizerSpec read_tokenizer_json(std::string_view json) {
  const auto parser = std::make_shared<simdjson::dom::parser>();
  element document;
  simdjson::error_code error = parser->allocate(json.size(), kMaxDepth);
  if (error == simdjson::SUCCESS) error = parser->parse(json.data(), json.size()).get(document);
  if (error != simdjson::SUCCESS) {
    invalid("tokenizer.json is not valid JSON: {}", simdjson::error_message(error));
  }
  const auto root = as<object>(document, "the whole file");

  TokenizerSpec spec{.storage = parser};
  read_model(get<object>(root, "model"), spec);
  if (const auto added = find<array>(root, "added_tokens")) {
    for (const element token : *added) read_added_token(as<object>(token, "added_tokens"), spec);
  }
  for (const object step : steps_of(root, "normalizer", "normalizers")) {
    spec.normalizers.push_back(read_normalizer(step));
  }
  for (const object step : steps_of(root, "pre_tokenizer", "pretokenizers")) {
    read_pre_tokenizer(step, spec);
  }
  for (const object step : steps_of(root, "post_processor", "processors")) {
    read_post_processor(step, spec);
  }
  for (const object step : steps_of(root, "decoder", "decoders")) read_decoder(step, spec);
  return spec;
}

}  // namespace idem
