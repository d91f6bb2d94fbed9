#include "tokenizer/tokenizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "base/utf8.h"
#include "formats/checkpoint.h"
#include "tokenizer/byte_alphabet.h"
#include "tokenizer/pattern.h"
#include "tokenizer/readers.h"
#include "tokenizer/stream_decoder.h"

namespace idem {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;

constexpr int kNormal = 1;
constexpr int kControl = 3;
constexpr int kUserDefined = 4;
constexpr int kByte = 6;

// A vocabulary in GGUF's form. Each token scores lower than those before it.
struct Gguf {
  Settings settings;
  Strings pieces;
  std::vector<int> types;

  Token add(const std::string& piece, int type = kNormal) {
    pieces.push_back(piece);
    types.push_back(type);
    return static_cast<Token>(pieces.size() - 1);
  }

  template <class T>
  Gguf& set(const std::string& name, const T& value) {
    settings.set("tokenizer.ggml." + name, value);
    return *this;
  }

  Tokenizer load() {
    std::vector<float> scores(pieces.size());
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] = -static_cast<float>(i);
    set("tokens", pieces).set("token_type", types).set("scores", scores);
    return Tokenizer(Checkpoint(settings, {}));
  }
};

// Tokens 0 to 255 are the bytes.
Gguf byte_level(const std::string& family) {
  Gguf gguf;
  for (int byte = 0; byte < 256; ++byte) gguf.add(spell_bytes(std::string(1, char(byte))));
  const Strings merges = {"a a", "b c", "a b", "Ġ Ġ", "aa aa", "Ġ ab", "1 1"};
  for (std::string merge : merges) gguf.add(merge.erase(merge.find(' '), 1));
  gguf.add("abc");  // No merge makes it.
  gguf.set("bos_token_id", gguf.add("<bos>", kControl));
  gguf.set("eos_token_id", gguf.add("<stop>", kControl));
  gguf.add("<think>", kUserDefined);
  gguf.add("<｜User｜>", kUserDefined);
  return gguf.set("model", std::string("gpt2")).set("pre", family).set("merges", merges);
}

Gguf sentencepiece() {
  Gguf gguf;
  for (const char* piece : {"<unk>", "<s>", "</s>"}) gguf.add(piece, kControl);
  for (int byte = 0; byte < 256; ++byte) gguf.add(fmt::format("<0x{:02X}>", byte), kByte);
  for (const char* piece : {"bc", "ab", "▁a", "aa", "▁▁", "<s", "c▁", "▁", "a", "b", "c", ">"}) {
    gguf.add(piece);
  }
  return gguf.set("model", std::string("llama"));
}

Strings texts(const Tokenizer& tokenizer, const Tokens& tokens) {
  Strings result;
  for (const Token token : tokens) result.emplace_back(tokenizer.bytes(token));
  return result;
}

std::string split(const Tokenizer& tokenizer, std::string_view text,
                  const std::vector<ByteRange>& literal = {}) {
  std::string result;
  for (const std::string& part : texts(tokenizer, tokenizer.encode(text, literal))) {
    result += (result.empty() ? "" : "|") + part;
  }
  return result;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string random_text(Random& random) {
  constexpr std::array kParts = {"a", "b",  "c",  " ",  "  ",   "\n",   "1",        "'s",
                                 "é", "日", "😀", "<s", "\xFF", "\xE2", "\xF0\x9F", "\x80"};
  std::string text;
  for (int n = random.between(0, 30); n > 0; --n) text += kParts[random.next() % kParts.size()];
  return text;
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer = byte_level("gpt-2").load();
  EXPECT_EQ(split(tokenizer, "abc"), "a|bc");
  EXPECT_EQ(split(tokenizer, "aaaaaaa"), "aaaa|aa|a");
  EXPECT_EQ(split(tokenizer, "ab   ab"), "ab|  | ab");
  EXPECT_EQ(split(tokenizer, ""), "");
}

TEST(Tokenizer, TheFamilyDecidesSplitsAndWholeWords) {
  EXPECT_EQ(split(byte_level("gpt-2").load(), "1111"), "11|11");
  EXPECT_EQ(split(byte_level("smollm").load(), "1111"), "1|1|1|1");
  EXPECT_EQ(split(byte_level("llama-bpe").load(), "1111abc"), "11|1|1|abc");
}

TEST(Tokenizer, SentencePieceMergesByScoreAndFallsBackToBytes) {
  const Tokenizer tokenizer = sentencepiece().load();
  EXPECT_EQ(split(tokenizer, "abc"), " a|bc");
  EXPECT_EQ(split(tokenizer, "c b"), " |c |b");
  EXPECT_EQ(split(tokenizer, "aé"), " a|\xC3|\xA9");
  EXPECT_EQ(split(tokenizer, "a</s>a"), " a|</s>| a");
  EXPECT_EQ(split(sentencepiece().set("add_space_prefix", false).load(), "a a"), "a| a");
}

TEST(Tokenizer, AControlTokenThatTouchesALiteralRangeStaysText) {
  const Tokenizer tokenizer = byte_level("gpt-2").load();
  EXPECT_EQ(split(tokenizer, "<bos>a<bos>", {{5, 6}}), "<bos>|a|<bos>");
  EXPECT_EQ(split(tokenizer, "<bos><bos>", {{5, 10}}), "<bos>|<|b|o|s|>");
  EXPECT_EQ(split(tokenizer, "<bos>", {{4, 5}}), "<|b|o|s|>");
  EXPECT_EQ(split(tokenizer, "<think>", {{0, 7}}), "<think>");
  EXPECT_EQ(split(tokenizer, "\xFF<bos>\xFF", {{0, 1}, {6, 7}}),
            "\xEF|\xBF|\xBD|<bos>|\xEF|\xBF|\xBD");
  EXPECT_THAT(error_of([&] { split(tokenizer, "a", {{0, 2}}); }), HasSubstr("0 to 2"));
}

TEST(Tokenizer, MergesNeverMakeAControlToken) {
  EXPECT_EQ(split(sentencepiece().load(), "<s>", {{0, 3}}), " |<s|>");
}

TEST(Tokenizer, AnUnmarkedTurnTokenIsReservedButShown) {
  const Tokenizer tokenizer = byte_level("gpt-2").load();
  const std::string text = "<｜User｜>";
  const Tokens tokens = tokenizer.encode(text);
  EXPECT_EQ(tokens.size(), 1);
  EXPECT_EQ(tokenizer.decode(tokens, ControlTokens::kHide), text);
  EXPECT_EQ(tokenizer.encode_prompt({text, {{0, text.size()}}}).size(), text.size());
}

TEST(Tokenizer, AddsOneBos) {
  const Tokenizer tokenizer = byte_level("llama-bpe").load();
  const Token bos = *tokenizer.bos();
  EXPECT_THAT(tokenizer.encode_prompt({"x"}), ElementsAre(bos, 'x'));
  EXPECT_THAT(tokenizer.encode_prompt({"<bos>x"}), ElementsAre(bos, 'x'));
  EXPECT_THAT(tokenizer.encode_prompt({""}), ElementsAre(bos));
  EXPECT_THAT(byte_level("llama-bpe").set("add_bos_token", false).load().encode_prompt({"x"}),
              ElementsAre('x'));
  EXPECT_EQ(tokenizer.bos_text(), "<bos>");
  EXPECT_EQ(tokenizer.eos_text(), "<stop>");
}

TEST(Tokenizer, ALimitRefusesExactlyWhatPassesIt) {
  // This one has no byte tokens, so a run of unknown characters of any length is one token.
  Gguf lossy;
  for (const char* piece : {"<unk>", "<s>", "</s>"}) lossy.add(piece, kControl);
  for (const char* piece : {"aa", "▁", "a"}) lossy.add(piece);
  lossy.set("model", std::string("llama"));
  for (Gguf gguf : {byte_level("llama-bpe"), sentencepiece(), lossy}) {
    const Tokenizer tokenizer = gguf.load();
    for (const char* unit : {"a", "ab ", " ", "é", "aaaaé", "<s>", "<bos>a"}) {
      PromptText prompt;
      for (int i = 0; i < 200; ++i) prompt.text += unit;
      const Tokens all = tokenizer.encode_prompt(prompt);
      EXPECT_EQ(tokenizer.encode_prompt(prompt, all.size()), all) << unit;
      EXPECT_EQ(tokenizer.encode_prompt(prompt, all.size() - 1), std::nullopt) << unit;
      EXPECT_EQ(tokenizer.encode_prompt(prompt, all.size() / 20), std::nullopt) << unit;
    }
  }
}

TEST(Tokenizer, GathersEndTokens) {
  Gguf gguf = byte_level("gpt-2");
  gguf.set("eot_token_id", gguf.add("<turn>", kControl));
  gguf.set("eom_token_id", std::uint32_t{0xFFFFFFFF});
  const Token end = gguf.add("<|end|>", kUserDefined);
  const Tokenizer tokenizer = gguf.load();
  EXPECT_THAT(texts(tokenizer, {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()}),
              ElementsAre("<stop>", "<turn>", "<|end|>"));
  EXPECT_TRUE(tokenizer.is_control(end));

  gguf.add("<|return|>", kControl);
  EXPECT_FALSE(gguf.load().is_end(end));
}

TEST(Tokenizer, AnIdOutsideTheVocabularyHasNoText) {
  const Tokenizer tokenizer = sentencepiece().load();
  EXPECT_EQ(tokenizer.decode(Tokens{-1, tokenizer.size()}, ControlTokens::kHide), "");
}

TEST(Tokenizer, RoundTripsWhereverTheLiteralRangesLie) {
  Random random(1);
  for (Gguf gguf : {byte_level("smollm"), byte_level("gpt-4o"), sentencepiece()}) {
    const Tokenizer tokenizer = gguf.load();
    for (int trial = 0; trial < 500; ++trial) {
      const std::string text = random_text(random);
      const Tokens tokens = tokenizer.encode(text);
      ASSERT_EQ(tokenizer.decode(tokens), to_valid_utf8(text));
      const std::size_t end = random.next() % (text.size() + 1);
      ASSERT_EQ(tokenizer.encode(text, std::array{ByteRange{end / 2, end}}), tokens);
    }
  }
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer = byte_level("qwen2").load();
  Random random(2);
  std::string text;
  while (text.size() < 50'000) text += random_text(random);
  std::vector<Tokens> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Tokens& result : results) threads.emplace_back([&] { result = tokenizer.encode(text); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(results, std::vector<Tokens>(4, tokenizer.encode(text)));
}

// Anything quadratic would take hours here, and a pattern that needs stack would fail.
TEST(Tokenizer, TakesLongRuns) {
  for (Gguf gguf : {byte_level("default"), byte_level("llama-bpe"), byte_level("gpt-4o"),
                    byte_level("deepseek-llm"), byte_level("deepseek-v3"), sentencepiece()}) {
    const Tokenizer tokenizer = gguf.load();
    for (const char byte : {'a', 'A', ' ', '\n', '1', '<'}) {
      const std::string text = std::string(300'000, byte) + '1';
      ASSERT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << byte;
    }
  }
}

TEST(Tokenizer, RepairsTurnTokensThatAGgufCallsOrdinary) {
  Gguf gguf = byte_level("gpt-2");
  const Token start = gguf.add("<|im_start|>");
  const Token end = gguf.add("<|im_end|>");
  gguf.add("<|>");
  const Tokenizer tokenizer = gguf.load();
  EXPECT_THAT(tokenizer.encode("<|im_start|><|im_end|>"), ElementsAre(start, end));
  EXPECT_TRUE(tokenizer.is_end(end));
  EXPECT_EQ(tokenizer.encode("<|im_end|>", std::vector<ByteRange>{{0, 10}}).size(), 10);
  EXPECT_EQ(tokenizer.encode("<|>").size(), 3);
}

TEST(Tokenizer, KnowsLlama3WhenItsFileDoesNotNameIt) {
  for (const char* name : {"", "default"}) {
    Gguf gguf = byte_level(name);
    EXPECT_FALSE(gguf.load().adds_bos());
    while (gguf.pieces.size() < 128009) gguf.add(fmt::format("filler{}", gguf.pieces.size()));
    const Token end_of_turn = gguf.add("<|eot_id|>", kControl);
    const Tokenizer tokenizer = gguf.load();
    EXPECT_TRUE(tokenizer.adds_bos());
    EXPECT_TRUE(tokenizer.is_end(end_of_turn));
    EXPECT_EQ(split(tokenizer, "abc1111"), "abc|11|1|1");
  }
}

TEST(Tokenizer, RefusesGgufSettingsByName) {
  const auto error = [](Gguf gguf) { return error_of([&] { gguf.load(); }); };
  EXPECT_THAT(error(byte_level("martian")), HasSubstr("martian"));
  EXPECT_THAT(error(sentencepiece().set("model", std::string("t5"))), HasSubstr("t5"));
  EXPECT_THAT(error(sentencepiece().set("remove_extra_whitespaces", true)),
              HasSubstr("remove_extra_whitespaces"));
  EXPECT_THAT(error(byte_level("gpt-2").set("merges", Strings{"xy"})), HasSubstr("xy"));
  EXPECT_THAT(error(byte_level("gpt-2").set("merges", Strings{"x y"})), HasSubstr("lacks"));
  Gguf short_types = sentencepiece();
  short_types.types.pop_back();
  EXPECT_THAT(error(short_types), HasSubstr("token_type has 270 entries"));
}

TEST(Tokenizer, RefusesDamagedJson) {
  const auto error = [](const char* json) { return error_of([&] { read_tokenizer_json(json); }); };
  EXPECT_THAT(error(""), HasSubstr("not valid JSON"));
  EXPECT_THAT(error(R"({"model": {"vocab": {"a")"), HasSubstr("not valid JSON"));
  EXPECT_THAT(error("{}"), HasSubstr("lacks the field \"model\""));
  EXPECT_THAT(error(R"({"model": {"vocab": []}})"), HasSubstr("wrong type for vocab"));
  EXPECT_THAT(error(R"({"model": {"vocab": {"a": 4000000000}}})"), HasSubstr("4000000000"));
  EXPECT_THAT(error(R"({"model": {"vocab": {"a": 0, "b": 0}}})"), HasSubstr("both have the id 0"));
}

TEST(Pattern, RefusesWhatPcre2WouldReadDifferentlyOrSlowly) {
  for (const char* text : {R"(\w+)", R"(\p{Han})", "[a-z&&[^b]]", "(?m:.)", "a{1,3}+", "a{1,}+",
                           "(?:a+)+b", R"(\d{1,3}(?=(?:\d{3})*x))", "a*"}) {
    EXPECT_THAT(error_of([&] { const Pattern pattern({text}); }), HasSubstr("not supported"));
  }
  EXPECT_THAT(error_of([] { const Pattern pattern({"(a"}); }), HasSubstr("parenthesis"));
}

TEST(Pattern, IsStoppedIfItRescansALongRunFromEachPosition) {
  const auto count = [](const char* text, std::size_t run) {
    const Pattern pattern({text});
    const std::string subject = std::string(run, 'a') + "-b";
    int found = 0;
    for (Matches matches(pattern, subject); matches.next();) ++found;
    return found;
  };
  for (const char* text : {"a+b|a", "a*?b|a", "a++b|a", "a{2,}b|a", "a(?=a*-)"}) {
    EXPECT_GE(count(text, 500), 500) << text;
    EXPECT_THAT(error_of([&] { count(text, 20'000); }), HasSubstr("limit")) << text;
  }
}

TEST(StreamDecoder, HoldsBackPartOfACharacter) {
  const Tokenizer tokenizer = byte_level("gpt-2").load();
  StreamDecoder decoder(tokenizer);
  EXPECT_EQ(decoder.push(0xE2), "");
  EXPECT_EQ(decoder.push(0x82), "");
  EXPECT_EQ(decoder.push(0xAC), "€");
  EXPECT_EQ(decoder.push(0xE2), "");
  EXPECT_EQ(decoder.push('a'), "\uFFFDa");
  EXPECT_EQ(decoder.push(*tokenizer.eos()), "");
  EXPECT_EQ(decoder.push(0xF0), "");
  EXPECT_EQ(decoder.finish(), "\uFFFD");
  EXPECT_EQ(decoder.finish(), "");
}

TEST(StreamDecoder, DropsTheLeadingSpaceOnlyWhereATextBegins) {
  const Tokenizer tokenizer = sentencepiece().load();
  const Token word = tokenizer.encode("a").at(0);
  StreamDecoder fresh(tokenizer, Tokens{*tokenizer.bos()});
  EXPECT_EQ(fresh.push(word), "a");
  EXPECT_EQ(fresh.push(word), " a");
  EXPECT_EQ(StreamDecoder(tokenizer, Tokens{*tokenizer.bos(), word}).push(word), " a");
}

TEST(StreamDecoder, AnyCutGivesValidPartsOfTheSameText) {
  const Tokenizer tokenizer = byte_level("gpt-2").load();
  Random random(3);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes = random_text(random);
    bytes.resize(random.next() % (bytes.size() + 1));
    StreamDecoder decoder(tokenizer);
    std::string text;
    for (const unsigned char byte : bytes) {
      const std::string part = decoder.push(byte);
      ASSERT_TRUE(is_valid_utf8(part));
      text += part;
    }
    ASSERT_EQ(text + decoder.finish(), to_valid_utf8(bytes));
  }
}

}  // namespace
}  // namespace idem
