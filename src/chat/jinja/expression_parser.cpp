#include "chat/jinja/expression_parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

namespace idem::jinja {
namespace {

using enum Node::Kind;

constexpr int kDeepestSyntax = 100;

struct Spelling {
  std::string_view text;
  Operator op;
  std::size_t precedence = 0;
};

constexpr Spelling kComparisons[] = {
    {"==", Operator::kEqual},       {"!=", Operator::kNotEqual}, {"<", Operator::kLess},
    {"<=", Operator::kLessOrEqual}, {">", Operator::kGreater},   {">=", Operator::kGreaterOrEqual},
    {"in", Operator::kIn},          {"not", Operator::kNotIn},
};

// All associate to the left, even **.
constexpr Spelling kBinaryOperators[] = {
    {"+", Operator::kAdd, 0},      {"-", Operator::kSubtract, 0}, {"~", Operator::kConcatenate, 1},
    {"*", Operator::kMultiply, 2}, {"/", Operator::kDivide, 2},   {"//", Operator::kFloorDivide, 2},
    {"%", Operator::kModulo, 2},   {"**", Operator::kPower, 3},
};

template <class T, class... Base>
Value parse_number(const Lexeme& lexeme, std::string_view digits, Base... base) {
  T number{};
  const auto result = std::from_chars(digits.begin(), digits.end(), number, base...);
  if (result.ec != std::errc() || result.ptr != digits.end()) {
    fail_at(lexeme.line, fmt::format("'{}' is not a 64-bit number", excerpt(lexeme.text)));
  }
  return number;
}

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (++parser.depth_ > kDeepestSyntax) {
    fail_at(parser.peek().line,
            fmt::format("it nests deeper than the limit of {} levels", kDeepestSyntax));
  }
}

const Lexeme& ExpressionParser::peek(std::size_t ahead) const {
  return syntax_.lexemes[std::min(position_ + ahead, syntax_.lexemes.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++position_;
  line_ = lexeme.line;
  return lexeme;
}

bool ExpressionParser::at(std::string_view text, std::size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) &&
         lexeme.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("'{}'", text));
}

std::string_view ExpressionParser::expect_name() {
  if (peek().kind != Lexeme::Kind::kName) expected("a name");
  return next().text;
}

void ExpressionParser::expected(std::string_view what) const {
  const Lexeme& found = peek();
  fail_at(found.line, found.kind == Lexeme::Kind::kEnd
                          ? fmt::format("expected {}, but the template ended", what)
                          : fmt::format("expected {}, but got '{}'", what, excerpt(found.text)));
}

Node* ExpressionParser::make(Node::Kind kind, std::vector<const Node*> parts,
                             std::string_view name) {
  return &syntax_.nodes.emplace_back(Node{kind, line_, std::move(parts), name});
}

Node* ExpressionParser::make_constant(const Value& value) {
  Node* node = make(kConstant);
  node->constant = value;
  return node;
}

template <class ReadItem>
void ExpressionParser::read_until(std::string_view closing, ReadItem read_item) {
  while (!accept(closing)) {
    read_item();
    if (!accept(",")) return expect(closing);
  }
}

const Node* ExpressionParser::sequence(const Node* (ExpressionParser::*item)()) {
  const Node* first = (this->*item)();
  if (!at(",")) return first;
  Node* tuple = make(kTuple, {first});
  while (accept(",") && !at(")") && !at("in") && peek().kind != Lexeme::Kind::kTagEnd) {
    tuple->parts.push_back((this->*item)());
  }
  return tuple;
}

const Node* ExpressionParser::expression() {
  const Level level(*this);
  const Node* node = disjunction();
  while (accept("if")) {
    node = make(kConditional, {node, disjunction(), accept("else") ? expression() : nullptr});
  }
  return node;
}

const Node* ExpressionParser::disjunction() {
  const Node* node = conjunction();
  while (accept("or")) node = make(kOr, {node, conjunction()});
  return node;
}

const Node* ExpressionParser::conjunction() {
  const Node* node = negation();
  while (accept("and")) node = make(kAnd, {node, negation()});
  return node;
}

const Node* ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level(*this);
  return make(kNot, {negation()});
}

const Node* ExpressionParser::comparison() {
  std::vector<const Node*> parts{binary(0)};
  while (true) {
    const auto* found = std::ranges::find_if(kComparisons, [&](auto& s) { return at(s.text); });
    if (found == std::end(kComparisons)) break;
    next();
    if (found->op == Operator::kNotIn) expect("in");
    Node* operand = make(kOperand, {binary(0)});
    operand->op = found->op;
    parts.push_back(operand);
  }
  return parts.size() == 1 ? parts[0] : make(kComparison, parts);
}

const Node* ExpressionParser::binary(std::size_t precedence) {
  const Node* left = unary();
  while (at("|") || at("is")) {
    left = accept("|") ? filter(left) : test(left);
  }
  while (true) {
    const auto* found = std::ranges::find_if(kBinaryOperators, [&](auto& s) { return at(s.text); });
    if (found == std::end(kBinaryOperators) || found->precedence < precedence) return left;
    next();
    Node* node = make(kBinary, {left, binary(found->precedence + 1)});
    node->op = found->op;
    left = node;
  }
}

const Node* ExpressionParser::unary() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Level level(*this);
  const bool is_plus = next().text == "+";
  const Node* negated = make(kNegate, {unary()});
  return is_plus ? make(kNegate, {negated}) : negated;
}

const Node* ExpressionParser::primary() {
  if (peek().kind == Lexeme::Kind::kString) return string();
  if (peek().kind == Lexeme::Kind::kNumber) return number();
  if (accept("true") || accept("True")) return make_constant(true);
  if (accept("false") || accept("False")) return make_constant(false);
  if (accept("none") || accept("None")) return make_constant(None{});
  if (peek().kind == Lexeme::Kind::kName) return make(kVariable, {}, next().text);
  if (accept("(")) {
    const Node* node = at(")") ? make(kTuple) : sequence();
    expect(")");
    return node;
  }
  if (accept("[")) {
    Node* list = make(kList);
    read_until("]", [&] { list->parts.push_back(expression()); });
    return list;
  }
  if (!accept("{")) expected("an expression");
  Node* dict = make(kDict);
  read_until("}", [&] {
    dict->parts.push_back(expression());
    expect(":");
    dict->parts.push_back(expression());
  });
  return dict;
}

const Node* ExpressionParser::number() {
  const Lexeme& lexeme = next();
  std::string digits = lexeme.text;
  std::erase(digits, '_');
  if (const std::size_t prefix =
          digits.size() > 1 ? std::string_view("xXoObB").find(digits[1]) : std::string::npos;
      prefix != std::string::npos) {
    constexpr int kBases[] = {16, 8, 2};
    return make_constant(parse_number<std::int64_t>(lexeme, digits.substr(2), kBases[prefix / 2]));
  }
  return make_constant(digits.find_first_of(".eE") != std::string::npos
                           ? parse_number<double>(lexeme, digits)
                           : parse_number<std::int64_t>(lexeme, digits));
}

// Adjacent strings are one.
const Node* ExpressionParser::string() {
  std::string& text = syntax_.lexemes[position_].text;
  next();
  while (peek().kind == Lexeme::Kind::kString) text += next().text;
  return make_constant(Text::borrow(text));
}

const Node* ExpressionParser::postfix(const Node* node) {
  while (true) {
    if (accept(".")) {
      node = peek().kind == Lexeme::Kind::kNumber ? make(kItem, {node, number()})
                                                  : make(kAttribute, {node}, expect_name());
    } else if (accept("[")) {
      node = subscript(node);
      expect("]");
    } else if (at("(")) {
      node = with_arguments(make(kCall, {node}));
    } else {
      return node;
    }
  }
}

const Node* ExpressionParser::subscript(const Node* object) {
  const auto bound = [&] { return at(":") || at("]") ? nullptr : expression(); };
  const Node* start = at(":") ? nullptr : sequence();
  if (!accept(":")) return make(kItem, {object, start});
  return make(kSlice, {object, start, bound(), accept(":") ? bound() : nullptr});
}

const Node* ExpressionParser::with_arguments(Node* node) {
  if (!accept("(")) return node;
  read_until(")", [&] {
    if (at("*") || at("**")) {
      const std::string_view stars = next().text;
      node->parts.push_back(make(kSpread, {expression()}, stars));
    } else if (at("=", 1)) {
      const std::string_view name = expect_name();
      next();
      node->parts.push_back(make(kKeyword, {expression()}, name));
    } else {
      node->parts.push_back(expression());
    }
  });
  return node;
}

const Node* ExpressionParser::filter(const Node* subject) {
  return with_arguments(make(kFilter, {subject}, expect_name()));
}

const Node* ExpressionParser::test(const Node* subject) {
  expect("is");
  const bool negated = accept("not");
  Node* node = make(kTest, {subject}, expect_name());
  // One argument needs no brackets, as in `x is divisibleby 3`.
  const Lexeme::Kind kind = peek().kind;
  const bool is_word = kind == Lexeme::Kind::kName && !at("else") && !at("or") && !at("and");
  if (is_word || kind == Lexeme::Kind::kString || kind == Lexeme::Kind::kNumber || at("[") ||
      at("{")) {
    node->parts.push_back(postfix(primary()));
  } else {
    with_arguments(node);
  }
  return negated ? make(kNot, {node}) : node;
}

}  // namespace idem::jinja
