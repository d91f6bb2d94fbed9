// The few file operations that the store needs. Errors give a description, never a path.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

namespace idem {

struct FileStatus {
  bool is_folder = false;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;
};

// Follows links. Empty if nothing is there.
std::optional<FileStatus> file_status(const std::string& path);

// Sorted, and without hidden entries. Empty if `path` is missing or is not a folder.
std::vector<std::string> folder_entries(const std::string& path);

void make_folders(const std::string& path);

std::uint64_t free_disk_bytes(const std::string& folder);

class File {
 public:
  // `what` is what errors call the file.
  static File for_reading(const std::string& path, std::string what);
  // Creates the file, or opens it to add to its end.
  static File for_writing(const std::string& path);
  // Creates a file of a new name in `folder`.
  static File temporary(const std::string& folder);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  // To the end. A file is read once, and before anything is appended.
  void read(const ByteSink& sink) const;
  // Throws kInvalid if there are more than `limit` bytes.
  std::string read_all(std::size_t limit) const;

  void append(std::string_view bytes);
  void clear();

  // An exclusive lock, against other threads too. It ends when this closes or the process dies.
  bool try_lock();
  void lock();
  // Any number may hold this one at once, while nobody holds the other.
  void lock_shared();
  // False once anyone has renamed or removed the file.
  bool is_at_its_path() const;

  // When this returns, the content and the new name have both reached the disk.
  void rename_durably(const std::string& path);
  void remove() noexcept;

 private:
  File(int descriptor, std::string path, std::string what);
  void wait_for_lock(int kind);

  int descriptor_;
  std::string path_;
  std::string what_;
};

}  // namespace idem
