"""idem's ids equal llama.cpp's, on the real vocabularies that come with its source."""

import ctypes
import re
from ctypes import c_bool, c_char_p, c_int32, c_void_p

import pytest
from tokenizer.harness import TEXTS, Refused, random_texts, tokenize

from bench import peer

pytestmark = pytest.mark.full

# With tokens that each vocabulary finds whole.
VOCABULARIES = {
    "aquila": (),
    "baichuan": ("<s>", "</s>"),
    "command-r": ("<BOS_TOKEN>", "<|START_OF_TURN_TOKEN|>"),
    "deepseek-coder": ("<｜begin▁of▁sentence｜>", "<|EOT|>"),
    "deepseek-llm": ("<｜end▁of▁sentence｜>",),
    "falcon": ("<|endoftext|>", ">>TITLE<<"),
    "gemma-4": ("<bos>", "<|turn>", "<turn|>", '<|"|>'),
    "gpt-2": ("<|endoftext|>",),
    "gpt-neox": ("<|endoftext|>",),
    "llama-bpe": ("<|begin_of_text|>", "<|eot_id|>"),
    "llama-spm": ("<s>", "</s>", "<unk>"),
    "mpt": ("<|endoftext|>",),
    "phi-3": ("<s>", "<|user|>", "<|end|>", "<|endoftext|>"),
    "qwen2": ("<|im_start|>", "<|im_end|>"),
    "qwen35": ("<|im_start|>", "<|im_end|>"),
    "refact": ("<|endoftext|>",),
    "starcoder": ("<|endoftext|>", "<fim_prefix>"),
}

# Here llama.cpp departs from `tokenizers`, which idem follows. It strips only ASCII spaces after
# Phi-3's tokens, and does not merge across the bytes that Falcon has no token for.
LEFT_OUT = {"phi-3": r"[^\S\x00-\x7f]", "falcon": r"[\x00-\x08\x0b\x0e-\x1f]"}


class ModelParams(ctypes.Structure):
    """llama_model_params, as the pinned version lays it out."""

    _fields_ = [
        ("devices_and_overrides", c_void_p * 2),
        ("placement", c_int32 * 5),
        ("split_and_callbacks", c_void_p * 4),
        ("vocab_only", c_bool),
        ("other_flags", c_bool * 5),
    ]


@pytest.fixture(scope="module")
def llama():
    library = ctypes.CDLL(str(peer.tool("libllama.so")))
    library.llama_model_default_params.restype = ModelParams
    library.llama_model_load_from_file.argtypes = [c_char_p, ModelParams]
    library.llama_model_load_from_file.restype = c_void_p
    library.llama_model_get_vocab.restype = c_void_p
    library.llama_backend_init()
    return library


def llama_ids(llama, path, texts):
    params = llama.llama_model_default_params()
    params.vocab_only = True
    model = c_void_p(llama.llama_model_load_from_file(bytes(path), params))
    assert model
    vocabulary = c_void_p(llama.llama_model_get_vocab(model))
    result = []
    for text in map(str.encode, texts):
        ids = (c_int32 * (3 * len(text) + 8))()
        count = llama.llama_tokenize(vocabulary, text, len(text), ids, len(ids), False, True)
        assert count >= 0
        result.append(ids[:count])
    llama.llama_model_free(model)
    return result


def vocabulary_file(name):
    return peer.source() / "models" / f"ggml-vocab-{name}.gguf"


@pytest.mark.parametrize("name", VOCABULARIES)
def test_vocabulary(build_dir, llama, name):
    path = vocabulary_file(name)
    texts = TEXTS + random_texts(8, 2000, VOCABULARIES[name])
    if name in LEFT_OUT:
        texts = [re.sub(LEFT_OUT[name], "", text) for text in texts]
    ours = tokenize(build_dir, path, texts).ids
    for text, ids, expected in zip(texts, ours, llama_ids(llama, path, texts), strict=True):
        assert ids == expected, ascii(text)


@pytest.mark.parametrize(("name", "kind"), [("bert-bge", "bert"), ("nomic-bert-moe", "t5")])
def test_other_kinds_are_refused_by_name(build_dir, name, kind):
    with pytest.raises(Refused, match=f'"{kind}"'):
        tokenize(build_dir, vocabulary_file(name), [])
