"""idem's Jinja gives what jinja2 gives, and fails where jinja2 fails."""

import itertools
import random
import struct
from pathlib import Path

import pytest

VARIABLES = {
    "text": "Héllo, 世界 World!",
    "nothing": None,
    "numbers": [3, 1, 4, 1, 5],
    "pairs": [["a", 2], ["b", 1]],
    "person": {"name": "Ada", "tags": ["x", "é"], "age": 36.5, "home": None},
    "people": [
        {"name": "Cy", "age": 30, "pet": {"kind": "cat"}},
        {"name": "al", "age": 41},
        {"name": "Bo", "age": 30},
    ],
    "schema": {"type": "array", "items": {"type": "string"}, "pop": 1},
    "values": [None, True, False, 0, 2, 1.5, "", "a", [], [0], {}, {"k": 0}],
}

EXPRESSIONS = [
    line
    for line in Path(__file__).with_name("expressions.txt").read_text("utf-8").splitlines()
    if line and not line.startswith("#")
]

# In these, < and > stand for the brackets of a block tag.
STATEMENTS = [
    "",
    "a { b } %} }} #} {",
    "a\n\n",
    "a{# {{ b }} #}c{##}d",
    "<raw>{{ a }}<if><endraw>",
    "<if 0>a<elif 0>b<elif 1>c<else>d<endif>",
    "<if 0>a<elif 0>b<else>d<endif><if 0>e<endif>",
    "<if 1:>a<else:>b<endif>",
    "<if 0>{{ 1|nothing }}<endif>",
    "<for x in numbers>{{ loop.index, loop.index0, loop.revindex, loop.revindex0 }}<endfor>",
    "<for x in text>{{ loop.first, loop.last, loop.length, loop.depth, loop['index'] }}<endfor>",
    "<for x in numbers>{{ loop.previtem }}-{{ loop.nextitem }}{{ loop.cycle('a', 'b') }}<endfor>",
    "<for x in numbers if x is odd>{{ x, loop.index, loop.last, loop.revindex }}<endfor>",
    "<for x in []>a<else>b<endfor><for x in numbers if 0>a<else>c<endfor>",
    "<for x in missing>a<else>b<endfor><for x in [1]>a<else>b<endfor>",
    "<for k in person>{{ k }}<endfor><for k, v in person.items()>{{ k }}={{ v }}<endfor>",
    "<for (a, b), c in [(('x', 'y'), 1), ('zw', 2)]>{{ a ~ b ~ c }}<endfor>",
    "<for x in 1, 2>{{ x }}<endfor>{{ x }}",
    "<for x in numbers><if x == 1><continue><elif x == 5><break><endif>{{ x }}<endfor>",
    "<for a in 'ab'><for b in 'cd'>{{ loop.index }}<break><endfor>{{ loop.index }}<endfor>",
    "<for a in 'ab'><for b in 'cd' if loop.first>{{ a ~ b }}<endfor><endfor>",
    "<for a in 'ab'><set outer = loop><for b in 'cd'>{{ outer.index }}<endfor><endfor>",
    "<for a in 'ab'><for b in []><else><break><endfor>{{ a }}<endfor>",
    "<set n = namespace(go=true)><for x in numbers if n.go>{{ x }}<set n.go = x != 4><endfor>",
    "<set a = 1><for x in 'ab'>{{ a }}<set a = a + 1>{{ a }}<endfor>{{ a }}",
    "<for x in [1, 2]><if x == 1><set b = 1><endif>[{{ b }}]<endfor>",
    "<if 1><set a = 1><endif>{{ a }}<set text = text[0]>{{ text }}",
    "<set a, b = 1, 2><set a, b = b, a><set (c, d) = 'xy'><set e = 1,>{{ a, b, c, d, e }}",
    "<set a = 'x' + 'y'><set b = a + '1'><set c = a + '2'>{{ a, b, c, b + b }}",
    "<set a = [0] + [1]><set b = a + [2]><set c = a + [3]>{{ a, b, c, b + b }}",
    "<set n = namespace(a=0)><for x in numbers><set n.a = n.a + x><set n.b = x><endfor>{{ n }}",
    "<set a> x{{ 1 }}<set b = 1> <endset>[{{ a }}{{ b }}]",
    "<set a | trim | upper> x <endset>[{{ a }}]",
    "<set n = namespace()><set n.a>x<endset>{{ n.a }}",
    "<filter upper|replace('A', 'b')>a{{ text }}<endfilter>",
    "<set a = 1><with a = 2, b = a>{{ a, b }}<endwith>{{ a, b }}<with><set a = 3><endwith>{{ a }}",
    "<generation>a<set b = 1>{{ b }}<endgeneration>{{ b }}",
    "<macro m(a, b=2, c=a)>{{ a, b, c }}<endmacro>{{ m(1) }}{{ m(1, c=3) }}{{ m(b=0, a=4) }}",
    "<macro m(a)>{{ a is defined }}<endmacro>{{ m() }}{{ m(none)|lower + '!' }}",
    "<macro m(n)>{{ n }}{{ m(n - 1) if n }}<endmacro>{{ m(60) }}",
    "<macro a()>{{ b() }}{{ late }}<endmacro><macro b()>b<endmacro><set late = 1>{{ a() }}",
    "<macro m()>[{{ x }}]<set text = 1><endmacro><for x in 'a'>{{ m() }}<endfor>{{ text }}",
    "<for x in 'ab'><macro m()>{{ x }}<endmacro>{{ m() }}<endfor>",
    "<macro a(x)><macro b(y)>{{ x ~ y }}<endmacro>{{ b(2) }}<endmacro>{{ a(1) }}",
    "<macro m(a)>{{ a, varargs, kwargs }}<endmacro>{{ m(1, 2, k=3) }}{{ m(*'ab', **{'k': 0}) }}",
    "<macro m(n)><set n.a = 2><endmacro><set n = namespace(a=1)><set _ = m(n)>{{ n.a }}",
    "<macro m(a)>({{ caller(a) }})<endmacro><set b = 2><call(x) m(1)>{{ x ~ b }}<endcall>",
    "<macro m(f)>{{ f('a') }}<endmacro>{{ m('x-'.join) }}{{ m(m) if 0 }}",
    "<set größe = 1><set range = 2>{{ größe + range }}",
]

FAULTY_STATEMENTS = [
    "<if 1>",
    "<endif>",
    "<if>a<endif>",
    "<if 1>a<else>b<else>c<endif>",
    "<for x in numbers>a<endif>",
    "<for x in 1>a<endfor>",
    "<for x in none>a<endfor>",
    "<for a, b in numbers>a<endfor>",
    "<for 1 in numbers>a<endfor>",
    "<break>",
    "<for x in numbers><macro m()><break><endmacro><endfor>",
    "<set a, b = 1, 2, 3>",
    "<set person.name = 1>",
    "<set a[0] = 1>",
    "<set a>",
    "<macro m(a)><endmacro>{{ m(1, 2) }}",
    "<macro m(a)><endmacro>{{ m(b=1) }}",
    "<macro m(a)><endmacro>{{ m(1, a=1) }}",
    "<macro m><endmacro>",
    "<do 1>",
    "<include 'x'>",
    "<raw>a",
    "{# a",
    "{{ a",
    "{{ }}",
    "{{ a %}",
]


def expand(statement):
    return statement.replace("<", "{% ").replace(">", " %}")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("line", EXPRESSIONS)
def test_expression(driver, line):
    reply = driver.check("{{ " + line.removeprefix("! ") + " }}", VARIABLES)
    assert ("error" in reply) == line.startswith("! "), reply


@pytest.mark.parametrize("statement", STATEMENTS)
def test_statement(driver, statement):
    assert "text" in driver.check(expand(statement), VARIABLES)


@pytest.mark.parametrize("statement", FAULTY_STATEMENTS)
def test_faulty_statement(driver, statement):
    assert "line 1" in driver.check(expand(statement), VARIABLES)["error"]


def test_white_space_around_every_kind_of_tag(driver):
    rng = random.Random(1)
    spaces = ["", "", " ", "\n", "\n\n", " \t", "\n  ", "  \n", "a", "a ", "\r\n", "\u00a0", "\r"]

    def tag(opening, inside, closing):
        left = rng.choice(["", "", "-", "+"])
        right = rng.choice(["", "", "-"] + ["+"] * (closing != "}}" and inside != "raw"))
        return f"{rng.choice(spaces)}{opening}{left} {inside} {right}{closing}{rng.choice(spaces)}"

    pieces = [
        lambda: tag("{{", "1", "}}"),
        lambda: tag("{#", "c", "#}"),
        lambda: tag("{%", "if 1", "%}") + tag("{%", "endif", "%}"),
        lambda: tag("{%", "raw", "%}") + tag("{%", "endraw", "%}"),
    ]
    for _ in range(500):
        source = "".join(rng.choice(pieces)() for _ in range(3))
        assert "text" in driver.check(source, {}), source


def test_every_small_slice(driver):
    bounds = [None, *range(-5, 6)]
    cuts = list(itertools.product(bounds, bounds, [None, -3, -2, -1, 1, 2, 3]))
    source = expand("<for a, b, c in cuts>{{ 'aé世d'[a:b:c], [1, 2, 3][a:b:c] }}<endfor>")
    assert "text" in driver.check(source, {"cuts": cuts})


def test_floats_print_as_in_python(driver):
    rng = random.Random(2)
    floats = [x for (x,) in struct.iter_unpack("d", rng.randbytes(8000)) if x - x == 0]
    floats += [round(rng.random(), rng.randrange(1, 9)) * 10.0**e for e in range(-25, 25)]
    assert "text" in driver.check("{{ floats }}{{ floats|tojson }}", {"floats": floats})
