#include "backend/cpu/cpu.h"

#include <algorithm>

#include "base/hardware.h"

namespace idem {

const cpu::Kernels* avx2_kernels() {
#ifdef __x86_64__
  // Every processor that has these two has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &cpu::avx2::kKernels;
#endif
  return nullptr;
}

CpuBackend::CpuBackend(const cpu::Kernels& kernels, int threads)
    : kernels_(kernels), pool_(threads == 0 ? default_threads() : threads) {}

Buffer CpuBackend::allocate(std::size_t bytes) {
  return bytes < cpu::kHugePage ? HostBackend::allocate(bytes) : cpu::map_huge(bytes);
}

void CpuBackend::for_each(int count, const std::function<void(int)>& work) {
  pool_.for_each(count, work);
}

std::byte* CpuBackend::scratch(std::size_t bytes) {
  if (bytes > scratch_bytes_) {
    const std::size_t grown = std::max(bytes, 2 * scratch_bytes_);
    scratch_ = allocate(grown);
    scratch_bytes_ = grown;
  }
  return scratch_.get();
}

}  // namespace idem
