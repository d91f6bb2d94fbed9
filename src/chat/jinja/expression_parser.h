#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "chat/jinja/syntax.h"

namespace idem::jinja {

// A cursor over lexemes that reads expressions by recursive descent, with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(Syntax& syntax) : syntax_(syntax) {}

  // Held while reading anything that can contain itself.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    ~Level() { --parser_.depth_; }

   private:
    ExpressionParser& parser_;
  };

  const Lexeme& peek(std::size_t ahead = 0) const;
  const Lexeme& next();
  // These match a name or a symbol.
  bool at(std::string_view text, std::size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect_name();
  [[noreturn]] void expected(std::string_view what) const;

  Node* make(Node::Kind kind, std::vector<const Node*> parts = {}, std::string_view name = {});
  Node* make_constant(const Value& value);

  const Node* expression();
  // An expression that stops before `if`.
  const Node* disjunction();
  // One item, or a tuple if there are commas.
  const Node* sequence(const Node* (ExpressionParser::*item)() = &ExpressionParser::expression);
  const Node* primary();
  // `name(arguments)`, after the bar.
  const Node* filter(const Node* subject);

 private:
  const Node* conjunction();
  const Node* negation();
  const Node* comparison();
  const Node* binary(std::size_t precedence);
  const Node* unary();
  const Node* postfix(const Node* node);
  const Node* subscript(const Node* object);
  const Node* test(const Node* subject);
  const Node* number();
  const Node* string();
  const Node* with_arguments(Node* node);
  template <class ReadItem>
  void read_until(std::string_view closing, ReadItem read_item);

  Syntax& syntax_;
  std::size_t position_ = 0;
  int line_ = 1;  // Of the last lexeme taken.
  int depth_ = 0;
};

}  // namespace idem::jinja
