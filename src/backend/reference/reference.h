// The executable form of docs/arithmetic.md: scalar, single-threaded and plain.
#pragma once

#include "backend/host.h"

namespace idem {

class ReferenceBackend : public HostBackend {
 public:
  std::string_view name() const override { return "reference"; }
  int preferred_rows() const override { return kPageTokens; }
  std::size_t page_bytes(const KvShape& shape, KvType type) const override;
  std::unique_ptr<Weights> load_matrix(const Tensor& tensor) override { return load_table(tensor); }

  void linear(const LinearInput& input, std::span<const Projection> projections) override;
  void attention(const Attention& op) override;
};

}  // namespace idem
