#pragma once

#include <algorithm>
#include <cstddef>

#include "backend/backend.h"

namespace idem {

// Device memory for one intermediate result. It only grows, so steps of a size seen before
// allocate nothing.
class Scratch {
 public:
  Scratch(Backend& backend, int width) : backend_(backend), width_(width) {}

  // What it held is lost if it has to grow.
  Rows rows(int count) {
    if (count > capacity_) {
      const int capacity = std::max(count, capacity_ + capacity_ / 2);
      buffer_ = backend_.allocate(sizeof(float) * width_ * capacity);
      capacity_ = capacity;
    }
    return Rows::in(buffer_, count, width_);
  }

 private:
  Backend& backend_;
  int width_;
  int capacity_ = 0;
  Buffer buffer_;
};

}  // namespace idem
