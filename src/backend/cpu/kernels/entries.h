// The members of Kernels, for this instruction set.
#pragma once

#include "backend/cpu/kernels.h"

namespace idem::cpu::IDEM_ISA {

std::size_t panel_bytes(DataType type, int columns);
void pack(const PackJob& job);
InputForm input_form(DataType type);
std::size_t prepared_bytes(InputForm form, int columns);
void prepare(const InputJob& job);
void multiply(const PanelJob& job);

std::size_t head_bytes(KvType type, int head_size);
std::size_t segment_bytes(int head_size);
void store(const StoreJob& job);
void attend(const AttendJob& job);
void merge(const AttendJob& job);

ScanResult scan(const ScanJob& job);

}  // namespace idem::cpu::IDEM_ISA
