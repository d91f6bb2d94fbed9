// What loading accepts and refuses. The engine's tests and tests/accuracy cover the forward pass.
#include "models/model.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "backend/reference/reference.h"
#include "formats/synthetic.h"
#include "models/rope.h"
#include "models/setting_reader.h"

namespace idem {
namespace {

using testing::ElementsAre;

auto refuses(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

class CountingBackend : public ReferenceBackend {
 public:
  Buffer allocate(std::size_t bytes) override {
    ++allocations;
    return ReferenceBackend::allocate(bytes);
  }
  void linear(const LinearInput& input, std::span<const Projection> projections) override {
    linear_rows.push_back(input.x.count);
    ReferenceBackend::linear(input, projections);
  }

  int allocations = 0;
  std::vector<int> linear_rows;
};

Tensor floats_of(const std::vector<float>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return Tensor::holding(DataType::kF32, 1, std::ssize(values), {bytes.begin(), bytes.end()});
}

// A small GGUF model, to be edited.
struct Gguf {
  Checkpoint original = synthetic_checkpoint({2, 32, 64, 2, 1, 16, 300});
  Settings settings = original.settings();
  Checkpoint::Tensors tensors = original.tensors();

  Checkpoint checkpoint() const { return {settings, tensors}; }

  template <class T>
  Gguf& set(const std::string& key, const T& value) {
    settings.set(key, value);
    return *this;
  }
  Gguf& put(const std::string& name, const std::vector<float>& values) {
    tensors[name] = floats_of(values);
    return *this;
  }
  Gguf& drop(const std::string& name) {
    tensors.erase(name);
    return *this;
  }
};

// A one-layer Hugging Face model of zeros, with no output matrix, and `extra` in its config.json.
Checkpoint hugging_face(const std::string& extra) {
  const std::string stem = testing::TempDir() + "idem-model-" + std::to_string(getpid());
  const std::vector<NamedFile> files{{"config.json", stem + ".json"},
                                     {"model.safetensors", stem + ".safetensors"}};
  std::ofstream(files[0].path) << R"({"model_type": "llama", "hidden_size": 16,
      "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 16,
      "max_position_embeddings": 131072, )"
                               << extra << "}";

  std::string header;
  std::size_t size = 0;
  for (const std::string_view name :
       {"embed_tokens", "norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm",
        "layers.0.self_attn.q_proj", "layers.0.self_attn.k_proj", "layers.0.self_attn.v_proj",
        "layers.0.self_attn.o_proj", "layers.0.mlp.gate_proj", "layers.0.mlp.up_proj",
        "layers.0.mlp.down_proj"}) {
    const bool is_norm = name.ends_with("norm");
    const std::size_t end = size + sizeof(float) * (is_norm ? 16 : 256);
    header += fmt::format(
        R"({}"model.{}.weight": {{"dtype": "F32", "shape": [{}], "data_offsets": [{}, {}]}})",
        size == 0 ? "{" : ",", name, is_norm ? "16" : "16, 16", size, end);
    size = end;
  }
  header += "}";
  const std::uint64_t length = header.size();
  std::ofstream(files[1].path).write(reinterpret_cast<const char*>(&length), sizeof length)
      << header << std::string(size, '\0');

  Checkpoint checkpoint = Checkpoint::open(files);
  for (const NamedFile& file : files) std::remove(file.path.c_str());
  return checkpoint;
}

std::vector<float> frequencies(const Checkpoint& checkpoint) {
  SettingReader settings(checkpoint);
  return rope_frequencies(checkpoint, settings, 16);
}

// The expected values are LlamaRotaryEmbedding.inv_freq from transformers 5.
TEST(Rope, FrequenciesEqualTransformers) {
  EXPECT_THAT(frequencies(hugging_face(R"("rope_theta": 100000, "rope_scaling": null)")),
              ElementsAre(1, 0x1.e5a846p-3F, 0x1.ccab84p-5F, 0x1.b4f7e4p-7F, 0x1.9e7c70p-9F,
                          0x1.892918p-11F, 0x1.74eea6p-13F, 0x1.61bea4p-15F));

  const std::vector linear{0x1.555556p-2F, 0x1.afc19ep-4F,  0x1.111112p-5F,  0x1.5967b2p-7F,
                           0x1.b4e81ap-9F, 0x1.1452f6p-10F, 0x1.5d867ep-12F, 0x1.ba1e56p-14F};
  EXPECT_EQ(frequencies(hugging_face(R"("rope_scaling": {"type": "linear", "factor": 3})")),
            linear);
  Gguf gguf;
  gguf.set("llama.rope.freq_base", 1e4F);
  EXPECT_EQ(frequencies(Gguf(gguf).set("llama.rope.scaling.factor", 3.0F).checkpoint()), linear);
  EXPECT_EQ(frequencies(gguf.put("rope_freqs.weight", std::vector(8, 3.0F)).checkpoint()), linear);

  const std::vector llama3{1.0F,
                           0x1.8d2760p-3F,
                           0x1.341190p-5F,
                           0x1.ddee9ep-8F,
                           0x1.c26c40p-12F,
                           0x1.1f91f0p-17F,
                           0x1.be2188p-20F,
                           0x1.5a0f4ep-22F};
  const std::string scaling = R"("rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0,
      "high_freq_factor": 4.0, "original_max_position_embeddings": 8192})";
  EXPECT_EQ(frequencies(hugging_face(R"("rope_theta": 5e5, "rope_scaling": {)" + scaling)), llama3);
  EXPECT_EQ(frequencies(hugging_face(R"("rope_parameters": {"rope_theta": 5e5, )" + scaling)),
            llama3);
}

TEST(Model, RefusesAGgufThatItDoesNotUnderstandBeforeSpendingMemory) {
  const std::vector<std::pair<Gguf, std::string>> cases{
      {Gguf().set<std::string>("general.architecture", "mamba"), "\"mamba\"; supported: llama"},
      {Gguf().set<std::string>("llama.rope.scaling.type", "yarn"), "\"yarn\""},
      {Gguf().set("llama.rope.dimension_count", 8), "dimension_count is 8; only 16"},
      {Gguf().set("llama.rope.freq_base", -1.0F), "freq_base is -1"},
      {Gguf().set("llama.expert_count", 8), "expert_count is 8"},
      {Gguf().set("llama.attention.sliding_window", 64), "sliding_window is 64"},
      {Gguf().set("llama.attention.value_length", 8), "value_length is 8"},
      {Gguf().set("llama.logit_scale", 2.0F), "llama.logit_scale"},
      {Gguf().set("llama.\x1b[2J\xff", 1), R"("llama.\x1b[2J\xff")"},
      {Gguf().put("\x1b[2J\xff", {1}), R"("\x1b[2J\xff")"},
      {Gguf().set("llama.attention.head_count", 0), "head_count is 0"},
      {Gguf().set("llama.attention.head_count_kv", 3), "its 3 key-value heads"},
      {Gguf().set("llama.attention.key_length", 15), "head size is 15"},
      {Gguf().set("llama.attention.key_length", 512), "key_length is 512"},
      {Gguf().set("llama.block_count", 2'000'000'000), "blk.2.attn_norm.weight"},
      {Gguf().set("llama.block_count", 1), "blk.1."},
      {Gguf().set("llama.feed_forward_length", 2'000'000'000), "blk.0.ffn_gate.weight"},
      {Gguf().drop("blk.1.ffn_down.weight"), "blk.1.ffn_down.weight"},
      {Gguf().put("blk.1.attn_q.bias", {1}), "blk.1.attn_q.bias"},
      {Gguf().put("blk.0.attn_q_norm.weight", {1}), "blk.0.attn_q_norm.weight"},
      {Gguf().put("rope_freqs.weight", std::vector(8, 0.0F)), "frequency of inf"}};
  const auto backend = std::make_shared<CountingBackend>();
  for (const auto& each : cases) {
    EXPECT_THAT([&] { load_model(each.first.checkpoint(), backend); }, refuses(each.second));
  }
  EXPECT_EQ(backend->allocations, 0);
}

TEST(Model, AcceptsTheKeysThatConvertersWriteAndThatChangeNothing) {
  Gguf gguf;
  gguf.set("llama.attention.layer_norm_epsilon", 1e-5F)
      .set("llama.expert_count", 0)
      .set("llama.expert_used_count", 0)
      .set<std::string>("llama.tensor_data_layout", "Meta AI original pth")
      .set<std::string>("llama.rope.scaling.type", "none");
  EXPECT_NO_THROW(inspect_model(gguf.checkpoint()));
}

TEST(Model, RefusesAConfigThatItDoesNotUnderstand) {
  const std::string tied = R"("tie_word_embeddings": true, )";
  EXPECT_EQ(inspect_model(hugging_face(tied + R"("use_cache": true)")).kv.head_size, 16);
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("use_cache": true)", "output.weight"},
      {tied + R"("hidden_act": "gelu")", R"(hidden_act is "gelu"; only silu)"},
      {tied + R"("attention_bias": true)", "attn_q.bias"},
      {tied + R"("head_dim": 8)", "attn_q.weight"},
      {tied + R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
      {tied + R"("rope_scaling": {"type": "dynamic", "factor": 2})", "\"dynamic\""},
      {tied + R"("rope_scaling": {"factor": 2})", "rope_scaling.factor"},
      {tied + R"("rope_parameters": {"rope_type": "yarn"})", "\"yarn\""},
      {tied + R"("rope_parameters": {"mscale": 2})", "rope_parameters.mscale"},
      {tied + R"("quantization_config": {"quant_method": "gptq"})", "\"gptq\""}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { inspect_model(hugging_face(each.first)); }, refuses(each.second));
  }
}

TEST(Model, AStepAllocatesNothingAndSkipsRowsThatLeadNowhere) {
  const auto backend = std::make_shared<CountingBackend>();
  const auto model = load_model(Gguf().checkpoint(), backend);
  const Buffer page = backend->allocate(backend->page_bytes(model->info().kv, KvType::kInt16));
  model->reserve(5, 2);
  backend->allocations = 0;
  const Batch batch{{1, 2, 3, 4, 5}, {{.length = 5, .pages = {page.get()}}}, {1, 4}};
  EXPECT_EQ(backend->summarise(model->forward(batch, nullptr)).size(), 2);
  EXPECT_EQ(backend->allocations, 0);
  EXPECT_THAT(backend->linear_rows, ElementsAre(5, 5, 5, 5, 5, 2, 2, 2, 2));
}

}  // namespace
}  // namespace idem
