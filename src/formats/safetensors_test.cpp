#include "formats/safetensors.h"

#include "formats/gguf.h"
#include "formats/test_files.h"

namespace idem {
namespace {

constexpr const char* kHeader = R"({"__metadata__":{"format":"pt"},
"model.layers.10.self_attn.q_proj.weight":{"dtype":"BF16","shape":[2,3],"data_offsets":[8,20]},
"model.norm.weight":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}  )";

// 1 and -2 as F32, then 1, 2, 3, 4, 5 and 6 as BF16.
constexpr std::string_view kData(
    "\0\0\x80\x3f\0\0\0\xc0"
    "\x80\x3f\0\x40\x40\x40\x80\x40\xa0\x40\xc0\x40",
    20);

std::string file_of(const std::string& header, std::string_view data = kData) {
  std::string bytes;
  append_encoded(bytes, header);
  return bytes += data;
}

std::string file_holding(std::string_view tensor) {
  return file_of(
      fmt::format(R"({{"{}":{{"dtype":"F32","shape":[5],"data_offsets":[0,20]}}}})", tensor));
}

class Safetensors : public FilesTest {
 protected:
  Safetensors() { write("config.json", R"({"model_type": "llama"})"); }

  std::string refusal_with(std::string_view from, std::string_view to) const {
    write("model.safetensors", file_of(replaced(kHeader, from, to)));
    return refusal();
  }
};

TEST_F(Safetensors, TensorsGoByGgufNames) {
  write("model.safetensors", file_of(kHeader));
  const Checkpoint checkpoint = Checkpoint::open(folder);
  EXPECT_EQ(checkpoint.format(), Checkpoint::Format::kSafetensors);
  EXPECT_THAT(checkpoint.tensor("output_norm.weight", 1, 2).decode(), ElementsAre(1, -2));
  EXPECT_THAT(checkpoint.tensor("blk.10.attn_q.weight", 2, 3).decode(),
              ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(checkpoint.architecture(), "llama");
  EXPECT_EQ(checkpoint.parameter_count(), 8);
  EXPECT_EQ(checkpoint.quantization(), "BF16");
  EXPECT_THAT(error_of([&] { checkpoint.tensor("blk.10.attn_q.weight", 3, 2); }),
              HasSubstr("is 2 x 3; expected 3 x 2"));
  EXPECT_THAT(error_of([&] { checkpoint.tensor("output.weight"); }),
              HasSubstr("no tensor \"output.weight\""));
}

TEST_F(Safetensors, OpensFromBlobsUnderTheirLogicalNames) {
  const Checkpoint checkpoint = Checkpoint::open(std::vector<NamedFile>{
      {"config.json", write("1", "\xef\xbb\xbf{\r\n\"model_type\": \"llama\"\r\n}\r\n")},
      {"generation_config.json", write("2", R"({"eos_token_id": [2, 7]})")},
      {"chat_template.jinja", write("3", "\xef\xbb\xbf{{ x }}")},
      {"model.safetensors", write("4", file_of(kHeader))}});
  EXPECT_EQ(checkpoint.architecture(), "llama");
  EXPECT_THAT(checkpoint.generation_settings().get<std::vector<int>>("eos_token_id"),
              ElementsAre(2, 7));
  EXPECT_EQ(checkpoint.document("chat_template.jinja"), "{{ x }}");
  EXPECT_EQ(checkpoint.document("tokenizer.json"), std::nullopt);
}

TEST_F(Safetensors, TheIndexChoosesTheShards) {
  write(kSafetensorsIndex, R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})");
  write("a.safetensors", file_holding("x"));
  write("consolidated.safetensors", file_holding("z"));
  write("README.md", "");
  EXPECT_THAT(refusal(), HasSubstr("\"b.safetensors\" is missing"));

  write("b.safetensors", file_holding("y"));
  std::vector<std::string> names;
  for (const NamedFile& file : checkpoint_files(folder)) names.push_back(file.name);
  EXPECT_THAT(names,
              ElementsAre("a.safetensors", "b.safetensors", "config.json", kSafetensorsIndex));
  EXPECT_THAT(Checkpoint::open(folder).tensors(),
              ElementsAre(testing::Key("x"), testing::Key("y")));
}

TEST_F(Safetensors, TheIndexCannotNameAFileElsewhere) {
  write("a.safetensors", file_holding("x"));
  std::filesystem::create_directory(path("inner"));
  write("inner/b.safetensors", file_holding("y"));
  write("inner/model.safetensors.index.json", R"({"weight_map": {"x": "../a.safetensors"}})");
  EXPECT_THAT(refusal("inner"), HasSubstr("\"../a.safetensors\" is missing"));
}

TEST_F(Safetensors, EveryCutIsRefused) {
  expect_every_cut_refused("model.safetensors", file_of(kHeader));
}

TEST_F(Safetensors, ChangedHeadersAreRefusedOrStayInsideTheFile) {
  const std::string bytes = file_of(kHeader);
  expect_mutants_safe("model.safetensors", bytes, static_cast<int>(bytes.size() - kData.size()));
}

TEST_F(Safetensors, NamesWhatIsWrongWithATensor) {
  EXPECT_THAT(refusal_with("BF16", "F8_E5M2"), HasSubstr("\"F8_E5M2\"; expected F32, F16 or BF16"));
  EXPECT_THAT(refusal_with("F32", "I32"), HasSubstr("\"I32\"; expected F32, F16 or BF16"));
  EXPECT_THAT(refusal_with("[2,3]", "[2,2]"), HasSubstr("spans 12 bytes; expected 8"));
  EXPECT_THAT(refusal_with("[2,3]", "[-2,-3]"), HasSubstr("has a dimension of"));
  EXPECT_THAT(refusal_with("[2,3]", "[65536,65536,3]"), HasSubstr("has a dimension of 65536"));
  EXPECT_THAT(refusal_with("[8,20]", "[4,16]"), HasSubstr("inside another"));
  EXPECT_THAT(refusal_with("[8,20]", "[8]"), HasSubstr("expected [begin, end]"));
  EXPECT_THAT(refusal_with("data_offsets", "offsets"), HasSubstr("from its header"));
}

TEST_F(Safetensors, NeedsItsFolder) {
  write("model.safetensors", file_of(kHeader));
  EXPECT_THAT(refusal("model.safetensors"), HasSubstr("without config.json; expected a folder"));
}

}  // namespace
}  // namespace idem
