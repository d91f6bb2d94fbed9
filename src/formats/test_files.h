// For the tests of this folder.
#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/random.h"
#include "formats/checkpoint.h"

namespace idem {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// The message of the Error that `action` throws, or empty if it throws none.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline std::string read_file(const std::string& path) {
  return std::string(MappedFile(path, "a test file").text());
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

// Gives each test an empty folder.
class FilesTest : public testing::Test {
 protected:
  FilesTest() { std::filesystem::create_directories(folder); }
  ~FilesTest() override { std::filesystem::remove_all(folder); }

  std::string path(std::string_view name) const { return fmt::format("{}/{}", folder, name); }

  std::string write(std::string_view name, std::string_view bytes) const {
    // Truncating in place would make some file systems flush, thousands of times.
    std::filesystem::remove(path(name));
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  // Why the folder's model, or the named file, does not open.
  std::string refusal(std::string_view name = "") const {
    std::string message = error_of([&] { Checkpoint::open(path(name)); });
    EXPECT_THAT(message, testing::Not(HasSubstr(folder)));
    return message;
  }

  void expect_every_cut_refused(std::string_view name, std::string_view bytes) const {
    write(name, bytes);
    ASSERT_EQ(refusal(), "");
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      write(name, bytes.substr(0, size));
      ASSERT_THAT(refusal(), AllOf(HasSubstr(name), HasSubstr(size > 8 ? "cut short" : "")))
          << size;
    }
  }

  // A changed header is either refused, or describes only bytes that the file has.
  void expect_mutants_safe(std::string_view name, const std::string& bytes, int header) const {
    Random random(1);
    int opened = 0;
    constexpr int kMutants = 3000;
    for (int i = 0; i < kMutants; ++i) {
      std::string mutant = bytes;
      for (int changes = random.between(1, 2); changes > 0; --changes) {
        char& byte = mutant[random.between(0, header - 1)];
        byte = static_cast<char>(i % 2 == 0 ? random.next() : byte ^ (1 << random.between(0, 7)));
      }
      write(name, mutant);
      error_of([&] {
        const Checkpoint checkpoint = Checkpoint::open(folder);
        ++opened;
        for (const auto& entry : checkpoint.tensors()) {
          const Tensor& tensor = entry.second;
          ASSERT_LE(tensor.bytes().size(), mutant.size());
          const std::string_view data(reinterpret_cast<const char*>(tensor.data),
                                      tensor.bytes().size());
          ASSERT_NE(mutant.find(data), std::string::npos) << i;
        }
        const Settings& settings = checkpoint.settings();
        for (const auto& entry : settings.values()) {
          error_of([&] { settings.get<std::vector<float>>(entry.first); });
          error_of([&] { settings.get<std::vector<std::string_view>>(entry.first); });
        }
      });
    }
    EXPECT_GT(opened, 0);
    EXPECT_LT(opened, kMutants);
  }

  const std::string folder = fmt::format("{}idem-formats-{}", testing::TempDir(), ::getpid());
};

}  // namespace idem
