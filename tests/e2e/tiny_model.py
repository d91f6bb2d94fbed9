"""A one-layer Llama with random weights and a real tokenizer, for tests that need no sense."""

import json
import shutil
import struct

import numpy as np

WIDTH = 64
VOCABULARY = 49152
SQUARE = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o"]
SQUARE += ["mlp.gate", "mlp.up", "mlp.down"]


def write_safetensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        raw = values.astype("<f4").tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_tiny_model(folder, smollm2, config=None, tokenizer_config=None):
    """The two dictionaries replace keys of the files with those names."""
    folder.mkdir()
    random = np.random.default_rng(1)
    tensors = {"model.embed_tokens.weight": random.normal(0, 0.1, (VOCABULARY, WIDTH))}
    for name in SQUARE:
        tensors[f"model.layers.0.{name}_proj.weight"] = random.normal(0, 0.2, (WIDTH, WIDTH))
    for name in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]:
        tensors[f"model.{name}.weight"] = np.ones(WIDTH)
    write_safetensors(folder / "model.safetensors", tensors)

    shape = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
    shape |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    shape |= {"max_position_embeddings": 1 << 20}
    for name, changes in [
        ("config.json", shape | (config or {})),
        ("tokenizer_config.json", tokenizer_config or {}),
    ]:
        (folder / name).write_text(json.dumps(json.loads((smollm2 / name).read_text()) | changes))
    shutil.copy(smollm2 / "tokenizer.json", folder)
    return folder
