// Seeded workloads for single ops. Every backend must give the reference's result for each. The
// self-check runs a few small ones, and the tests run many.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "backend/backend.h"

namespace idem {

enum class Values : std::uint8_t {
  kOrdinary,
  kExtreme,  // Some rows are zero, denormal, huge, saturating, not finite or full of outliers.
};

struct LinearCase {
  enum class Input : std::uint8_t { kPlain, kNormed, kGated };
  struct Matrix {
    DataType type;
    int rows;
  };

  std::vector<Matrix> matrices;
  int columns = 0;
  int tokens = 0;
  Input input = Input::kPlain;
  bool bias = false;
  bool accumulate = false;
  Values values = Values::kOrdinary;
  bool replayed = false;  // The same long step three times, which a GPU turns into a graph.
};

struct AttentionCase {
  struct Sequence {
    KvType kv_type;
    std::vector<int> lengths;  // Of its run in each step. Zero sits the step out.
  };

  std::vector<Sequence> sequences;  // With as many lengths each.
  int kv_heads = 1;
  int group = 1;
  int head_size = 64;
  RopePairs pairs = RopePairs::kHalves;
  Values values = Values::kOrdinary;
};

// Embeds some tokens, selects some of them and summarises those rows as logits.
struct LogitsCase {
  DataType type = DataType::kF32;
  int width = 0;
  Values values = Values::kOrdinary;
};

using OpCase = std::variant<LinearCase, AttentionCase, LogitsCase>;

// The bits of everything that the case computes. All values that are not finite read alike.
std::vector<std::uint32_t> run_case(Backend& backend, const OpCase& op_case, std::uint64_t seed);

std::string describe(const OpCase& op_case);

}  // namespace idem
