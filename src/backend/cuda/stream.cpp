#include "backend/cuda/stream.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <list>
#include <set>
#include <utility>

#include "base/error.h"

namespace idem::cuda {
namespace {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? Error::Kind::kOutOfMemory : Error::Kind::kFailed,
       "the GPU failed while {}: {}", doing, cudaGetErrorString(status));
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  return cudaDeviceGetAttribute(&value, which, 0) == cudaSuccess ? value : 0;
}

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace

struct Stream::Device {
  // A sequence of launches seen lately. It becomes a graph when it is seen again.
  struct Sequence {
    std::vector<Launch> launches;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
  };
  static constexpr std::size_t kSequencesKept = 64;
  static constexpr std::size_t kShortestGraph = 16;

  Owned<cudaStream_t, cudaStreamDestroy> stream;
  Limits limits;
  std::list<Sequence> recent;
  std::set<Launch::Kernel> given_shared_memory;
  std::exception_ptr unreported;  // Met where nothing could be thrown.

  void start(std::vector<Launch>& launches) {
    bool first = true;
    for (Launch& launch : launches) {
      const auto* kernel = reinterpret_cast<const void*>(launch.kernel);
      const auto& [blocks, threads, shared_bytes] = launch.shape;
      if (shared_bytes > 0 && given_shared_memory.insert(launch.kernel).second) {
        check(
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
            "reserving shared memory");
      }
      cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
      overlap.val.programmaticStreamSerializationAllowed = 1;
      // The first waits in full, because what it reads early may be the work of the one before.
      const bool may_overlap = !std::exchange(first, false) && limits.capability >= 90;
      const cudaLaunchConfig_t config{.gridDim = dim3(blocks.x, blocks.y, blocks.z),
                                      .blockDim = dim3(threads),
                                      .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
                                      .stream = stream.get(),
                                      .attrs = &overlap,
                                      .numAttrs = may_overlap ? 1U : 0U};
      void* arguments = launch.arguments.data();
      check(cudaLaunchKernelExC(&config, kernel, &arguments), "starting a kernel");
    }
  }

  void capture(Sequence& sequence) {
    check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed), "recording a graph");
    cudaGraph_t recorded = nullptr;
    try {
      start(sequence.launches);
    } catch (const Error&) {
      cudaStreamEndCapture(stream.get(), &recorded);
      throw;
    }
    check(cudaStreamEndCapture(stream.get(), &recorded), "recording a graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, recorded, 0), "building a graph");
    sequence.graph.reset(graph);
  }

  void run(std::vector<Launch> launches) {
    if (launches.size() < kShortestGraph) return start(launches);
    const auto seen = std::find_if(recent.begin(), recent.end(),
                                   [&](const Sequence& s) { return s.launches == launches; });
    if (seen == recent.end()) {
      start(launches);
      recent.push_front({std::move(launches), nullptr});
      if (recent.size() > kSequencesKept) recent.pop_back();
      return;
    }
    recent.splice(recent.begin(), recent, seen);
    if (seen->graph == nullptr) capture(*seen);
    check(cudaGraphLaunch(seen->graph.get(), stream.get()), "starting a graph");
  }
};

bool gpu_present() {
  static const bool kPresent = [] {
    int driver = 0;
    int count = 0;
    cudaDriverGetVersion(&driver);
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (driver > 0 && status != cudaSuccess && status != cudaErrorNoDevice) {
      fmt::print(stderr,
                 "idem: not using the GPU: {} (the driver is for CUDA {}, this build for {})\n",
                 cudaGetErrorString(status), driver / 1000, CUDART_VERSION / 1000);
    }
    return attribute(cudaDevAttrComputeCapabilityMajor) >= 8;
  }();
  return kPresent;
}

Stream::Stream()
    : limits_{.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
              .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
              .capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                            attribute(cudaDevAttrComputeCapabilityMinor)},
      device_(std::make_unique<Device>()) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting");
  device_->stream.reset(stream);
  device_->limits = limits_;
}

// Released memory goes back to the system at a wait.
Stream::~Stream() {
  cudaStreamSynchronize(device_->stream.get());
}

std::size_t Stream::free_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measuring its memory");
  return free;
}

std::byte* Stream::allocate(std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocAsync(&memory, bytes, device_->stream.get());
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(Error::Kind::kOutOfMemory, "the GPU has {} bytes free, and {} more were needed",
         free_bytes(), bytes);
  }
  check(status, "allocating memory");
  return static_cast<std::byte*>(memory);
}

void Stream::release(std::byte* memory) noexcept {
  if (memory == nullptr) return;
  try {
    flush();
  } catch (const Error&) {
    device_->unreported = std::current_exception();
  }
  cudaFreeAsync(memory, device_->stream.get());
}

void Stream::upload(std::span<const std::byte> from, void* to) {
  copy(from.data(), to, from.size());  // Pageable memory has been read by the time this returns.
}

void Stream::copy(const void* from, void* to, std::size_t bytes) {
  flush();
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device_->stream.get()), "copying");
}

void Stream::download(const void* from, std::span<std::byte> to) {
  copy(from, to.data(), to.size());
  check(cudaStreamSynchronize(device_->stream.get()), "running a step");
  if (device_->unreported) std::rethrow_exception(std::exchange(device_->unreported, nullptr));
}

void Stream::flush() {
  device_->run(std::exchange(held_, {}));
}

}  // namespace idem::cuda
