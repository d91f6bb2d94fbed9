// The frequencies of rotary position embedding.
#pragma once

#include <string_view>
#include <vector>

namespace idem {

class Checkpoint;
class SettingReader;

// The head_size / 2 frequencies, rounded to float at each step where transformers rounds them.
// Plain, linear and Llama 3 scaling are understood, and any other is refused by name.
std::vector<float> rope_frequencies(const Checkpoint& checkpoint, SettingReader& settings,
                                    int head_size);

// Whether rope_frequencies() accounts for this tensor.
bool is_rope_tensor(std::string_view name);

}  // namespace idem
