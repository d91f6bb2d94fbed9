#include "store/blobs.h"

#include <unistd.h>

#include <ctime>

#include "base/error.h"

namespace idem {
namespace {

File locked_partial(const std::string& path, const std::function<void()>& tick) {
  for (;;) {
    File file = File::for_writing(path);
    // The last holder of the lock may have renamed the file since it was opened.
    if (file.try_lock() && file.is_at_its_path()) return file;
    tick();
    ::usleep(50'000);
  }
}

}  // namespace

std::string blob_path(const Store& store, const Digest& digest) {
  return store.folder() + "/blobs/sha256-" + digest.hex();
}

std::string read_small_blob(const Store& store, const Digest& digest) {
  const std::string what = "blob " + digest.text();
  std::string bytes = File::for_reading(blob_path(store, digest), what).read_all(64 << 20);
  if (Digest::of(bytes) != digest) invalid("{} is damaged; pull or create the model again", what);
  return bytes;
}

Digest hash_file(const File& file, const std::function<void()>& tick) {
  Sha256 hash;
  file.read([&](std::string_view bytes) {
    hash.update(bytes);
    tick();
  });
  return Digest::from_hex(hash.hex());
}

std::string partial_folder(const Store& store) {
  std::string folder = store.folder() + "/blobs/idem-partial";
  make_folders(folder);
  return folder;
}

std::string partial_path(const Store& store, const Digest& digest) {
  return partial_folder(store) + "/" + digest.hex();
}

void remove_abandoned_partials(const Store& store) {
  constexpr std::int64_t kWeekSeconds = 7 * 24 * 3600;
  const std::string folder = partial_folder(store) + "/";
  for (const std::string& name : folder_entries(folder)) {
    const auto status = file_status(folder + name);
    if (!status || status->modified_ns / 1'000'000'000 > std::time(nullptr) - kWeekSeconds)
      continue;
    try {
      File file = File::for_writing(folder + name);
      if (file.try_lock()) file.remove();
    } catch (const Error&) {
      continue;  // Another user's file is theirs to remove.
    }
  }
}

std::optional<File> hold_blob(const Store& store, const Digest& digest) {
  if (!store.has_blob(digest)) return std::nullopt;
  File file = File::for_reading(blob_path(store, digest), "blob " + digest.text());
  file.lock_shared();
  return file;
}

void remove_blob(const Store& store, const Digest& digest) {
  const std::string path = blob_path(store, digest);
  try {
    File file = File::for_reading(path, "blob " + digest.text());
    if (file.try_lock()) file.remove();
  } catch (const Error&) {
    // NFS gives no exclusive lock to a reader. A pull that then misses the blob says so.
    ::unlink(path.c_str());
  }
}

Digest add_new_blob(const Store& store, const ByteSource& source) {
  File file = File::temporary(partial_folder(store));
  try {
    Sha256 hash;
    source([&](std::string_view bytes) {
      file.append(bytes);
      hash.update(bytes);
    });
    Digest digest = Digest::from_hex(hash.hex());
    file.rename_durably(blob_path(store, digest));
    return digest;
  } catch (...) {
    file.remove();
    throw;
  }
}

BlobWriter::BlobWriter(const Store& store, const Digest& digest)
    : digest_(digest),
      destination_(blob_path(store, digest)),
      resumable_(false),
      file_(File::temporary(partial_folder(store))) {}

BlobWriter::BlobWriter(const Store& store, const Digest& digest, const std::function<void()>& tick)
    : digest_(digest),
      destination_(blob_path(store, digest)),
      resumable_(true),
      file_(locked_partial(partial_path(store, digest), tick)) {
  file_.read([&](std::string_view bytes) {
    count(bytes);
    tick();
  });
}

BlobWriter::~BlobWriter() {
  if (!resumable_ || size_ == 0) file_.remove();
}

void BlobWriter::count(std::string_view bytes) {
  hash_.update(bytes);
  size_ += bytes.size();
}

void BlobWriter::append(std::string_view bytes) {
  file_.append(bytes);
  count(bytes);
}

void BlobWriter::clear() {
  file_.clear();
  hash_ = Sha256();
  size_ = 0;
}

void BlobWriter::commit() {
  if (!matches()) {
    const std::string actual = hash_.hex();
    clear();
    invalid("digest mismatch, expected \"{}\", got \"sha256:{}\"", digest_.text(), actual);
  }
  file_.rename_durably(destination_);
}

}  // namespace idem
