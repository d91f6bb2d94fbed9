"""transformers in float32, which every comparison takes as the truth."""

import hashlib
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import torch
import transformers
from tokenizers import Tokenizer

from bench import peer


def sample_text(folder, count, length):
    """Token sequences from evenly spaced places in the language reference that Python carries."""
    text = "\n".join(topics[name] for name in sorted(topics))
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    return [ids[i * len(ids) // count :][:length] for i in range(count)]


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


@torch.no_grad()
def take_weights(model, path):
    """Replaces a Llama's weights with those of a GGUF file, dequantised by the gguf package."""
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, parameter in model.named_parameters():
        tensor = tensors.pop(names.get_name(name, try_suffixes=(".weight", ".bias")))
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        if scale := tensors.pop(tensor.name.removesuffix(".weight") + ".scale", None):
            values = values * scale.data
        if ".q_proj." in name or ".k_proj." in name:
            # GGUF interleaves the two halves of each head.
            values = values.reshape(len(values) // config.head_dim, config.head_dim // 2, 2, -1)
            values = values.swapaxes(1, 2)
        parameter.copy_(torch.tensor(values.reshape(parameter.shape)))
    assert not tensors, f"unused tensors: {list(tensors)}"


def tensor_types(path):
    """Of a GGUF file's weights, by name."""
    tensors = gguf.GGUFReader(path).tensors
    return {each.name: each.tensor_type.name for each in tensors if each.name.endswith(".weight")}


def cache_key(*parts):
    return hashlib.sha256(repr((transformers.__version__, *parts)).encode()).hexdigest()[:24]


@torch.no_grad()
def logits(folder, sequences, weights=None):
    """For the model in `folder`, with the weights of the GGUF file `weights` if that is given."""

    # The head and its input are a seventh of the size of the logits, so they are what is kept.
    def compute(out):
        model = load(folder)
        if weights:
            take_weights(model, weights)
        states = [model.model(torch.tensor([ids])).last_hidden_state[0] for ids in sequences]
        np.savez(out, states=torch.cat(states).numpy(), head=model.lm_head.weight.numpy())

    files = [__file__, folder / "config.json", weights or folder / "model.safetensors"]
    key = cache_key(sequences, [peer.digest(Path(file)) for file in files])
    with np.load(peer.cached(f"accuracy/{key}.npz", compute)) as kept:
        return kept["states"] @ kept["head"].T


def mean_kl(truth, other):
    """The mean over rows of KL(softmax(truth) || softmax(other)), in float64."""
    assert truth.shape == other.shape
    total = 0.0
    for row in range(0, len(truth), 16):
        p, q = (torch.tensor(x[row : row + 16]).double().log_softmax(-1) for x in (truth, other))
        total += float((p.exp() * (p - q)).sum())
    return total / len(truth)
