#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <memory_resource>
#include <utility>

namespace idem::jinja {

// Templates come with downloads, so all that they can consume is bounded. Time is counted in steps
// and not read from a clock, so whether a prompt renders never depends on the machine's load.
struct Limits {
  std::size_t steps = 100'000'000;
  std::size_t memory = std::size_t{256} << 20;  // Bytes allocated in all.
  std::size_t output = std::size_t{16} << 20;   // Bytes in any one text, the prompt included.
  int depth = 1000;  // Of blocks, expressions, calls and values together.
};

// The memory, budget and clock of one rendering. Nothing is freed before the runtime itself, so
// values need no destructors, copy as plain bytes, and may form cycles.
class Runtime : public std::pmr::memory_resource {
 public:
  explicit Runtime(const std::tm& now = {}, const Limits& limits = {})
      : limits_(limits), now_(now) {}

  // T's destructor never runs, so it must own no memory but this runtime's.
  template <class T, class... Args>
  T* make(Args&&... args) {
    return new (allocate(sizeof(T), alignof(T))) T{std::forward<Args>(args)...};
  }

  void spend(std::size_t steps = 1) {
    steps_ += steps;
    if (steps_ > limits_.steps) refuse_steps();
  }
  // For one pass over this many bytes.
  void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / 16); }
  // For long division or exact printing of a float, whose time grows with the exponent.
  void spend_on_float() { spend(200); }
  void check_text_size(std::size_t bytes) const;

  // Held by every function that recurses. Costs a step.
  class Level {
   public:
    explicit Level(Runtime& runtime) : runtime_(runtime) {
      runtime.spend();
      if (runtime.depth_ == runtime.limits_.depth) runtime.refuse_depth();
      ++runtime.depth_;
    }
    Level(const Level&) = delete;
    ~Level() { --runtime_.depth_; }

   private:
    Runtime& runtime_;
  };

  const std::tm& read_clock() {
    clock_was_read_ = true;
    return now_;
  }
  bool clock_was_read() const { return clock_was_read_; }

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void*, std::size_t, std::size_t) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  [[noreturn]] void refuse_steps() const;
  [[noreturn]] void refuse_depth() const;

  Limits limits_;
  std::pmr::monotonic_buffer_resource memory_;
  std::size_t allocated_ = 0;
  std::size_t steps_ = 0;
  int depth_ = 0;
  std::tm now_;
  bool clock_was_read_ = false;
};

}  // namespace idem::jinja
