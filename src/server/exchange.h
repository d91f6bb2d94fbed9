// One HTTP request and its reply, whether they travel over a socket or stay in the process.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

#include "base/error.h"

namespace idem {

// The client has left, or the server is stopping. Unwinding from this cancels the work.
class Disconnected : public std::exception {
 public:
  const char* what() const noexcept override { return "request canceled"; }
};

// Used by one thread. A handler calls reply() once, or stream() any number of times. Whatever
// reads or writes may throw Disconnected.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  virtual std::string_view path() const = 0;                         // Without the query.
  virtual std::string_view header(std::string_view name) const = 0;  // Empty if absent.
  virtual bool from_loopback() const = 0;

  // Throws kInvalid as soon as the body is known to be longer than `limit` bytes.
  virtual void read_body(std::uint64_t limit,
                         const std::function<void(std::string_view)>& sink) = 0;

  virtual void set_header(std::string_view name, std::string_view value) = 0;
  virtual void reply(int status, std::string_view type, std::string_view body) = 0;
  // Sends `piece` at once. The first call also sends the headers, with status 200.
  virtual void stream(std::string_view type, std::string_view piece) = 0;
  virtual bool streaming() const = 0;

  // Throws Disconnected if nobody waits for the reply any more. Does not block.
  virtual void check_connected() = 0;

 protected:
  static void check_body_size(std::uint64_t size, std::uint64_t limit) {
    if (size > limit) invalid("the body has {} bytes or more; the limit is {}", size, limit);
  }
};

}  // namespace idem
