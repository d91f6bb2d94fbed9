#include <array>
#include <ctime>
#include <string>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/printing.h"

namespace idem::jinja {
namespace {

constexpr std::size_t kLongestRange = 100'000;  // As in Jinja's sandbox.
constexpr std::size_t kLongestMessage = 1000;

Value range(const Call& call) {
  const auto [first, second, step] = call.bind({{"start"}, {"stop", None{}}, {"step", 1}});
  const std::int64_t start = second.is<None>() ? 0 : first.integer();
  const std::int64_t stop = (second.is<None>() ? first : second).integer();
  if (step.integer() == 0) invalid("a range's step cannot be zero");
  const std::size_t size = count_steps(start, stop, step.integer());
  if (size > kLongestRange) invalid("a range of {} is over the limit of {}", size, kLongestRange);
  std::int64_t span = 0;
  if (__builtin_sub_overflow(stop, start, &span)) invalid("a range is wider than 64 bits");
  return List::range(call.runtime, start, step.integer(), size);
}

Dict* make_dict(const Call& call) {
  if (call.positional.size() > 1) invalid("'{}' takes one positional argument at most", call.name);
  Dict* dict = Dict::make(call.runtime);
  for (const Value& source : call.positional) {
    const Dict* other = source.as_dict();
    for (const Value item : other != nullptr ? other->items() : items_of(call.runtime, source)) {
      const List pair = items_of(call.runtime, item);
      if (pair.size() != 2) invalid("expected a key and a value, but got {} items", pair.size());
      dict->set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : call.keywords) dict->set(key, value);
  return dict;
}

Value raise_exception(const Call& call) {
  const auto [message] = call.bind({{"message"}});
  invalid("{}", excerpt(to_text(call.runtime, message).view(), kLongestMessage));
}

std::string expand_time(std::string_view directive, const std::tm& now) {
  // Python's datetime.now() has no zone, and adds a directive for microseconds.
  if (directive.ends_with('z') || directive.ends_with('Z')) return "";
  if (directive.ends_with('f')) return "000000";
  if (directive.ends_with('s')) invalid("strftime's %s depends on the machine's time zone");
  std::array<char, 64> buffer{};
  return {buffer.data(),
          std::strftime(buffer.data(), buffer.size(), std::string(directive).c_str(), &now)};
}

Value strftime_now(const Call& call) {
  const auto [format] = call.bind({{"format"}});
  const std::tm& now = call.runtime.read_clock();
  call.runtime.spend(8 * format.text().size());
  Text result;
  for (Text rest = format.text(); !rest.empty();) {
    const std::string_view bytes = rest.view();
    std::size_t size = rest.character_at(0).size();
    const std::size_t letter = bytes[0] == '%' ? bytes.find_first_not_of("-_^0", 1) : bytes.size();
    if (letter < bytes.size()) {
      size = letter + rest.character_at(letter).size();
      result.append_copy(call.runtime, expand_time(bytes.substr(0, size), now), rest.is_literal(0));
    } else {
      result.append(call.runtime, rest.part(0, size));
    }
    rest = rest.from(size);
  }
  return result;
}

}  // namespace

const Builtins& globals() {
  static const Builtins kGlobals{
      {"dict", [](const Call& call) -> Value { return make_dict(call); }},
      {"namespace", [](const Call& call) -> Value { return Namespace{make_dict(call)}; }},
      {"raise_exception", raise_exception},
      {"range", range},
      {"strftime_now", strftime_now},
  };
  return kGlobals;
}

}  // namespace idem::jinja
