"""Renders a template with idem and with jinja2, set up as `transformers` sets it up."""

import json
import subprocess
from contextlib import contextmanager
from datetime import datetime
from functools import cache

import jinja2
import jinja2.ext
import jinja2.sandbox

DATE = "2026-03-07"
NEW_TURN, CONTINUE, CLOSED = range(3)  # ChatEnding
FAILS = "<fails>"  # The two word their errors differently, so only failing is compared.


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.Scope(body)


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    style = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


@cache
def compile_template(source):
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = datetime.fromisoformat(DATE).strftime
    return environment.from_string(source)


def jinja2_text(source, variables):
    try:
        return compile_template(source).render(variables)
    except Exception:
        return FAILS


class Driver:
    """Talks to src/chat/driver.cpp."""

    def __init__(self, process):
        self.process = process

    def ask(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def render(self, source, variables):
        return self.ask(source=source, variables=variables, date=DATE)

    def check(self, source, variables):
        """Asserts that idem and jinja2 agree, and returns idem's reply."""
        reply = self.render(source, variables)
        ours, theirs = reply.get("text", FAILS), jinja2_text(source, variables)
        assert ours == theirs, f"{ours!r} != {theirs!r} {reply.get('error', '')}"
        return reply


@contextmanager
def start_driver(build_dir):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(build_dir / "tests/chat_driver", encoding="utf-8", **pipes) as process:
        yield Driver(process)


def literal_parts(reply):
    text = reply["text"].encode()
    return [text[begin:end].decode() for begin, end in reply["literal"]]
