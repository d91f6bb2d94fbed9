#include "formats/synthetic.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <fstream>
#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/random.h"
#include "base/thread_pool.h"
#include "formats/quantise.h"
#include "formats/writers.h"

namespace idem {
namespace {

constexpr auto kShapes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"tiny", "4,256,512,4,2,64,1024"},
    {"1b", "16,2048,8192,32,8,64,128256"},
    {"8b", "32,4096,14336,32,8,128,128256"},
    {"32b", "64,5120,25600,64,8,128,151936"},
});

constexpr int kFirstWord = 3 + 256;

struct Plan {
  std::string name;
  DataType type = DataType::kF32;
  int rows = 1;
  int columns = 0;
};

bool parse_shape(std::string_view text, SyntheticModel& model) {
  for (const auto& [name, numbers] : kShapes) {
    if (text == name) text = numbers;
  }
  const char* at = text.data();
  const char* const end = at + text.size();
  for (int* field : {&model.layers, &model.width, &model.feed_forward, &model.heads,
                     &model.kv_heads, &model.head_size, &model.vocabulary}) {
    if (field != &model.layers) {
      if (at == end || *at != ',') return false;
      ++at;
    }
    const auto [next, error] = std::from_chars(at, end, *field);
    if (error != std::errc() || *field < 1) return false;
    at = next;
  }
  return at == end;
}

bool parse_type(std::string_view text, SyntheticModel& model) {
  model.mixed = text == "q4_k_m";
  const std::string_view name = model.mixed ? "q4_k" : text;
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const DataType type : kDataTypes) {
    model.type = type;
    if (std::ranges::equal(name, name_of(type), {}, lower, lower)) return true;
  }
  return false;
}

std::vector<Plan> plan_tensors(const SyntheticModel& model) {
  std::vector<Plan> plans;
  const auto matrix = [&](const std::string& name, int rows, int columns, bool rich = false) {
    DataType type = rich && model.mixed ? DataType::kQ6_K : model.type;
    // llama.cpp takes no global scale for the table.
    if (type == DataType::kNVFP4 && name == "token_embd") type = DataType::kQ8_0;
    if (columns % block_weights(type) != 0) {
      invalid("{} would have rows of {} weights; expected a multiple of {} for {}", name, columns,
              block_weights(type), name_of(type));
    }
    plans.push_back({name + ".weight", type, rows, columns});
    if (model.biases && name.starts_with("blk.")) {
      plans.push_back({.name = name + ".bias", .columns = rows});
    }
  };
  const auto norm = [&](const std::string& name) {
    plans.push_back({.name = name + "_norm.weight", .columns = model.width});
  };

  // The largest come first, so that no thread is left to make one alone at the end.
  matrix("token_embd", model.vocabulary, model.width, model.tied);
  if (!model.tied) matrix("output", model.vocabulary, model.width, true);
  norm("output");
  for (int layer = 0; layer < model.layers; ++layer) {
    const std::string block = fmt::format("blk.{}.", layer);
    const bool rich = gets_more_bits(layer, model.layers);
    norm(block + "attn");
    matrix(block + "attn_q", model.heads * model.head_size, model.width);
    matrix(block + "attn_k", model.kv_heads * model.head_size, model.width);
    matrix(block + "attn_v", model.kv_heads * model.head_size, model.width, rich);
    matrix(block + "attn_output", model.width, model.heads * model.head_size);
    norm(block + "ffn");
    matrix(block + "ffn_gate", model.feed_forward, model.width);
    matrix(block + "ffn_up", model.feed_forward, model.width);
    matrix(block + "ffn_down", model.width, model.feed_forward, rich);
  }
  return plans;
}

// Matrices keep the size of what they multiply, so that no layer's work is lost in rounding.
Tensor make_tensor(const Plan& plan, std::uint64_t seed) {
  if (!plan.name.ends_with("_norm.weight")) {
    const float spread = 1 / std::sqrt(static_cast<float>(plan.columns));
    return random_tensor(plan.type, plan.rows, plan.columns, spread, seed);
  }
  Random random(seed);
  std::vector<float> weights(plan.columns);
  for (float& weight : weights) weight = 1 + random.normal() / 4;
  const auto bytes = std::as_bytes(std::span(weights));
  return Tensor::holding(DataType::kF32, 1, plan.columns, {bytes.begin(), bytes.end()});
}

void set_vocabulary(Settings& settings, int size) {
  if (size < kFirstWord) invalid("a vocabulary of {}; expected at least {}", size, kFirstWord);
  enum TokenType : std::uint8_t { kNormal = 1, kUnknown = 2, kControl = 3, kByte = 6 };
  std::vector<std::string> tokens{"<unk>", "<s>", "</s>"};
  std::vector<int> types{kUnknown, kControl, kControl};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(tokens.size(), kByte);
  for (int word = 0; word < size - kFirstWord; ++word) tokens.push_back(fmt::format("▁w{}", word));
  types.resize(tokens.size(), kNormal);

  settings.set<std::string>("tokenizer.ggml.model", "llama");
  settings.set("tokenizer.ggml.tokens", tokens);
  settings.set("tokenizer.ggml.token_type", types);
  settings.set("tokenizer.ggml.scores", std::vector<float>(size));
  settings.set("tokenizer.ggml.unknown_token_id", 0U);
  settings.set("tokenizer.ggml.bos_token_id", 1U);
  settings.set("tokenizer.ggml.eos_token_id", 2U);
  settings.set<std::string>("tokenizer.chat_template",
                            "{% for message in messages %}{{ message.role }}: {{ message.content }}"
                            "{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}assistant:"
                            "{% endif %}");
}

Settings make_settings(const SyntheticModel& model) {
  Settings settings;
  settings.set<std::string>("general.architecture", "llama");
  if (model.mixed && model.type == DataType::kQ4_K) settings.set("general.file_type", 15U);
  const auto set = [&](const std::string& key, int value) {
    settings.set<std::uint32_t>("llama." + key, value);
  };
  set("block_count", model.layers);
  set("embedding_length", model.width);
  set("feed_forward_length", model.feed_forward);
  set("attention.head_count", model.heads);
  set("attention.head_count_kv", model.kv_heads);
  set("attention.key_length", model.head_size);
  set("attention.value_length", model.head_size);
  set("rope.dimension_count", model.head_size);
  set("vocab_size", model.vocabulary);
  set("context_length", model.context);
  settings.set("llama.rope.freq_base", 500000.0F);
  settings.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  set_vocabulary(settings, model.vocabulary);
  return settings;
}

}  // namespace

SyntheticModel SyntheticModel::parse(std::string_view text) {
  SyntheticModel model;
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos || !parse_shape(text.substr(0, colon), model) ||
      !parse_type(text.substr(colon + 1), model)) {
    invalid(
        "no synthetic model is called \"{}\"; expected SHAPE:TYPE such as 1b:q4_k_m, where SHAPE "
        "is tiny, 1b, 8b, 32b or LAYERS,WIDTH,FEED_FORWARD,HEADS,KV_HEADS,HEAD_SIZE,VOCABULARY",
        text);
  }
  return model;
}

Checkpoint synthetic_checkpoint(const SyntheticModel& model) {
  Settings settings = make_settings(model);
  const std::vector<Plan> plans = plan_tensors(model);
  std::vector<Tensor> made(plans.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < plans.size(); i = next++) {
      made[i] = make_tensor(plans[i], mix64(model.seed) + i);
    }
  };
  std::vector<std::future<void>> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();

  Checkpoint::Tensors tensors;
  for (std::size_t i = 0; i < plans.size(); ++i) tensors.emplace(plans[i].name, made[i]);
  return {std::move(settings), std::move(tensors)};
}

void write_gguf(const Checkpoint& checkpoint, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  ThreadPool pool(1);
  stream_gguf(checkpoint.settings(), checkpoint.tensors(), pool,
              [&](std::string_view bytes) { file << bytes; });
  file.close();
  if (!file) {
    fail(Error::Kind::kFailed, "cannot write {}: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace idem
