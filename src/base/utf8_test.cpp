#include "base/utf8.h"

#include <gtest/gtest.h>

#include <string>

namespace idem {
namespace {

TEST(Utf8, EveryCodeButASurrogateRoundTrips) {
  for (char32_t code = 0; code <= 0x110000; ++code) {
    std::string text = "a";
    append_utf8(text, code);
    const bool is_scalar = code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
    ASSERT_EQ(is_valid_utf8(text), is_scalar) << static_cast<unsigned>(code);
    if (is_scalar) {
      ASSERT_EQ(last_character(text).code, code);
    }
  }
}

TEST(Utf8, ReplacesEachLongestIllFormedPrefixOnce) {
  EXPECT_EQ(to_valid_utf8("é€😀"), "é€😀");
  EXPECT_EQ(to_valid_utf8("x\xF0\x9F\x98y"), "x\uFFFDy");
  EXPECT_EQ(to_valid_utf8("\xC0\x80"), "\uFFFD\uFFFD");
  EXPECT_EQ(to_valid_utf8("\xE0\x9F\xBF"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(to_valid_utf8("é\x80\xE2\x82"), "é\uFFFD\uFFFD");
}

TEST(Utf8, OnlyASuffixThatCouldBeCompletedIsIncomplete) {
  EXPECT_EQ(incomplete_utf8_suffix(""), 0);
  EXPECT_EQ(incomplete_utf8_suffix("a😀"), 0);
  EXPECT_EQ(incomplete_utf8_suffix("a\xC3"), 1);
  EXPECT_EQ(incomplete_utf8_suffix("a\xF0\x9F\x98"), 3);
  EXPECT_EQ(incomplete_utf8_suffix("a\xED\xA0"), 0);
  EXPECT_EQ(incomplete_utf8_suffix("\x80\x80\x80\x80\x80"), 0);
}

}  // namespace
}  // namespace idem
