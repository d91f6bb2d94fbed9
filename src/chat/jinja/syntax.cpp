// Reads statements. Those that only combine others are rewritten here: a macro is an assignment,
// and a `call` block passes its body as the argument `caller`.
#include "chat/jinja/syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "chat/jinja/expression_parser.h"

namespace idem::jinja {
namespace {

using enum Node::Kind;

constexpr std::size_t kLongestSource = std::size_t{1} << 20;

class StatementParser : private ExpressionParser {
 public:
  explicit StatementParser(Syntax& syntax) : ExpressionParser(syntax), nodes_(syntax.nodes) {}

  // Reads up to the name in the first of these tags, or to the template's end if none is given.
  const Node* block(std::initializer_list<std::string_view> closers) {
    const Level level(*this);
    Node* node = make(kBlock);
    while (peek().kind != Lexeme::Kind::kEnd) {
      const Lexeme& lexeme = next();
      if (lexeme.kind == Lexeme::Kind::kData) {
        node->parts.push_back(make(kPrint, {make_constant(Text::borrow(lexeme.text))}));
        continue;
      }
      if (lexeme.kind == Lexeme::Kind::kPrintBegin) {
        node->parts.push_back(make(kPrint, {sequence()}));
      } else if (std::ranges::any_of(closers, [&](std::string_view name) { return at(name); })) {
        return node;
      } else {
        node->parts.push_back(statement(closers));
      }
      end_tag();
    }
    if (closers.size() > 0) expected(fmt::format("'{}'", *closers.begin()));
    return node;
  }

 private:
  void end_tag() {
    if (peek().kind != Lexeme::Kind::kTagEnd) expected("the end of the tag");
    next();
  }

  // Ends the opening tag, and reads what it encloses.
  const Node* body(std::initializer_list<std::string_view> closers) {
    accept(":");
    end_tag();
    return block(closers);
  }

  const Node* closed_body(std::string_view closer) {
    const Node* node = body({closer});
    next();
    return node;
  }

  // A body that is evaluated for its text, so no `break` may leave it.
  const Node* sealed_body(std::string_view closer) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    const Node* node = closed_body(closer);
    in_loop_ = was_in_loop;
    return node;
  }

  const Node* statement(std::initializer_list<std::string_view> closers) {
    if (accept("if")) return if_statement();
    if (accept("for")) return for_statement();
    if (accept("set")) return set_statement();
    if (accept("with")) return with_statement();
    if (accept("call")) return call_statement();
    if (accept("filter")) return make(kPrint, {filtered_body(true, "endfilter")});
    if (accept("generation")) return make(kWith, {sealed_body("endgeneration")});
    if (accept("macro")) {
      const Node* target = make(kVariable, {}, expect_name());
      if (!at("(")) expected("'('");
      return make(kSet, {target, with_macro_body(signature(target->name), "endmacro")});
    }
    if (in_loop_ && accept("break")) return make(kBreak);
    if (in_loop_ && accept("continue")) return make(kContinue);
    expected(closers.size() > 0 ? fmt::format("'{}' or a supported tag", *closers.begin())
                                : "a supported tag");
  }

  const Node* if_statement() {
    Node* node = make(kIf);
    do {
      node->parts.push_back(sequence(&ExpressionParser::disjunction));
      node->parts.push_back(body({"endif", "elif", "else"}));
    } while (accept("elif"));
    if (accept("else")) node->parts.push_back(body({"endif"}));
    next();
    return node;
  }

  const Node* for_statement() {
    Node* node = make(kFor, {target()});
    expect("in");
    node->parts.push_back(sequence(&ExpressionParser::disjunction));
    node->parts.push_back(accept("if") ? expression() : nullptr);
    const bool was_in_loop = std::exchange(in_loop_, true);
    node->parts.push_back(body({"endfor", "else"}));
    in_loop_ = was_in_loop;
    node->parts.push_back(accept("else") ? body({"endfor"}) : nullptr);
    next();
    return node;
  }

  void check_target(const Node& node) const {
    if (node.kind != kVariable && node.kind != kTuple) {
      fail_at(node.line, "expected a name to assign to, but got an expression");
    }
    for (const Node* part : node.parts) check_target(*part);
  }

  const Node* target() {
    const Node* node = sequence(&ExpressionParser::primary);
    check_target(*node);
    return node;
  }

  const Node* set_statement() {
    Node* node = make(kSet, {target()});
    if ((*node)[0].kind == kVariable && accept(".")) {
      node->parts[0] = make(kAttribute, {node->parts[0]}, expect_name());
    }
    node->parts.push_back(accept("=") ? sequence() : filtered_body(accept("|"), "endset"));
    return node;
  }

  const Node* filtered_body(bool has_filter, std::string_view closer) {
    Node* capture = make(kCapture);
    const Node* value = capture;
    for (; has_filter; has_filter = accept("|")) value = filter(value);
    capture->parts.push_back(sealed_body(closer));
    return value;
  }

  const Node* with_statement() {
    Node* node = make(kWith, {nullptr});
    while (peek().kind != Lexeme::Kind::kTagEnd) {
      if (node->parts.size() > 1) expect(",");
      const Node* name = target();
      expect("=");
      node->parts.push_back(make(kSet, {name, expression()}));
    }
    node->parts[0] = closed_body("endwith");
    return node;
  }

  Node* signature(std::string_view name) {
    Node* macro = make(kMacro, {nullptr}, name);
    if (!accept("(")) return macro;
    while (!accept(")")) {
      if (macro->parts.size() > 1) expect(",");
      const std::string_view parameter = expect_name();
      macro->parts.push_back(make(kKeyword, {accept("=") ? expression() : nullptr}, parameter));
    }
    return macro;
  }

  const Node* with_macro_body(Node* macro, std::string_view closer) {
    const std::size_t first = nodes_.size();
    macro->parts[0] = sealed_body(closer);
    const auto reads = [&](std::string_view name) {
      return std::any_of(nodes_.begin() + first, nodes_.end(), [&](const Node& node) {
        return node.kind == kVariable && node.name == name;
      });
    };
    macro->takes_varargs = reads("varargs");
    macro->takes_kwargs = reads("kwargs");
    if (reads("caller")) macro->parts.push_back(make(kKeyword, {nullptr}, "caller"));
    return macro;
  }

  const Node* call_statement() {
    Node* caller = signature("caller");
    const Node* written = expression();
    if (written->kind != kCall) fail_at(written->line, "expected a call after 'call'");
    Node* call = make(kCall, written->parts);
    call->parts.push_back(make(kKeyword, {with_macro_body(caller, "endcall")}, "caller"));
    return make(kPrint, {call});
  }

  const std::deque<Node>& nodes_;
  bool in_loop_ = false;
};

}  // namespace

Syntax::Syntax(std::string_view source) {
  if (source.size() > kLongestSource) {
    invalid("the chat template has {} bytes, over the limit of {}", source.size(), kLongestSource);
  }
  lexemes = lex(source);
  root = StatementParser(*this).block({});
}

}  // namespace idem::jinja
