"""Rewrites recorded/, the oracles' outputs that the quick tests read.

From the project's root, with the full requirements: python -m tests.accuracy.record
"""

import json
import random
from pathlib import Path

import gguf
import numpy as np

RECORDED = Path(__file__).parent / "recorded"
TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q6_K", "Q4_1", "Q5_1", "Q2_K"]
TYPES += ["Q3_K", "Q5_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"]
PROMPT = (
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n"
    "Sunlight holds every colour, and the molecules of the air scatter short waves far more than "
    "long ones. Blue light, at about 450 nanometres, is scattered five times as much as red, so it "
    "reaches us from every part of the sky."
)


def write_blocks(path):
    """Random blocks of each type beside their dequantised values, and a setting of each type."""
    writer = gguf.GGUFWriter(path, "test")
    writer.add_custom_alignment(64)
    writer.add_uint8("u8", 255)
    writer.add_int8("i8", -128)
    writer.add_uint16("u16", 65535)
    writer.add_int16("i16", -32768)
    writer.add_uint32("u32", 2**32 - 1)
    writer.add_int32("i32", -70000)
    writer.add_uint64("u64", 2**64 - 1)
    writer.add_int64("i64", -(2**40))
    writer.add_float32("f32", 0.1)
    writer.add_float64("f64", 0.1)
    writer.add_bool("bool", True)
    writer.add_array("strings", ["a", "é", "bc"])
    writer.add_array("numbers", [1, -2, 3])

    source = random.Random(1)
    for name in TYPES:
        kind = gguf.GGMLQuantizationType[name]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        row_bytes = size * max(64 // weights, 1)
        while True:
            rows = np.frombuffer(source.randbytes(2 * row_bytes), np.uint8).reshape(2, -1)
            with np.errstate(invalid="ignore", over="ignore"):
                decoded = gguf.dequantize(rows, kind)
            if np.isfinite(decoded).all() and (name != "MXFP4" or rows[:, ::size].max() < 228):
                break
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.decoded", decoded)

    # Every scale that is one byte, but for those of MXFP4 from 2^100 up, which idem reads as NaN.
    mxfp4 = [[scale, *source.randbytes(16)] for scale in range(228)]
    nvfp4 = [[*range(scale, scale + 4), *source.randbytes(32)] for scale in range(0, 256, 4)]
    for name, blocks in [("MXFP4", mxfp4), ("NVFP4", nvfp4)]:
        kind, rows = gguf.GGMLQuantizationType[name], np.array(blocks, np.uint8)
        writer.add_tensor(f"{name}.scales", rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.scales.decoded", gguf.dequantize(rows, kind))

    writer.add_tensor("scaled.weight", rows[14:15], raw_dtype=kind)
    writer.add_tensor("scaled.scale", np.array([0x3A7999E4], np.uint32).view(np.float32))
    writer.add_tensor("scaled.input_scale", np.array([0.5], np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_smollm2(path):
    """For each token of the prompt, the best next token, its logit and the mean of all logits."""
    from tokenizers import Tokenizer

    from bench.models import smollm2_folder
    from tests.accuracy import oracle

    folder = smollm2_folder()
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids
    logits = oracle.logits(folder, [tokens]).astype(np.float64)
    columns = {
        "tokens": tokens,
        "best": logits.argmax(1).tolist(),
        "best_logit": logits.max(1).round(5).tolist(),
        "mean_logit": logits.mean(1).round(5).tolist(),
    }
    path.write_text(json.dumps(columns) + "\n")


if __name__ == "__main__":
    write_blocks(RECORDED / "blocks.gguf")
    write_smollm2(RECORDED / "smollm2.json")
