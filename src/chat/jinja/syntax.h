#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "chat/jinja/lexer.h"
#include "chat/jinja/operators.h"

namespace idem::jinja {

struct Node {
  // Each comment lists the node's parts. One marked with ? may be null.
  enum class Kind : std::uint8_t {
    kConstant,
    kVariable,
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, key, value...
    kAttribute,    // object
    kItem,         // object, key
    kSlice,        // object, start?, stop?, step?
    kCall,         // function, arguments...
    kFilter,       // subject, arguments...
    kTest,         // subject, arguments...
    kKeyword,      // value? (a named argument, or a macro's parameter with its default)
    kSpread,       // value (an argument after * or **, which is the node's name)
    kNot,          // operand
    kNegate,       // operand
    kAnd,          // left, right
    kOr,           // left, right
    kBinary,       // left, right
    kComparison,   // first, kOperand...
    kOperand,      // value
    kConditional,  // value, condition, otherwise?
    kCapture,      // body (the text that it writes)
    kMacro,        // body, parameters...

    kBlock,  // statements...
    kPrint,  // value
    kIf,     // condition, body, condition, body..., and a last body for `else`
    kFor,    // target, items, condition?, body, otherwise?
    kSet,    // target, value
    kWith,   // body, kSet...
    kBreak,
    kContinue,
  };

  Kind kind;
  int line;
  std::vector<const Node*> parts;
  std::string_view name;
  Value constant;
  Operator op = Operator::kAdd;
  // Whether a macro's body reads `varargs` and `kwargs`, and so takes further arguments.
  bool takes_varargs = false;
  bool takes_kwargs = false;

  const Node& operator[](std::size_t index) const { return *parts[index]; }
};

// A parsed template. Nodes point to each other and into the lexemes, so it stays where it is made.
struct Syntax {
  // Throws an Error that names the line.
  explicit Syntax(std::string_view source);
  Syntax(const Syntax&) = delete;

  std::vector<Lexeme> lexemes;
  std::deque<Node> nodes;
  const Node* root = nullptr;
};

}  // namespace idem::jinja
