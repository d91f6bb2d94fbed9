// Hopper's matrix products, which four warps issue together and which run in the background. Each
// warp supplies 16 rows of A and holds those rows of C, laid out as in ptx.cuh. B is read from
// shared memory.
#pragma once

#include "backend/cuda/ptx.cuh"

#ifdef __CUDACC__

namespace idem::cuda {

// Other GPUs never run the kernel that uses these, but it is compiled for them too.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define IDEM_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define IDEM_HOPPER_ASM(...) __trap()
#endif

// Makes this thread's finished copies visible to products, once a barrier has followed.
IDEM_DEVICE void publish_copies() {
  IDEM_HOPPER_ASM("fence.proxy.async.shared::cta;" :: : "memory");
}

// A barrier for the whole block which, unlike __syncthreads(), warps may reach at different places.
IDEM_DEVICE void meet() {
  asm volatile("barrier.sync 1;" ::: "memory");
}

// Comes between writing registers and the products that use them.
IDEM_DEVICE void open_products() {
  IDEM_HOPPER_ASM("wgmma.fence.sync.aligned;" :: : "memory");
}

// Ends a group of products.
IDEM_DEVICE void close_products() {
  IDEM_HOPPER_ASM("wgmma.commit_group.sync.aligned;" :: : "memory");
}

// Waits until at most `kRunning` groups are unfinished.
template <int kRunning>
IDEM_DEVICE void wait_for_products() {
  IDEM_HOPPER_ASM("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
}

#define IDEM_TILE(n) "+r"(c[n][0]), "+r"(c[n][1]), "+r"(c[n][2]), "+r"(c[n][3])
#define IDEM_TILES(n) IDEM_TILE(n), IDEM_TILE(n + 1), IDEM_TILE(n + 2), IDEM_TILE(n + 3)

// Keeps the compiler from reading `c` before this point, which is after its products have ended.
IDEM_DEVICE void collect(int (&c)[16][4]) {
  asm volatile("" : IDEM_TILES(0), IDEM_TILES(4), IDEM_TILES(8), IDEM_TILES(12)::"memory");
}

// Starts c = a * B, or c += a * B, for signed bytes: 64 x 32 by 32 x 128. Each eight columns of B
// are two blocks of [column][16 rows], and the next eight are `stride` bytes on.
IDEM_DEVICE void start_product(int (&c)[16][4], const std::uint32_t (&a)[4], const void* b,
                               int stride, bool add) {
  [[maybe_unused]] const std::uint64_t descriptor =
      std::uint64_t(stride / 16) << 32 | (128 / 16) << 16 | shared_address(b) / 16 % (1 << 14);
  IDEM_HOPPER_ASM(
      "{ .reg .pred add; setp.ne.b32 add, %69, 0;"
      "wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {"
      "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
      "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"
      "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"
      "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
      "}, {%64,%65,%66,%67}, %68, add; }" : IDEM_TILES(0),
      IDEM_TILES(4), IDEM_TILES(8), IDEM_TILES(12) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
      "l"(descriptor), "r"(int{add}));
}

#undef IDEM_TILES
#undef IDEM_TILE
#undef IDEM_HOPPER_ASM

}  // namespace idem::cuda

#endif
