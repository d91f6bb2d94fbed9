#include "models/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backend/arithmetic/hash.h"

namespace idem {

std::string first_difference(const Trace& a, const Trace& b) {
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
  if (in_a != a.end()) return in_a->name;
  return in_b != b.end() ? in_b->name : "";
}

Tracer::Tracer(Backend& backend, std::vector<Span> spans)
    : backend_(backend), spans_(std::move(spans)) {}

void Tracer::mark(int layer, std::string_view name, Rows rows) {
  for (const Span& span : spans_) {
    if (span.trace->size() == next_point_) {
      span.trace->push_back(
          {layer == kNoLayer ? std::string(name) : fmt::format("layer.{}.{}", layer, name)});
    }
    std::uint64_t& hash = (*span.trace)[next_point_].hash;
    const std::vector<float> values = download(backend_, rows.slice(span.first_row, span.count));
    const float* value = values.data();
    for (int row = 0; row < span.count; ++row) {
      for (int column = 0; column < rows.width; ++column) {
        hash += hash_term(span.position + row, column, *value++);
      }
    }
  }
  ++next_point_;
}

}  // namespace idem
