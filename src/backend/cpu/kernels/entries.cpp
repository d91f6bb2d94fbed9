#include "backend/cpu/kernels/entries.h"

#include "backend/cpu/kernels/lanes.h"

namespace idem::cpu::IDEM_ISA {

constinit const Kernels kKernels{.name = kName,
                                 .panel_rows = kPanelRows,
                                 .panel_bytes = panel_bytes,
                                 .pack = pack,
                                 .input_form = input_form,
                                 .prepared_bytes = prepared_bytes,
                                 .prepare = prepare,
                                 .multiply = multiply,
                                 .head_bytes = head_bytes,
                                 .segment_bytes = segment_bytes,
                                 .store = store,
                                 .attend = attend,
                                 .merge = merge,
                                 .scan = scan};

}  // namespace idem::cpu::IDEM_ISA
