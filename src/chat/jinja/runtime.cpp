#include "chat/jinja/runtime.h"

#include "base/error.h"

namespace idem::jinja {

void Runtime::check_text_size(std::size_t bytes) const {
  if (bytes > limits_.output)
    invalid("a text is longer than the limit of {} bytes", limits_.output);
}

void* Runtime::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > limits_.memory - allocated_) {
    invalid("it needs more memory than the limit of {} bytes", limits_.memory);
  }
  allocated_ += bytes;
  return memory_.allocate(bytes, alignment);
}

void Runtime::refuse_steps() const {
  invalid("it takes more steps than the limit of {}", limits_.steps);
}

void Runtime::refuse_depth() const {
  invalid("it nests deeper than the limit of {} levels", limits_.depth);
}

}  // namespace idem::jinja
