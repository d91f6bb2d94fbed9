#include "formats/packed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <utility>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"

namespace idem {
namespace {

using Kind = Packing::Kind;

// What a maker calls the parts of the weight of one module.
struct Naming {
  const char* codes;
  const char* scales;
  const char* offsets;
  const char* global;
  float (*multiplier)(float global);
  bool needs_global = false;  // For NVFP4.
};

constexpr auto kAsStored = [](float global) { return global; };
constexpr Naming kOllama{".weight", ".weight.scale", ".weight.bias", ".weight.global_scale",
                         kAsStored};
// It stores the largest weight, which is the largest code, 6, at the largest scale, 448.
constexpr Naming kMlx{".weight", ".scales", ".biases", ".global_scale",
                      [](float global) { return global / (6 * 448); }};
// compressed-tensors uses these names too, for codes that fill a byte.
constexpr Naming kModelOpt{".weight", ".weight_scale", nullptr, ".weight_scale_2", kAsStored, true};
constexpr Naming kCompressedTensors{".weight_packed",
                                    ".weight_scale",
                                    nullptr,
                                    ".weight_global_scale",
                                    [](float global) { return 1 / global; },
                                    true};

bool is_among(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

std::optional<Array> take(Arrays& arrays, const std::string& module, const char* part) {
  if (part == nullptr) return std::nullopt;
  auto node = arrays.extract(module + part);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

std::string_view form_of(const Packing& packing) {
  if (packing.kind == Kind::kNvfp4) return "NVFP4";
  if (packing.kind == Kind::kMxfp4) return "MXFP4";
  if (packing.kind == Kind::kMxfp8) return "MXFP8";
  return packing.bits == 4 ? "INT4" : "INT8";
}

// Empty if Ollama's metadata does not say. Its FP4 and FP8 are integers.
std::string declared_form(const Array& codes) {
  std::string form = codes.quant_type;
  for (char& c : form) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  if (is_among(form, {"FP4", "Q4"})) return "INT4";
  return is_among(form, {"FP8", "Q8"}) ? "INT8" : form;
}

// Shapes give only the bits of a whole group. Where nothing says more, a group has at most 64.
int affine_bits(const Array& codes, const std::string& module, std::uint64_t group_bits,
                const Settings& config) {
  if (const std::string form = declared_form(codes); !form.empty()) return form == "INT8" ? 8 : 4;
  const int usual = config.get("quantization.bits", group_bits <= 4 * 64 ? 4 : 8);
  return config.get("quantization." + module + ".bits", usual);
}

// compressed-tensors keeps the shape from before packing.
int biased_bits(const Array& codes, const std::optional<Array>& shape) {
  if (!shape || shape->dtype != "I64" || shape->columns != 2) return 0;
  const auto columns = decoded<std::uint64_t>({reinterpret_cast<const char*>(shape->data) + 8, 8});
  return columns == 2 * codes.stride ? 4 : columns == codes.stride ? 8 : 0;
}

// Sets the kind, bits and group, and returns whether the parts make a form that idem reads.
bool identify(Packing& packing, const std::string& module, Arrays& others, const Settings& config) {
  const Array& codes = packing.codes;
  const Array& scales = packing.scales;
  if (scales.rows != codes.rows || codes.stride % scales.columns != 0 ||
      codes.stride > std::numeric_limits<int>::max() / 2) {
    return false;
  }
  const std::uint64_t group_bits = codes.stride / scales.columns * 8;
  const auto is = [&](Kind kind, int bits) {
    if ((bits != 4 && bits != 8) || packing.offsets.has_value() != (kind == Kind::kAffine)) {
      return false;
    }
    packing.kind = kind;
    packing.bits = bits;
    packing.group = static_cast<int>(group_bits / bits);
    return is_among(declared_form(codes), {"", form_of(packing)});
  };

  if (scales.float_type()) {
    if (codes.dtype == "I8") return is(Kind::kSigned, 8);
    if (codes.dtype == "I32") {
      return is(Kind::kBiased, biased_bits(codes, take(others, module, ".weight_shape")));
    }
    const auto& offsets = packing.offsets;
    return codes.dtype == "U32" && offsets && offsets->dtype == scales.dtype &&
           offsets->rows == scales.rows && offsets->columns == scales.columns &&
           is(Kind::kAffine, affine_bits(codes, module, group_bits, config));
  }
  const bool has_nibbles = is_among(codes.dtype, {"U8", "U32"});
  if (group_bits == 16 * 4) {
    return has_nibbles && is_among(scales.dtype, {"U8", "F8_E4M3"}) && is(Kind::kNvfp4, 4);
  }
  if (!is_among(scales.dtype, {"U8", "F8_E8M0"})) return false;
  if (group_bits == 32 * 4) return has_nibbles && is(Kind::kMxfp4, 4);
  return group_bits == 32 * 8 && is_among(codes.dtype, {"F8_E4M3", "U32"}) && is(Kind::kMxfp8, 8);
}

PackedWeight take_weight(Arrays& arrays, const std::string& module, const Naming& naming,
                         const Settings& config) {
  Packing packing{.codes = take(arrays, module, naming.codes).value(),
                  .scales = take(arrays, module, naming.scales).value(),
                  .offsets = take(arrays, module, naming.offsets)};
  if (!identify(packing, module, arrays, config)) {
    const auto shown = [](const Array& part) {
      return fmt::format("{} x {} of {}", part.rows, part.columns, part.dtype);
    };
    const std::string& declared = packing.codes.quant_type;
    invalid("tensor {}{} is {} with scales {}; expected NVFP4, MXFP4, MXFP8, INT4 or INT8",
            quoted_text(packing.codes.name),
            declared.empty() ? "" : fmt::format(", of quant_type {},", quoted_text(declared)),
            shown(packing.codes), shown(packing.scales));
  }
  if (const auto global = take(arrays, module, naming.global)) {
    packing.global_scale = naming.multiplier(global_scale_in(global->floats(), global->name));
    if (!std::isfinite(packing.global_scale)) {
      invalid("the global scale {} has no reciprocal", quoted_text(global->name));
    }
  } else if (naming.needs_global && packing.kind == Kind::kNvfp4) {
    invalid("tensor {} is NVFP4 without a global scale; expected {}",
            quoted_text(packing.codes.name), quoted_text(module + naming.global));
  }
  const std::string_view form = form_of(packing);
  return {module + ".weight", form, packed_tensor(std::move(packing))};
}

}  // namespace

std::optional<DataType> Array::float_type() const {
  for (const DataType type : {DataType::kF32, DataType::kF16, DataType::kBF16}) {
    if (name_of(type) == dtype) return type;
  }
  return std::nullopt;
}

Tensor Array::floats() const {
  const std::optional<DataType> type = float_type();
  if (!type) refuse_dtype(dtype, name, file->name());
  return {*type, rows, columns, data, file};
}

void refuse_dtype(std::string_view dtype, std::string_view tensor, std::string_view source) {
  invalid(
      "tensor {} in {} has type {}; expected F32, F16 or BF16, or the codes or scales of "
      "NVFP4, MXFP4, MXFP8, INT4 or INT8",
      quoted_text(tensor), source, quoted_text(dtype));
}

std::vector<PackedWeight> take_packed(Arrays& arrays, const Settings& config) {
  std::vector<PackedWeight> weights;
  for (const Naming* naming : {&kOllama, &kMlx, &kModelOpt, &kCompressedTensors}) {
    const std::string_view codes = naming->codes;
    std::vector<std::string> modules;
    for (const auto& [name, array] : arrays) {
      if (name.ends_with(codes)) modules.push_back(name.substr(0, name.size() - codes.size()));
    }
    for (const std::string& module : modules) {
      if (arrays.contains(module + naming->codes) && arrays.contains(module + naming->scales)) {
        weights.push_back(take_weight(arrays, module, *naming, config));
      }
    }
    // Ollama rewrites weights on import, and keeps the config.json that described the old ones.
    if (naming == &kOllama && weights.empty()) check_quantisation(config);
  }
  return weights;
}

bool declares_quantisation(const Settings& config) {
  return config.has("quantization_config") || config.has("quantization");
}

void check_quantisation(const Settings& config) {
  const auto require = [&](const char* member, std::initializer_list<std::string_view> choices) {
    const std::string key = fmt::format("quantization_config.{}", member);
    const auto value = config.get<std::string_view>(key, "");
    if (is_among(value, choices)) return;
    invalid(
        "config.json's {} is {}; expected NVFP4, MXFP4, MXFP8, INT4 or INT8 as ModelOpt, "
        "compressed-tensors or MLX store them, or plain floats",
        key, quoted_text(value));
  };
  if (config.has("quantization.bits")) {  // MLX.
    if (const int bits = config.get<int>("quantization.bits"); bits != 4 && bits != 8) {
      invalid("config.json's quantization.bits is {}; expected 4 or 8", bits);
    }
  } else if (config.has("quantization_config.quant_algo")) {  // ModelOpt.
    require("quant_algo", {"NVFP4", "W4A16_NVFP4", "MXFP4", "W4A16_MXFP4", "W4A8_MXFP4_FP8",
                           "MXFP8", "MIXED_PRECISION"});
  } else if (config.has("quantization_config")) {
    require("quant_method", {"compressed-tensors"});
    require("format", {"nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized",
                       "pack-quantized", "int-quantized", "mixed-precision", "dense"});
  }
  if (config.has("quantization_config.transform_config.config_groups")) {
    invalid("config.json has a quantization_config.transform_config; expected no rotations");
  }
}

}  // namespace idem
