"""idem's ids equal those of the `tokenizers` package."""

import json
import random

import gguf
import pytest
from tokenizer.harness import TEXTS, Refused, random_texts, tokenize, write_model
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
ADDED = [
    AddedToken("<s>", special=True),
    AddedToken("</s>", special=True, normalized=True),
    AddedToken("<|turn|>", special=True, rstrip=True),
    AddedToken("<mask>", special=True, lstrip=True),
    AddedToken("<both>", lstrip=True, rstrip=True, normalized=False),
    AddedToken("<think>", normalized=False),
    AddedToken("<think>!", normalized=False),
    AddedToken("Zoë", normalized=True),
]
EXTRAS = (*(token.content for token in ADDED), "Zoe\u0308", "<thi", "＜/s＞")


def splits(*patterns):
    steps = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def alternatives(*parts):
    return splits("|".join([*parts, SPACES]))


def byte_level(*steps):
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False)])


SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
SIGNS_AND_SLASH = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
CASED = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]

# By their names in GGUF.
FAMILIES = {
    "gpt-2": byte_level(),
    "smollm": byte_level(pre.Digits(individual_digits=True)),
    "llama-bpe": alternatives(CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}{1,3}", SIGNS),
    "qwen2": alternatives(CONTRACTIONS, LEAD + r"\p{L}+", r"\p{N}", SIGNS),
    "qwen35": alternatives(
        CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    ),
    "tekken": alternatives(*CASED, r"\p{N}", SIGNS_AND_SLASH),
    "gpt-4o": alternatives(
        *(f"{word}{CONTRACTIONS}?" for word in CASED), r"\p{N}{1,3}", SIGNS_AND_SLASH
    ),
    "deepseek-v3": splits(
        r"\p{N}{1,3}",
        "[一-龥\u3040-ゟ゠-ヿ]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
    ),
}

MARK_SPACES = norm.Replace(" ", "▁")
STYLES = {
    **{name: {"split": split} for name, split in FAMILIES.items()},
    "prefix space": {"split": pre.ByteLevel(add_prefix_space=True)},
    "trailing spaces": {"split": splits(r"\s?\p{L}+", r"\s+$")},
    "nested class": {"split": splits(r" ?[^(\s|[.,!?…。])]+")},
    "steps after bytes": {
        "split": pre.Sequence([pre.Punctuation("contiguous"), byte_level(), pre.Digits()])
    },
    **{
        f"{behavior} {invert=}": {"split": byte_level(pre.Split(Regex("[a-e ]"), behavior, invert))}
        for behavior in ("removed", "merged_with_previous", "merged_with_next", "contiguous")
        for invert in (False, True)
    },
    **{
        form.__name__: {"split": byte_level(), "normalizer": form()}
        for form in (norm.NFC, norm.NFD, norm.NFKC, norm.NFKD, norm.Lowercase)
    },
    "replace": {"split": byte_level(), "normalizer": norm.Replace(Regex(" {2,}"), " ")},
    "llama 2": {"normalizer": norm.Sequence([norm.Prepend("▁"), MARK_SPACES]), "spm": True},
    "gemma": {
        "normalizer": MARK_SPACES,
        "split": pre.Split(" ", "merged_with_previous"),
        "spm": True,
    },
    **{
        f"metaspace {scheme} {cut=}": {"split": pre.Metaspace("▁", scheme, cut), "spm": True}
        for scheme in ("first", "always", "never")
        for cut in (False, True)
    },
    "unknown": {"split": pre.Metaspace(), "spm": True, "byte_fallback": False},
    "unfused": {"split": pre.Metaspace(), "spm": True, "byte_fallback": False, "fuse_unk": False},
}


def train(split=None, normalizer=None, spm=False, added=ADDED, **settings):
    """Learns from unsplit text, so that a split in the wrong place changes the ids."""
    learner = Tokenizer(models.BPE())
    corpus = random_texts(0, 400) + TEXTS[:-1] * 3
    if spm:
        learner.normalizer = MARK_SPACES
        fallback = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
        options = {"special_tokens": fallback, "limit_alphabet": 300}
        settings = {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True, **settings}
    else:
        learner.pre_tokenizer = splits()
        options = {"initial_alphabet": pre.ByteLevel.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=2000, show_progress=False, **options)
    learner.train_from_iterator(corpus, trainer)
    learnt = json.loads(learner.to_str())["model"]

    oracle = Tokenizer(models.BPE(learnt["vocab"], list(map(tuple, learnt["merges"])), **settings))
    oracle.normalizer = normalizer
    oracle.pre_tokenizer = split
    oracle.decoder = decoders.ByteLevel()
    if spm:
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        oracle.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    oracle.add_tokens(added)
    return oracle


def save(oracle, folder, **documents):
    return write_model(folder, tokenizer=json.loads(oracle.to_str()), **documents)


def assert_same_ids(oracle, texts, result):
    for text, ids in zip(texts, result.ids, strict=True):
        assert ids == oracle.encode(text, add_special_tokens=False).ids, ascii(text)


def test_smollm2(build_dir, smollm2):
    oracle = Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    texts = TEXTS + random_texts(1, 3000, ("<|im_start|>", "<|im_end|>", "<|im_", "<repo_name>"))
    texts.append("".join(texts))
    result = tokenize(build_dir, smollm2, texts)
    assert_same_ids(oracle, texts, result)
    assert result.decoded == oracle.decode_batch(result.ids, skip_special_tokens=False)
    assert (result.bos, result.eos, result.adds_bos, result.ends) == (1, 2, False, [0, 2])

    oracle.encode_special_tokens = True
    assert_same_ids(oracle, texts, tokenize(build_dir, smollm2, texts, literal=True))


@pytest.mark.parametrize("style", STYLES)
def test_style(build_dir, tmp_path, style):
    oracle = train(**STYLES[style])
    texts = TEXTS + random_texts(2, 500, EXTRAS)
    assert_same_ids(oracle, texts, tokenize(build_dir, save(oracle, tmp_path), texts))


@pytest.mark.parametrize("style", ["NFKC", "llama 2", "metaspace first cut=False"])
def test_users_text_makes_no_control_token(build_dir, tmp_path, style):
    oracle = train(**STYLES[style])
    texts = random_texts(3, 500, EXTRAS)
    result = tokenize(build_dir, save(oracle, tmp_path), texts, literal=True)
    oracle.encode_special_tokens = True
    assert_same_ids(oracle, texts, result)


@pytest.mark.parametrize("style", ["gpt-2", "llama 2"])
def test_decoding(build_dir, tmp_path, style):
    oracle = train(**STYLES[style])
    result = tokenize(build_dir, save(oracle, tmp_path), TEXTS + random_texts(4, 500))
    assert result.decoded == oracle.decode_batch(result.ids, skip_special_tokens=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_gguf_family(build_dir, tmp_path, family):
    oracle = train(FAMILIES[family], added=[], ignore_merges=family in ("llama-bpe", "tekken"))
    model = json.loads(oracle.to_str())["model"]
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family)
    writer.add_token_list(sorted(model["vocab"], key=model["vocab"].get))
    writer.add_token_merges([" ".join(merge) for merge in model["merges"]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    texts = TEXTS + random_texts(5, 500)
    assert_same_ids(oracle, texts, tokenize(build_dir, tmp_path, texts))


def test_ignore_merges(build_dir, tmp_path):
    document = json.loads(train(FAMILIES["llama-bpe"], added=[], ignore_merges=True).to_str())
    del document["model"]["merges"][::2]
    oracle = Tokenizer.from_str(json.dumps(document))
    texts = TEXTS + random_texts(6, 500)
    assert_same_ids(oracle, texts, tokenize(build_dir, save(oracle, tmp_path), texts))


def test_a_long_run_of_marks_is_normalized(build_dir, tmp_path):
    oracle = train(**STYLES["NFC"])
    texts = ["a" + "\u0301" * 100_000 + "\u0323" * 100_000]
    assert_same_ids(oracle, texts, tokenize(build_dir, save(oracle, tmp_path), texts))


def test_invalid_utf8_is_read_as_python_reads_it(build_dir, smollm2):
    rng = random.Random(7)
    alphabet = b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xf5\xff"
    inputs = [bytes(rng.choices(alphabet, k=12)) for _ in range(1000)]
    oracle = Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    texts = [data.decode(errors="replace") for data in inputs]
    assert_same_ids(oracle, texts, tokenize(build_dir, smollm2, inputs))


def test_special_tokens_come_from_all_the_files(build_dir, tmp_path):
    oracle = train(byte_level())
    bos, eos, turn, mask = (oracle.token_to_id(token.content) for token in ADDED[:4])
    later = oracle.get_vocab_size()
    template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", bos)])
    oracle.post_processor = processors.Sequence([processors.ByteLevel(), template])
    save(
        oracle,
        tmp_path,
        special_tokens_map={"eos_token": {"content": "</s>"}},
        tokenizer_config={"added_tokens_decoder": {later: {"content": "<new>", "special": True}}},
        generation_config={"eos_token_id": [turn, later]},
        config={"eos_token_id": mask},
    )
    result = tokenize(build_dir, tmp_path, ["<new>"])
    assert (result.bos, result.eos, result.adds_bos) == (bos, eos, True)
    assert (result.ends, result.ids) == ([eos, turn, mask, later], [[later]])

    write_model(tmp_path, tokenizer_config={"add_bos_token": False, "eos_token": "<|turn|>"})
    result = tokenize(build_dir, tmp_path, [])
    assert (result.eos, result.adds_bos) == (turn, False)


@pytest.mark.parametrize(
    ("stage", "step", "name"),
    [
        ("model", models.WordPiece(), "WordPiece"),
        ("model", models.Unigram(), "Unigram"),
        ("model", models.BPE(dropout=0.1), "dropout"),
        ("model", models.BPE(end_of_word_suffix="</w>"), "end_of_word_suffix"),
        ("normalizer", norm.BertNormalizer(), "BertNormalizer"),
        ("pre_tokenizer", pre.UnicodeScripts(), "UnicodeScripts"),
        ("pre_tokenizer", pre.Metaspace("_"), "replacement"),
        ("post_processor", processors.BertProcessing(("a", 0), ("a", 0)), "BertProcessing"),
        ("decoder", decoders.CTC(), "CTC"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(build_dir, tmp_path, stage, step, name):
    oracle = Tokenizer(models.BPE({"a": 0}, []))
    setattr(oracle, stage, step)
    with pytest.raises(Refused, match=name):
        tokenize(build_dir, save(oracle, tmp_path), [])
