// A blob gets its name only after its bytes are hashed and on disk. Until then it is in
// blobs/idem-partial/: on the same file system, and in a folder, which Ollama's pruning skips.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/sha256.h"
#include "store/digest.h"
#include "store/file.h"
#include "store/store.h"

namespace idem {

std::string blob_path(const Store& store, const Digest& digest);

// For blobs that are read whole, such as a config or a system text. Throws kInvalid if the bytes
// do not hash to the digest, which a receipt would otherwise vouch for.
std::string read_small_blob(const Store& store, const Digest& digest);

// `tick` is called between pieces, and may throw to cancel.
Digest hash_file(const File& file, const std::function<void()>& tick);

// The folder of unfinished blobs, made if need be, and where a resumable one is in it.
std::string partial_folder(const Store& store);
std::string partial_path(const Store& store, const Digest& digest);

// Removes unfinished blobs that nobody has touched for a week.
void remove_abandoned_partials(const Store& store);

// While the file is open, remove_blob() leaves the blob alone. Empty if there is no such blob.
std::optional<File> hold_blob(const Store& store, const Digest& digest);

// Does nothing if the blob is held, by any process.
void remove_blob(const Store& store, const Digest& digest);

// Stores bytes whose digest is not known beforehand.
Digest add_new_blob(const Store& store, const ByteSource& source);

class BlobWriter {
 public:
  // Bytes that are not committed are thrown away.
  BlobWriter(const Store& store, const Digest& digest);

  // Bytes that are not committed are kept, and this carries on from any that were. There is one
  // such writer of a digest at a time. `tick` is called while waiting, and may throw to cancel.
  BlobWriter(const Store& store, const Digest& digest, const std::function<void()>& tick);

  BlobWriter(const BlobWriter&) = delete;
  BlobWriter& operator=(const BlobWriter&) = delete;
  ~BlobWriter();

  std::uint64_t size() const { return size_; }
  bool matches() const { return hash_.hex() == digest_.hex(); }

  void append(std::string_view bytes);
  void clear();

  // Throws kInvalid, and drops the bytes, unless they match the digest.
  void commit();

 private:
  void count(std::string_view bytes);

  Digest digest_;
  std::string destination_;
  bool resumable_;
  File file_;
  Sha256 hash_;
  std::uint64_t size_ = 0;
};

}  // namespace idem
