// A stream on the host. Every buffer starts full of NaN and ends at a page that cannot be touched.
#include "backend/cuda/stream.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <new>
#include <utility>

#include "backend/cuda/emulator/threads.h"
#include "base/portable.h"

namespace idem::cuda {

struct Stream::Device {
  std::map<std::byte*, std::span<std::byte>> mappings;
};

bool gpu_present() {
  return true;
}

// With one multiprocessor, small shapes reach the kernels that a GPU keeps for large ones.
Stream::Stream()
    : limits_{.multiprocessors = 1,
              .shared_bytes = 227 << 10,
              .capability = std::getenv("IDEM_EMULATE_HOPPER") != nullptr ? 90 : 80},
      device_(std::make_unique<Device>()) {}

Stream::~Stream() = default;

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): a GPU's stream needs its device.
std::size_t Stream::free_bytes() const {
  return std::size_t{1} << 30;
}

std::byte* Stream::allocate(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t usable = round_up(bytes, page);
  void* start =
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::memset(start, 0xff, usable);
  std::byte* guard = static_cast<std::byte*>(start) + usable;
  mprotect(guard, page, PROT_NONE);
  std::byte* memory = guard - bytes;
  device_->mappings[memory] = {static_cast<std::byte*>(start), usable + page};
  return memory;
}

void Stream::release(std::byte* memory) noexcept {
  if (memory == nullptr) return;
  flush();
  const std::span<std::byte> mapping = device_->mappings.extract(memory).mapped();
  munmap(mapping.data(), mapping.size());
}

void Stream::upload(std::span<const std::byte> from, void* to) {
  copy(from.data(), to, from.size());
}

void Stream::copy(const void* from, void* to, std::size_t bytes) {
  flush();
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void Stream::download(const void* from, std::span<std::byte> to) {
  copy(from, to.data(), to.size());
}

// NOLINTNEXTLINE(misc-no-recursion): nothing is held when a launch's memory is released.
void Stream::flush() {
  for (const Launch& launch : std::exchange(held_, {})) {
    Scratch shared(*this);
    const auto bytes = static_cast<std::size_t>(launch.shape.shared_bytes);
    emulate(launch, {shared.reserve<std::byte>(bytes), bytes});
  }
}

}  // namespace idem::cuda
