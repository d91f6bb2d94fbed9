#include "backend/backend.h"

namespace idem {

Buffer upload(Backend& backend, std::span<const float> values) {
  Buffer buffer = backend.allocate(values.size_bytes());
  backend.write(values, reinterpret_cast<float*>(buffer.get()));
  return buffer;
}

std::vector<float> download(Backend& backend, Rows rows) {
  std::vector<float> values(rows.size());
  backend.read(rows.data, values);
  return values;
}

std::vector<int> positions_of(const Batch& batch) {
  std::vector<int> positions;
  positions.reserve(batch.tokens.size());
  for (const Run& run : batch.runs) {
    for (int i = 0; i < run.length; ++i) positions.push_back(run.start + i);
  }
  return positions;
}

}  // namespace idem
