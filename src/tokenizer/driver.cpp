// Lets the Python tests compare the tokenizer with others: tokenizer_driver MODEL.
//
// The first line out is "BOS EOS ADDS_BOS END...", with -1 for no token. Then each line in,
// "xHEX [BEGIN END]...", is a text and its literal ranges, and is answered by "xHEX ID...": the
// tokens decoded again, and the tokens.
#include <exception>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "tokenizer/tokenizer.h"

namespace idem {
namespace {

void print_line(const std::string& head, std::span<const Token> tokens) {
  std::cout << head;
  for (const Token token : tokens) std::cout << ' ' << token;
  std::cout << '\n';
}

void answer(const Tokenizer& tokenizer, const std::string& line) {
  std::istringstream fields(line);
  std::string hex;
  fields >> hex;
  PromptText prompt;
  for (std::size_t at = 1; at < hex.size(); at += 2) {
    prompt.text += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  for (ByteRange range; fields >> range.begin >> range.end;) prompt.literal.push_back(range);

  const std::vector<Token> tokens = tokenizer.encode(prompt.text, prompt.literal);
  std::string decoded = "x";
  for (const unsigned char byte : tokenizer.decode(tokens)) decoded += fmt::format("{:02x}", byte);
  print_line(decoded, tokens);
}

void run(const std::string& model) {
  const Tokenizer tokenizer(Checkpoint::open(model));
  print_line(fmt::format("{} {} {:d}", tokenizer.bos().value_or(-1), tokenizer.eos().value_or(-1),
                         tokenizer.adds_bos()),
             tokenizer.end_tokens());
  for (std::string line; std::getline(std::cin, line);) answer(tokenizer, line);
}

}  // namespace
}  // namespace idem

int main(int argc, char** argv) {
  try {
    if (argc != 2) idem::invalid("expected one argument, the model's file or folder");
    std::ios::sync_with_stdio(false);
    idem::run(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
