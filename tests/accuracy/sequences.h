// What idem-logits and its llama.cpp twin share. Each line of standard input is a sequence of
// token ids, and standard output gets a row of float32 logits for each token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

// Empty at the end of the input.
inline std::vector<std::int32_t> read_sequence() {
  std::string line;
  std::getline(std::cin, line);
  std::istringstream ids(line);
  return {std::istream_iterator<std::int32_t>(ids), {}};
}

inline void write_logits(const float* logits, std::size_t count) {
  std::cout.write(reinterpret_cast<const char*>(logits), count * sizeof(float));
}
