// What jinja2 cannot vouch for: bounds, error messages and literal bytes. The language itself is
// compared with jinja2 in tests/chat.
#include "chat/jinja/template.h"

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace idem::jinja {
namespace {

using ::testing::HasSubstr;

constexpr Limits kTight{.steps = 200'000, .memory = 4 << 20, .output = 100'000};

// The result with its literal parts in «», or the error's message. `user` is literal.
std::string render(const std::string& source, std::string_view user = "",
                   const Limits& limits = {}) {
  try {
    Runtime runtime({}, limits);
    const Dict* variables = Dict::make(runtime, {{"user", Text::copy(runtime, user, true)}});
    PromptText prompt = Template(source).render(runtime, *variables).to_prompt();
    for (std::size_t i = prompt.literal.size(); i-- > 0;) {
      prompt.text.insert(prompt.literal[i].end, "»").insert(prompt.literal[i].begin, "«");
    }
    return prompt.text;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::kInvalid);
    return error.what();
  }
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

struct Case {
  std::string source;
  std::string expected;
};

TEST(Jinja, FollowsAUsersBytesThroughEveryOperation) {
  const Case cases[] = {
      {"'[' + user + ']'", "[« a<é>\"b »]"},
      {"1 ~ user|trim ~ 2", "1«a<é>\"b»2"},
      {"(' x' + user + ' ').strip()", "x« a<é>\"b»"},
      {"('[' + user + ']').split('é')|join('-')", "[« a<»-«>\"b »]"},
      {"user.replace('é', 'E')", "« a<»E«>\"b »"},
      {"'1-2'|replace('-', user[2:5])", "1«<é>»2"},
      {"('x' + user)|upper", "X« A<É>\"B »"},
      {"('x' + user)|title", "X« A<É>\"b »"},
      {"('x' + user)[::-1]", "« b\">é<a »x"},
      {"{'k': user}|tojson", "{\"k\": \"« a<é>\\\"b »\"}"},
      {"{user[3]: 1}|tojson(ensure_ascii=true)", "{\"«\\u00e9»\": 1}"},
      {"[user]", "['« a<é>\"b »']"},
      {"'(%s)' % user", "(« a<é>\"b »)"},
      {"'{:->3}'.format(user[2])", "--«<»"},
      {"(user[2] + '{{{}').format(1)", "«<»{1"},
      {"'<'|safe + user[2]", "<«&lt;»"},
      {"(user[1] + '-') * 2", "«a»-«a»-"},
      {"(user[1] + '\\n' + user[2])|indent(1)", "«a»\n «<»"},
      {"user.partition('é')|join('|')", "« a<»|«é»|«>\"b »"},
      {"user|list|sort|unique|join", "« \"<>abé»"},
      {"strftime_now(user[2:5] + '%Y')", "«<é>»1900"},
      {"{' a<é>\"b ': 'own'}[user]", "own"},
  };
  for (const auto& [source, expected] : cases) {
    EXPECT_EQ(render("{{ " + source + " }}", " a<é>\"b "), expected) << source;
  }
  EXPECT_EQ(render("{% macro m(x) %}({{ x }}){% endmacro %}{% set y %}{{ m(user) }}{% endset %}"
                   "{{ y }}{{ user }}{{ user }}",
                   "u"),
            "(«u»)«uu»");
}

TEST(Jinja, NeverEvaluatesAUsersText) {
  EXPECT_EQ(render("{{ user }}", "{{ 1 + 1 }}{% if"), "«{{ 1 + 1 }}{% if»");
}

TEST(Jinja, ErrorsNameTheLineAndTheFault) {
  const Case cases[] = {
      {"\n\n{{ 1 + }}", "line 3: expected an expression, but got '}}'"},
      {"{% if 1 %}\n{% endfor %}", "line 2: expected 'endif' or a supported tag, but got 'endfor'"},
      {"{% for x in y %}\nx", "line 2: expected 'endfor', but the template ended"},
      {"\r\n{{ 'a\n\n", "line 2: expected a closing quote"},
      {"{#\n#}{% include 'x' %}", "line 2: expected a supported tag, but got 'include'"},
      {"{% break %}", "line 1: expected a supported tag, but got 'break'"},
      {"{{ '\\ud800' }}", "line 1: the escape 'd800' is not a character"},
      {"\n{{ missing.part }}", "line 2: expected a value to look into, but 'missing' is undefined"},
      {"{{ 'a' + none }}", "line 1: expected a string, but got none"},
      {"{{ 1|nothing }}", "line 1: there is no filter named 'nothing'"},
      {"{{ 1|trim(width=2) }}", "line 1: 'trim' got the unexpected argument 'width'"},
      {"{{ [].append(1) }}", "line 1: expected a function, but 'append' is undefined"},
      {"{{ 2 ** 63 }}", "line 1: an integer does not fit in 64 bits"},
      {"{% macro m() %}\n{{ raise_exception('No.') }}{% endmacro %}\n{{ m() }}", "line 2: No."},
      {"{% set n = namespace() %}{% for i in [1] %}{% macro m() %}{% endmacro %}{% set n.m = m %}"
       "{% endfor %}{{ n.m() }}",
       "line 1: the macro 'm' is called after the block that defined it has ended"},
      {"\xFF", "not valid UTF-8"},
  };
  for (const auto& [source, expected] : cases) EXPECT_THAT(render(source), HasSubstr(expected));
}

TEST(Jinja, IgnoresAByteOrderMarkAndCarriageReturns) {
  EXPECT_EQ(render("\xEF\xBB\xBF{% if 1 %}\r\na\r\n{% endif %}\r\nb\r\n"), "a\nb");
}

// A template that runs `step` on n.v, `count` times, and then prints `result`.
std::string growing(const std::string& start, const std::string& step, int count,
                    const std::string& result) {
  return fmt::format(
      "{{% set n = namespace(v={}) %}}{{% for i in range({}) %}}{{% set n.v = {} %}}{{% endfor %}}"
      "{{{{ {} }}}}",
      start, count, step, result);
}

TEST(Jinja, StopsAtEachBound) {
  const std::string steps = "more steps than the limit of 200000";
  const std::string output = "longer than the limit of 100000 bytes";
  const Case cases[] = {
      {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", steps},
      {"{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", steps},
      {growing("[]", "[n.v, n.v]", 60, "n.v == n.v"), steps},
      {growing("()", "(n.v, n.v)", 60, "{n.v: 1}"), steps},
      {growing("'1' * 9999", "n.v.upper()", 100, "1"), steps},
      {growing("'ab'", "n.v + n.v", 60, "1"), output},
      {"{{ 'a' * 2 ** 62 }}", output},
      {"{{ 'a'|center(2 ** 62) }}", output},
      {"{{ [1]|tojson(indent=2 ** 62) }}", output},
      {"{% for i in range(9999) %}" + repeated("a", 99) + "{% endfor %}", output},
      {"{{ [0] * 2 ** 62 }}", "more memory than the limit of 4194304 bytes"},
      {"{{ range(100001) }}", "over the limit of 100000"},
      {"{{ '%99999999999d' % 1 }}", "over 10000"},
  };
  for (const auto& [source, expected] : cases) {
    EXPECT_THAT(render(source, "", kTight), HasSubstr(expected)) << source;
  }
  EXPECT_THAT(render(repeated("a", (1 << 20) + 1)), HasSubstr("over the limit of 1048576"));
}

TEST(Jinja, RefusesDepthWithoutOverflowingTheStack) {
  for (const char* opening : {"(", "[", "{1:", "-", "not ", "a(", "a[", "1 if 1 else "}) {
    EXPECT_THAT(render("{{ " + repeated(opening, 5000) + "1" + repeated("}", 5002)),
                HasSubstr("limit of 100 levels"));
  }
  EXPECT_THAT(render(repeated("{% if 1 %}", 5000)), HasSubstr("limit of 100 levels"));
  for (const std::string& source : {
           "{{ 1" + repeated("+1", 20'000) + " }}",
           std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
           growing("0", "n", 1, "n"),
           growing("[]", "[n.v]", 20'000, "n.v|tojson"),
           growing("[]", "[n.v]", 20'000, "n.v < [n.v]"),
           growing("[]", "[n.v]", 2000, "n.v|map(*(['map'] * 1500))"),
       }) {
    EXPECT_THAT(render(source), HasSubstr("limit of 1000 levels")) << source.substr(0, 120);
  }
}

// Copying the whole on each turn would take gigabytes.
TEST(Jinja, AccumulatesInLinearSpace) {
  const Limits limits{.steps = 2'000'000, .memory = 16 << 20};
  EXPECT_EQ(render(growing("''", "n.v + 'a' ~ user", 30'000, "n.v|length"), "bc", limits), "90000");
  EXPECT_EQ(render(growing("[]", "n.v + [i]", 30'000, "n.v[1:]|last"), "", limits), "29999");
}

TEST(Jinja, EveryPrefixOfATemplateRendersOrIsRefused) {
  const std::string source =
      "{#- é -#}{% raw %}{{{% endraw %}{% macro m(a, b=0x1F) -%}{{ '\\u00e9\\101' ~ a[1:][0] ~ b }}"
      "{%- endmacro %}{% for k, v in {'a': 1.5e0}|items if v is gt 1 %}{{ m([k, v]) }}{% endfor %}";
  for (std::size_t size = 0; size < source.size(); ++size) {
    EXPECT_NO_THROW(render(source.substr(0, size)));
  }
  EXPECT_EQ(render(source), "{{éA1.531");
}

}  // namespace
}  // namespace idem::jinja
