#include "backend/self_check.h"

#include "backend/cases.h"
#include "backend/reference/reference.h"
#include "base/error.h"

namespace idem {

void self_check(Backend& backend, bool thorough) {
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
  if (thorough) {
    for (const DataType type : {DataType::kQ4_K, DataType::kQ6_K, DataType::kQ8_0}) {
      cases.emplace_back(LinearCase{{{type, 65}}, 1280, 129});
    }
    cases.emplace_back(LinearCase{.matrices = {{DataType::kQ4_K, 40}},
                                  .columns = 512,
                                  .tokens = 2,
                                  .accumulate = true,
                                  .replayed = true});
    cases.emplace_back(
        AttentionCase{.sequences = {{KvType::kInt16, {140, 2}}}, .group = 4, .head_size = 128});
  }
  ReferenceBackend reference;
  for (const OpCase& op_case : cases) {
    if (run_case(backend, op_case, 1) != run_case(reference, op_case, 1)) {
      fail(Error::Kind::kFailed, "{} differs from the reference", describe(op_case));
    }
  }
}

}  // namespace idem
