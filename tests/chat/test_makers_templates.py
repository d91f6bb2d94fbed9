"""Every maker's template in llama.cpp's source package renders as it does in jinja2."""

import itertools
import re
from collections import Counter

import pytest
from chat_oracle import literal_parts

from bench import peer

pytestmark = pytest.mark.full

TYPED = "zqtypedzq"  # In no template, and unchanged by escaping.
WEATHER = {
    "name": "get_weather",
    "description": 'Today\'s "weather" <here> & there.\nIn °C.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": f"A city {TYPED}"},
            "unit": {"type": "string", "enum": ["c", "f"], "default": "c", "description": "Scale"},
            "days": {"type": "array", "items": {"type": "integer"}, "description": "Offsets"},
            "area": {
                "type": "object",
                "description": "A circle",
                "properties": {"radius": {"type": "number", "minimum": 0.5, "nullable": True}},
                "required": ["radius"],
                "additionalProperties": {"type": "number"},
            },
        },
        "required": ["city"],
    },
}
CLOCK = {"name": "now", "description": "Time", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]
ARGUMENTS = {"city": f"Zürich {TYPED}", "days": [0, 1], "area": {"radius": 2.0}, "x": None}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return say("tool", content, name=name, tool_call_id=f"call0000{number}")


SYSTEM = say("system", f" Be brief, {TYPED}.\n")
QUESTION = say("user", f'  What\'s "the" weather in 東京 & <b>{TYPED}</b>? 😀\n\n')
ANSWER = say("assistant", f"Sunny, {TYPED}. ")
THOUGHT = {"reasoning_content": f"\nHm, {TYPED}.\n", "thinking": f"Hm, {TYPED}."}
CALLS = [call(1, "get_weather", ARGUMENTS), call(2, "now", {})]
RESULTS = [result(1, "get_weather", f'{{"t": 21.5, "{TYPED}": 1}}'), result(2, "now", "12:00")]
TEXT_PART = {"type": "text", "text": f"Look, {TYPED}"}
LANGUAGES = {"source_lang_code": "en", "target_lang_code": "de"}

CHATS = [
    [QUESTION],
    [say("user", "")],
    [say("user", f"[Tags]\nslow jazz, {TYPED}\n[Lyrics]\n[Verse] la la\nla")],
    [SYSTEM, QUESTION],
    [SYSTEM, QUESTION, ANSWER, QUESTION, ANSWER],
    [QUESTION, QUESTION, SYSTEM],
    [QUESTION, say("assistant", f"<think>\nHm, {TYPED}.\n</think>\n\nSunny."), QUESTION],
    [QUESTION, {**ANSWER, **THOUGHT}, QUESTION, {**ANSWER, **THOUGHT}],
    [say("user", [TEXT_PART, {"type": "image"}])],
    [say("user", [{**TEXT_PART, **LANGUAGES}])],
    [SYSTEM, QUESTION, say("assistant", "", tool_calls=CALLS[:1]), RESULTS[0]],
    [QUESTION, say("assistant", "Wait.", tool_calls=CALLS, **THOUGHT), *RESULTS, ANSWER, QUESTION],
    [QUESTION, say("assistant", None, tool_calls=[call(1, "now", '{"a": 1}')]), RESULTS[0]],
]
SETTINGS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False},
    {"add_generation_prompt": True, "enable_thinking": False},
    {"add_generation_prompt": True, "enable_thinking": True, "reasoning_effort": "high"},
]


def variables_for(messages, tools, settings):
    special = {"bos_token": "<s>", "eos_token": "</s>", "documents": None}
    firefunction = {"functions": "[]", "datetime": "today"}
    return {"messages": messages, "tools": tools, **special, **firefunction, **settings}


@pytest.fixture(scope="module")
def templates():
    paths = sorted((peer.source() / "models/templates").glob("*.jinja"))
    sources = {path.stem: path.read_text("utf-8") for path in paths}
    assert len(sources) > 70
    # This one hands a generator to tojson, which idem allows and jinja2 does not.
    name, generator = "llama-cpp-deepseek-r1", "map(attribute='function')"
    sources[name] = sources[name].replace(generator, f"{generator} | list")
    return sources


def count_typed(text):
    return len(re.findall(TYPED, text, re.IGNORECASE))


def test_prompts_equal_jinja2s_and_keep_typed_text_literal(driver, templates, subtests):
    rendered = Counter()
    for name, source in templates.items():
        with subtests.test(name):
            for case in itertools.product(CHATS, [None, TOOLS], SETTINGS):
                reply = driver.check(source, variables_for(*case))
                if "text" in reply:
                    rendered[name] += 1
                    marked = sum(count_typed(part) for part in literal_parts(reply))
                    assert marked == count_typed(reply["text"])
    # Both sides failing is agreement too. Only templates for speech may never give a prompt: they
    # call functions that `transformers` does not have.
    print(f"{rendered.total()} prompts from {len(rendered)} of {len(templates)} templates")
    assert [name for name in templates if not rendered[name] and not name.endswith("-tts")] == []


def test_a_long_chat_stays_within_the_bounds(driver, templates, subtests):
    turn = [say("user", "Why? " * 20), say("assistant", "Because. " * 20)]
    variables = variables_for([SYSTEM, *turn * 500, QUESTION], TOOLS, SETTINGS[0])
    for name, source in templates.items():
        with subtests.test(name):
            driver.check(source, variables)
