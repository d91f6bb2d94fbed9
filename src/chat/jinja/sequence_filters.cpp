// The filters of lists and dicts.
#include <algorithm>
#include <charconv>
#include <vector>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

constexpr List::Kind kGenerator = List::Kind::kGenerator;

// A filter's `attribute` argument: a path such as "function.name" or "0", or none for the item.
class Path {
 public:
  Path(Runtime& runtime, const Value& path) : runtime_(runtime) {
    if (!path.is<Text>()) {
      if (!path.is<None>()) keys_.push(runtime, path);
      return;
    }
    runtime.spend(path.text().size());
    for (const Value key : split(runtime, path.text(), ".", -1, Side::kLeft)) {
      const std::string_view name = key.text().view();
      std::size_t index = 0;
      const auto parsed = std::from_chars(name.begin(), name.end(), index);
      keys_.push(runtime, parsed.ec == std::errc() && parsed.ptr == name.end() ? index : key);
    }
  }

  Value of(Value item, const Value& fallback = None{}) const {
    runtime_.spend(1 + keys_.size());
    for (const Value key : keys_) {
      item = get_item(runtime_, item, key);
      if (item.is<Undefined>() && !fallback.is<None>()) item = fallback;
    }
    return item;
  }

  // What the item is compared by.
  Value key_of(const Value& item, const Value& case_sensitive) const {
    const Value key = of(item);
    if (!key.is<Text>() || case_sensitive.truthy()) return key;
    return change_case(runtime_, key.text(), Case::kLower);
  }

 private:
  Runtime& runtime_;
  List keys_;
};

List self_items(const Call& call) {
  return items_of(call.runtime, call.self);
}

// `map` and `select` take any false value, such as none, for an empty sequence.
List self_items_if_true(const Call& call) {
  return call.self.truthy() ? self_items(call) : List();
}

// The call of the filter or test that the argument at `position` names, with those after it.
Call inner_call(const Call& call, std::size_t position) {
  Call inner{call.runtime, call.positional[position].text().view()};
  inner.positional.assign(call.positional.begin() + position + 1, call.positional.end());
  inner.keywords = call.keywords;
  return inner;
}

Value length(const Call& call) {
  return length_of(call.runtime, call.only_self());
}

Value list(const Call& call) {
  const List items = items_of(call.runtime, call.only_self());
  if (items.kind() == List::Kind::kList) return items;
  List copy;
  copy.extend(call.runtime, items);
  return copy;
}

template <int index>
Value end_item(const Call& call) {
  const Value& self = call.only_self();
  return get_item(call.runtime, self.is<Text>() ? self : self_items(call), index);
}

Value reverse(const Call& call) {
  if (call.only_self().is<Text>()) return get_slice(call.runtime, call.self, None{}, None{}, -1);
  const List items = self_items(call);
  List result(kGenerator);
  for (std::size_t i = items.size(); i-- > 0;) result.push(call.runtime, items[i]);
  return result;
}

Value items(const Call& call) {
  List result(kGenerator);
  if (!call.only_self().is<Undefined>()) result.extend(call.runtime, call.self.dict().items());
  return result;
}

Value join_filter(const Call& call) {
  const auto [separator, attribute] = call.bind({{"d", ""}, {"attribute", None{}}});
  const Path path(call.runtime, attribute);
  List texts;
  for (const Value item : self_items(call)) {
    texts.push(call.runtime, to_text(call.runtime, path.of(item)));
  }
  return join(call.runtime, texts, to_text(call.runtime, separator));
}

Value sum(const Call& call) {
  auto [attribute, total] = call.bind({{"attribute", None{}}, {"start", 0}});
  const Path path(call.runtime, attribute);
  for (const Value item : self_items(call)) {
    total = apply(call.runtime, Operator::kAdd, total, path.of(item));
  }
  return total;
}

Value map(const Call& call) {
  List result(kGenerator);
  if (call.positional.empty()) {
    const auto [attribute, fallback] = call.bind({{"attribute"}, {"default", None{}}});
    const Path path(call.runtime, attribute);
    for (const Value item : self_items_if_true(call)) {
      result.push(call.runtime, path.of(item, fallback));
    }
    return result;
  }
  Call filter = inner_call(call, 0);
  for (const Value item : self_items_if_true(call)) {
    call.runtime.spend(call.positional.size());
    filter.self = item;
    result.push(call.runtime, apply_filter(filter));
  }
  return result;
}

template <bool keep, bool by_attribute>
Value select_filter(const Call& call) {
  const std::size_t test_at = by_attribute ? 1 : 0;
  if (call.positional.size() < test_at) invalid("'{}' needs an attribute", call.name);
  const Path path(call.runtime, by_attribute ? call.positional[0] : None{});
  const bool has_test = call.positional.size() > test_at;
  Call test = has_test ? inner_call(call, test_at) : Call{call.runtime};
  List result(kGenerator);
  for (const Value item : self_items_if_true(call)) {
    test.self = path.of(item);
    if ((has_test ? apply_test(test) : test.self.truthy()) == keep) result.push(call.runtime, item);
  }
  return result;
}

List sorted(Runtime& runtime, const List& items, const Path& path, const Value& case_sensitive,
            const Value& reversed) {
  std::pmr::vector<Dict::Entry> keyed(&runtime);
  keyed.reserve(items.size());
  for (const Value item : items) keyed.push_back({path.key_of(item, case_sensitive), item});
  std::ranges::stable_sort(keyed, [&](const Dict::Entry& a, const Dict::Entry& b) {
    if (equal(runtime, a.key, b.key)) return false;  // Even of a type that has no order.
    return reversed.truthy() ? less(runtime, b.key, a.key) : less(runtime, a.key, b.key);
  });
  List result;
  for (const Dict::Entry& entry : keyed) result.push(runtime, entry.value);
  return result;
}

Value sort(const Call& call) {
  const auto [reversed, case_sensitive, attribute] =
      call.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  Runtime& runtime = call.runtime;
  const List paths = attribute.is<Text>() ? split(runtime, attribute.text(), ",", -1, Side::kLeft)
                                          : List::tuple(runtime, {attribute});
  // Stable sorts from the last attribute to the first order by all of them.
  List result = self_items(call);
  for (std::size_t i = paths.size(); i-- > 0;) {
    result = sorted(runtime, result, Path(runtime, paths[i]), case_sensitive, reversed);
  }
  return result;
}

Value dictsort(const Call& call) {
  const auto [case_sensitive, by, reversed] =
      call.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  const std::string_view part = by.text().view();
  if (part != "key" && part != "value") {
    invalid("expected 'key' or 'value', but got '{}'", excerpt(part));
  }
  const Path path(call.runtime, part == "key" ? 0 : 1);
  return sorted(call.runtime, call.self.dict().items(), path, case_sensitive, reversed);
}

template <Operator better>
Value extreme(const Call& call) {
  const auto [case_sensitive, attribute] =
      call.bind({{"case_sensitive", false}, {"attribute", None{}}});
  const Path path(call.runtime, attribute);
  std::optional<Dict::Entry> best;
  for (const Value item : self_items(call)) {
    const Value key = path.key_of(item, case_sensitive);
    if (!best || apply(call.runtime, better, key, best->key).truthy()) best = {key, item};
  }
  return best ? best->value : Undefined{};
}

Value unique(const Call& call) {
  const auto [case_sensitive, attribute] =
      call.bind({{"case_sensitive", false}, {"attribute", None{}}});
  const Path path(call.runtime, attribute);
  Dict seen(call.runtime);
  List result(kGenerator);
  for (const Value item : self_items(call)) {
    seen.set(path.key_of(item, case_sensitive), None{});
    if (seen.size() > result.size()) result.push(call.runtime, item);
  }
  return result;
}

}  // namespace

const Builtins& sequence_filters() {
  static const Builtins kFilters{
      {"count", length},
      {"dictsort", dictsort},
      {"first", end_item<0>},
      {"items", items},
      {"join", join_filter},
      {"last", end_item<-1>},
      {"length", length},
      {"list", list},
      {"map", map},
      {"max", extreme<Operator::kGreater>},
      {"min", extreme<Operator::kLess>},
      {"reject", select_filter<false, false>},
      {"rejectattr", select_filter<false, true>},
      {"reverse", reverse},
      {"select", select_filter<true, false>},
      {"selectattr", select_filter<true, true>},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
  return kFilters;
}

}  // namespace idem::jinja
