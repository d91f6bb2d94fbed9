"""Texts to tokenize, and the way to idem's tokenizer."""

import json
import random
import struct
import subprocess
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TEXTS = [
    "",
    " ",
    "\n",
    "The kettle boiled twice before anyone noticed.",
    " one leading space,  two between,   three, and two after  ",
    "I'd say they've WON'T it's o'clock 'Tis we'LL y'all're ’s",
    "Invoice 1234567890: 3.14159 x 1,000,000 = 0x1F, due 2031-02-28 at 07:05",
    "² ½ Ⅷ ٣٤٥٦ １２３４ ৪২",
    "def area(r):\n\tif r <= 0:\n\t\treturn None\n\n\n    return 3 * r**2  # roughly\r\n\r\n",
    "parseHTTPResponse snake_case_name XMLHttp iPhone ÉCOLE ǅungla",
    "https://example.org/a/b?c=d&e=%20#f\n//\n/*/ $x^2 + `y` | ~z",
    "Größere Bäume wachsen später. Où est passé l'été ? ¿Mañana?",
    "cafe\u0301 A\u030a \u212b q\u0307\u0323 \ufb01n İstanbul ΟΔΟΣ",
    "Сегодня на рынке не было яблок. Η θάλασσα είναι ήρεμη.",
    "今天的火车晚点了。明日は雨が降るでしょう、タブン。 내일 만나요 \u1100\u1161\u11a8 가\u11a7",
    "القطار متأخر اليوم שלום לכולם आज बारिश होगी วันนี้อากาศดี",
    "👩\u200d👩\u200d👧 🇳🇴 ❤\ufe0f 🦙🦙🦙 𝔘𝔫𝔦 \U0010ffff \ufffd \ufeff",
    "a\u00a0b\u2003\u2003c\u3000d\u2028e\u0085f \u180e g\u200bh\x0b\x0c i \x1c j",
    "\x00\x01\x04\x7f\x1b[0m",
    "▁ ▁▁already▁marked Ġ Ċ <0x41>",
    "a" * 700 + " " * 300 + "7" * 100 + "\n" * 70 + "=" * 200 + " \n" * 40,
]


@cache
def old_characters() -> list[str]:
    """Those whose category has not changed since Unicode 3.2, which every library agrees on."""
    return [
        character
        for character in map(chr, range(0x20100))
        if unicodedata.ucd_3_2_0.category(character) == unicodedata.category(character)
        and unicodedata.category(character) not in ("Cn", "Cs", "Co")
    ]


def random_texts(seed: int, count: int, extras: tuple[str, ...] = ()) -> list[str]:
    """Mixtures of random characters, white space, bits of TEXTS, and `extras`."""
    rng = random.Random(seed)
    characters = old_characters()

    def part() -> str:
        text = rng.choice(TEXTS)
        start = rng.randrange(len(text) + 1)
        return rng.choice(
            [
                text[start : start + rng.randrange(12)],
                rng.choice(characters),
                rng.choice(characters[:8000]) * rng.randrange(1, 4),
                rng.choice(characters[:128]),
                "".join(rng.choices("   \n\r\t", k=rng.randrange(4))),
                rng.choice(extras or ("",)),
            ]
        )

    return ["".join(part() for _ in range(rng.randrange(1, 16))) for _ in range(count)]


def write_model(folder: Path, **documents: object) -> Path:
    """A model with one weight, and NAME.json for each document."""
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).ljust(128)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", 128) + header.encode() + bytes(4))
    for name, content in {"config": {}, **documents}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


class Refused(Exception):
    """idem's error message."""


@dataclass
class Result:
    bos: int
    eos: int
    adds_bos: bool
    ends: list[int]
    ids: list[list[int]]
    decoded: list[str]


def tokenize(build_dir: Path, model: Path, texts: list, literal: bool = False) -> Result:
    """Each text is a str or bytes. With `literal`, all of it counts as typed by a user."""
    encoded = [text.encode() if isinstance(text, str) else text for text in texts]
    lines = "".join(f"x{text.hex()} 0 {len(text) if literal else 0}\n" for text in encoded)
    command = [build_dir / "tests" / "tokenizer_driver", model]
    done = subprocess.run(command, input=lines, capture_output=True, text=True, timeout=300)
    if done.returncode == 1:
        raise Refused(done.stderr)
    done.check_returncode()
    head, *rows = (line.split() for line in done.stdout.splitlines())
    bos, eos, adds_bos, *ends = map(int, head)
    ids = [list(map(int, row[1:])) for row in rows]
    decoded = [bytes.fromhex(row[0][1:]).decode() for row in rows]
    return Result(bos, eos, bool(adds_bos), ends, ids, decoded)
