// Memory in huge pages, which stream faster and take a fraction of the time to fault in.
#pragma once

#include <cstddef>
#include <memory>

#include "backend/backend.h"

namespace idem::cpu {

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Only the pages that are touched become resident. Throws Error::Kind::kOutOfMemory.
Buffer map_huge(std::size_t bytes);

// Places buffers end to end, so that small ones share huge pages. Memory goes back a slab at a
// time, which suits buffers that are dropped together.
class Arena {
 public:
  Buffer allocate(std::size_t bytes);

 private:
  std::weak_ptr<std::byte> slab_;
  std::size_t used_ = 0;
};

}  // namespace idem::cpu
