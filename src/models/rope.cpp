#include "models/rope.h"

#include <numbers>
#include <string>

#include "backend/arithmetic/precise.h"
#include "formats/source_file.h"
#include "models/setting_reader.h"

namespace idem {
namespace {

constexpr std::string_view kDivisors = "rope_freqs.weight";
constexpr double kDefaultBase = 10000;
constexpr float kMaxFrequency = 4;  // In radians a token. Unscaled, the fastest is 1.

std::vector<float> plain_frequencies(double base, int head_size) {
  const double log_base = arith::log(static_cast<float>(base));
  std::vector<float> frequencies;
  for (int i = 0; i < head_size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_size);
    frequencies.push_back(1 / static_cast<float>(arith::exp(exponent * log_base)));
  }
  return frequencies;
}

void scale_linearly(std::vector<float>& frequencies, double factor) {
  for (float& frequency : frequencies) frequency /= static_cast<float>(factor);
}

// Long waves are slowed by `factor`, short ones are kept, and those between are blended. torch
// divides a number by a tensor as the reciprocal times the number, and so does this.
void scale_as_llama3(std::vector<float>& frequencies, SettingReader& settings,
                     const std::string& group) {
  const auto factor = static_cast<float>(settings.positive(group + "factor"));
  const double low = settings.positive(group + "low_freq_factor");
  const double high = settings.positive(group + "high_freq_factor");
  const int context = settings.count(group + "original_max_position_embeddings",
                                     settings.get<int>("max_position_embeddings", 0));
  if (high < low) {
    invalid("the model's {}high_freq_factor is {}; expected at least low_freq_factor, {}", group,
            high, low);
  }
  for (float& frequency : frequencies) {
    const float wavelength = 1 / frequency * static_cast<float>(2 * std::numbers::pi);
    if (wavelength > static_cast<float>(context / low)) {
      frequency /= factor;
    } else if (wavelength >= static_cast<float>(context / high)) {
      const float turns = 1 / wavelength * static_cast<float>(context);
      const float blend = (turns - static_cast<float>(low)) / static_cast<float>(high - low);
      frequency = (1 - blend) * frequency / factor + blend * frequency;
    }
  }
}

std::vector<float> from_gguf(SettingReader& settings, int head_size) {
  settings.require(settings.key("rope.dimension_count"), head_size);
  settings.require(settings.key("rope.scaling.attn_factor"), 1.0);
  settings.accept(settings.key("rope.scaling.original_context_length"));
  settings.accept(settings.key("rope.scaling.finetuned"));
  std::vector<float> frequencies =
      plain_frequencies(settings.positive(settings.key("rope.freq_base"), kDefaultBase), head_size);

  const auto type = settings.get<std::string_view>(settings.key("rope.scaling.type"), "linear");
  if (type != "none" && type != "linear") {
    invalid("the model's RoPE scaling is {}; supported: none, linear", quoted_text(type));
  }
  // Older files use the second key. A factor of 0 means that there is none.
  const std::string key = settings.key("rope.scaling.factor");
  const std::string old_key = settings.key("rope.scale_linear");
  const auto factor = settings.get<double>(key, settings.get<double>(old_key, 0));
  if (type == "linear" && factor != 0) scale_linearly(frequencies, settings.positive(key, factor));
  return frequencies;
}

std::vector<float> from_config(SettingReader& settings, int head_size) {
  // transformers 5 renamed the group and moved the base into it. The old name wins there too.
  const bool is_old = settings.has("rope_scaling.rope_type") || settings.has("rope_scaling.type");
  const std::string group = is_old ? "rope_scaling." : "rope_parameters.";
  settings.require("partial_rotary_factor", 1.0);
  settings.require(group + "partial_rotary_factor", 1.0);
  settings.require("rope_interleaved", false);
  settings.accept(group + "original_max_position_embeddings");
  const double base =
      settings.positive(group + "rope_theta", settings.positive("rope_theta", kDefaultBase));
  std::vector<float> frequencies = plain_frequencies(base, head_size);

  const auto type = settings.get<std::string_view>(
      group + "rope_type", settings.get<std::string_view>(group + "type", "default"));
  if (type == "linear") {
    scale_linearly(frequencies, settings.positive(group + "factor"));
  } else if (type == "llama3") {
    scale_as_llama3(frequencies, settings, group);
  } else if (type != "default") {
    invalid("the model's RoPE scaling is {}; supported: default, linear, llama3",
            quoted_text(type));
  }
  settings.refuse_others("rope_scaling.");
  if (!is_old) settings.refuse_others("rope_parameters.");
  return frequencies;
}

}  // namespace

std::vector<float> rope_frequencies(const Checkpoint& checkpoint, SettingReader& settings,
                                    int head_size) {
  std::vector<float> frequencies =
      settings.is_gguf() ? from_gguf(settings, head_size) : from_config(settings, head_size);
  if (checkpoint.has_tensor(kDivisors)) {
    const std::vector<float> divisors = checkpoint.tensor(kDivisors, 1, head_size / 2).decode();
    for (std::size_t i = 0; i < divisors.size(); ++i) frequencies[i] /= divisors[i];
  }
  for (const float frequency : frequencies) {
    if (!(frequency >= 0 && frequency <= kMaxFrequency)) {
      invalid("the model's RoPE settings give a frequency of {}; expected 0 to {}", frequency,
              kMaxFrequency);
    }
  }
  return frequencies;
}

bool is_rope_tensor(std::string_view name) {
  // Early checkpoints hold a copy of the frequencies, which transformers also computes afresh.
  return name == kDivisors || name.ends_with("rotary_emb.inv_freq");
}

}  // namespace idem
