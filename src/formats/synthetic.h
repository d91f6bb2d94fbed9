// Llama models with seeded random weights, for tests and benchmarks. Link idem_synthetic.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"

namespace idem {

// The defaults are the shape called "tiny". Each matrix's row length (width, feed_forward and
// heads * head_size) must be a multiple of its type's block.
struct SyntheticModel {
  int layers = 4;
  int width = 256;
  int feed_forward = 512;
  int heads = 4;
  int kv_heads = 2;
  int head_size = 64;
  int vocabulary = 1024;  // <unk>, <s>, </s>, 256 byte tokens, then the words "w0", "w1", ...
  int context = 131072;
  DataType type = DataType::kQ8_0;
  bool mixed = false;  // The head, and half of attn_v and ffn_down, are Q6_K, as in Q4_K_M.
  bool tied = false;   // No output.weight.
  bool biases = false;
  std::uint64_t seed = 1;

  // "SHAPE:TYPE", such as "8b:q4_k_m". SHAPE is tiny, 1b, 8b, 32b, or seven numbers in the order
  // of the fields above: "4,256,512,4,2,64,1024". TYPE is a DataType in lower case, or q4_k_m.
  static SyntheticModel parse(std::string_view text);
};

// A model in GGUF's form, with a vocabulary and a chat template. It is made on all cores, and is
// the same on any machine.
Checkpoint synthetic_checkpoint(const SyntheticModel& model);

// `checkpoint` must be in GGUF's form.
void write_gguf(const Checkpoint& checkpoint, const std::string& path);

}  // namespace idem
