#include "backend/self_check.h"

#include "backend/cases.h"
#include "backend/reference/reference.h"
#include "base/error.h"

namespace idem {

void self_check(Backend& backend) {
  std::vector<OpCase> cases{
      AttentionCase{.sequences = {{KvType::kInt16, {66, 1}}, {KvType::kF32, {3, 1}}},
                    .group = 2,
                    .head_size = 16},
      LogitsCase{.type = DataType::kQ8_0, .width = 320}};
  // Backends have different kernels for a few tokens and for many.
  for (const DataType type : kDataTypes) {
    cases.emplace_back(LinearCase{{{type, 9}}, 512, 1, LinearCase::Input::kNormed});
    cases.emplace_back(LinearCase{{{type, 3}}, 256, 33, LinearCase::Input::kGated});
  }
  cases.emplace_back(LinearCase{{{DataType::kQ4_K, 1}, {DataType::kQ8_0, 1}}, 256, 129});
  ReferenceBackend reference;
  for (const OpCase& op_case : cases) {
    if (run_case(backend, op_case, 1) != run_case(reference, op_case, 1)) {
      fail(Error::Kind::kFailed, "{} differs from the reference", describe(op_case));
    }
  }
}

}  // namespace idem
