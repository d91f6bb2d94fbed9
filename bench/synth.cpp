// Writes a model with random weights as a GGUF file.
#include <cstdio>
#include <exception>

#include "base/error.h"
#include "formats/synthetic.h"

int main(int argc, char** argv) try {
  if (argc != 3) idem::invalid("{} arguments came; expected SHAPE:TYPE OUT.gguf", argc - 1);
  idem::write_gguf(idem::synthetic_checkpoint(idem::SyntheticModel::parse(argv[1])), argv[2]);
} catch (const std::exception& error) {
  fmt::print(stderr, "idem-synth: {}\n", error.what());
  return 1;
}
