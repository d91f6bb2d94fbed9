#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "formats/safetensors.h"

namespace idem {
namespace {

namespace fs = std::filesystem;

// The names of all the parts, if `name` is "STEM-00002-of-00005.gguf", or else `name` alone.
std::vector<std::string> gguf_parts(const std::string& name) {
  constexpr std::string_view kPattern = "-#####-of-#####.gguf";
  const auto fits = [](char pattern, char c) {
    return pattern == '#' ? c >= '0' && c <= '9' : c == pattern;
  };
  if (name.size() < kPattern.size()) return {name};
  const std::size_t stem = name.size() - kPattern.size();
  if (!std::ranges::equal(kPattern, name.substr(stem), fits)) return {name};

  const int count = std::stoi(name.substr(stem + kPattern.find("of-") + 3));
  if (count == 0) return {name};
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", name.substr(0, stem), part, count));
  }
  return parts;
}

std::vector<NamedFile> gguf_files(const fs::path& path) {
  std::vector<NamedFile> files;
  for (const std::string& name : gguf_parts(path.filename())) {
    files.push_back({name, path.parent_path() / name});
  }
  return files;
}

std::vector<NamedFile> list_folder(const fs::path& folder) {
  std::vector<NamedFile> files;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      // macOS leaves a "._NAME" beside each file that it copies to another file system.
      if (!name.starts_with('.')) files.push_back({name, entry.path()});
    }
  } catch (const fs::filesystem_error& error) {
    fail(Error::Kind::kFailed, "cannot list the model's folder: {}", error.code().message());
  }
  std::ranges::sort(files, {}, &NamedFile::name);
  return files;
}

std::vector<NamedFile> folder_files(const fs::path& folder) {
  const std::vector<NamedFile> all = list_folder(folder);
  if (std::ranges::any_of(all, is_safetensors)) {
    std::vector<NamedFile> files = safetensors_shards(all);
    std::ranges::copy_if(all, std::back_inserter(files), is_checkpoint_document, &NamedFile::name);
    return files;
  }

  std::vector<NamedFile> model;
  for (const NamedFile& file : all) {
    if (!file.name.ends_with(".gguf")) continue;
    if (model.empty()) model = gguf_files(file.path);
    if (std::ranges::find(model, file.name, &NamedFile::name) == model.end()) {
      invalid("the folder holds both {} and {}; expected one model, so name its file",
              model.front().name, file.name);
    }
  }
  if (!model.empty()) return model;

  const auto pickle = std::ranges::find_if(all, [](const NamedFile& file) {
    return file.name.starts_with("pytorch_model") || file.name.ends_with(".pth");
  });
  invalid("the folder holds {}; expected .safetensors or .gguf files",
          pickle == all.end() ? "no weights" : "PyTorch weights, " + pickle->name);
}

}  // namespace

std::vector<NamedFile> checkpoint_files(const std::string& path) {
  std::error_code ignored;  // Opening the file reports it.
  return fs::is_directory(path, ignored) ? folder_files(path) : gguf_files(path);
}

bool is_checkpoint_document(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"config.json", "generation_config.json", kSafetensorsIndex, "tokenizer.json",
       "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
       "chat_template.json"});
  return std::ranges::find(kNames, name) != kNames.end();
}

}  // namespace idem
