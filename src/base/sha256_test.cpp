#include "base/sha256.h"

#include <gtest/gtest.h>

namespace idem {
namespace {

// The examples of FIPS 180-2.
TEST(Sha256, MatchesTheStandardWholeAndInPieces) {
  EXPECT_EQ(sha256_hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  Sha256 hash;
  for (int i = 0; i < 1000; ++i) {
    hash.update(std::string(1000, 'a'));
    if (i == 0) {
      EXPECT_EQ(hash.hex(), sha256_hex(std::string(1000, 'a')));
    }
  }
  EXPECT_EQ(hash.hex(), "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

}  // namespace
}  // namespace idem
