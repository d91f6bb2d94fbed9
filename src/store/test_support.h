// A scratch store and tiny model files, for this layer's tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/error.h"
#include "store/file.h"
#include "store/store.h"

namespace idem {

inline std::string little_endian(std::uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

// One F32 vector of `size` elements, whose bytes follow no short pattern.
inline std::string vector_bytes(int size) {
  std::string bytes;
  for (int i = 0; i < size; ++i) bytes += little_endian(i, 4);
  return bytes;
}

inline std::string tiny_safetensors(const std::string& tensor, int size = 8) {
  const std::string header = fmt::format(
      R"({{"{}":{{"dtype":"F32","shape":[{}],"data_offsets":[0,{}]}}}})", tensor, size, 4 * size);
  return little_endian(header.size(), 8) + header + vector_bytes(size);
}

inline std::string tiny_gguf(const std::string& tensor, int size = 8, int part = 0, int parts = 1) {
  const auto text = [](const std::string& s) { return little_endian(s.size(), 8) + s; };
  const auto u32 = [](int value) { return little_endian(value, 4); };
  std::string file = "GGUF" + u32(3) + little_endian(1, 8) + little_endian(4, 8);
  file += text("general.architecture") + u32(8) + text("llama");
  file += text("llama.context_length") + u32(4) + u32(512);
  file += text("split.no") + u32(4) + u32(part);
  file += text("split.count") + u32(4) + u32(parts);
  file += text(tensor) + u32(1) + little_endian(size, 8) + u32(0) + little_endian(0, 8);
  file.resize((file.size() + 31) / 32 * 32);
  return file + vector_bytes(size);
}

inline constexpr const char* kTinyConfig = R"({"model_type":"llama","hidden_size":8})";

class ScratchStore : public testing::Test {
 protected:
  ~ScratchStore() override { std::filesystem::remove_all(folder); }

  // Paths are relative to the scratch folder, where the store is "models".
  std::string write(const std::string& name, std::string_view bytes) const {
    const std::filesystem::path path = folder + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  std::vector<std::string> partials() const {
    return folder_entries(folder + "/models/blobs/idem-partial");
  }

  StoredModel find(std::string_view name) const {
    return store.find(ModelName::parse(name)).value();
  }

  // The message of the Error that `work` must throw.
  template <class Work>
  std::string error_of(const Work& work, Error::Kind kind = Error::Kind::kInvalid) const {
    try {
      work();
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), kind) << error.what();
      EXPECT_THAT(error.what(), testing::Not(testing::HasSubstr(store.folder())));
      return error.what();
    }
    return "no error";
  }

  static std::string new_folder() {
    std::string path = testing::TempDir() + "idem-store-XXXXXX";
    if (!::mkdtemp(path.data())) fail(Error::Kind::kFailed, "cannot make {}", path);
    return path;
  }

  const std::string folder = new_folder();
  const Store store{folder + "/models"};
};

}  // namespace idem
