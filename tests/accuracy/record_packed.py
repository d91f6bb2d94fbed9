"""Rewrites recorded/packed/: weights that each maker's own package quantised, beside the float32
values that it decodes them to.

From the project's root, with the full requirements and also mlx[cpu]==0.32.5,
compressed-tensors==0.21.0 and nvidia-modelopt==0.49.0: python -m tests.accuracy.record_packed
"""

import json
from pathlib import Path

import mlx.core as mx
import numpy as np
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file

FOLDER = Path(__file__).parent / "recorded/packed"
OLLAMA_PARTS = {"weight": "weight", "scales": "weight.scale", "biases": "weight.bias"}

tensors, metadata, mlx_config = {}, {}, {"bits": 4, "group_size": 64}


def weights(dtype=torch.float32, columns=256):
    """The second row is small enough that F16 cannot hold its BF16 scales."""
    return (torch.randn(2, columns) * torch.tensor([[0.05], [2e-5]])).to(dtype)


def add(module, parts, decoded):
    for name, part in (parts | {"decoded": decoded.float()}).items():
        tensors[f"{module}.{name}"] = part.detach().clone().contiguous()


def from_mlx(array):
    if array.dtype == mx.bfloat16:
        return from_mlx(array.astype(mx.float32)).bfloat16()
    return torch.from_numpy(np.array(array))


def add_mlx(name, dtype=mx.bfloat16, columns=256, has_global=False, **how):
    """Also as Ollama stores it, which quantises with MLX and renames the parts."""
    source = mx.array(weights(columns=columns).numpy()).astype(dtype)
    extra = {"global_scale": mx.abs(source).max().astype(mx.float32)} if has_global else {}
    parts = mx.quantize(source, **how, **extra)
    wide = [p.astype(mx.float32) if p.dtype == dtype else p for p in parts]
    decoded = from_mlx(mx.dequantize(*wide, **how, **extra, dtype=mx.float32))
    named = dict(zip(OLLAMA_PARTS, parts, strict=False))
    add(f"mlx_{name}", {key: from_mlx(part) for key, part in (named | extra).items()}, decoded)
    if how.get("bits", 4) != 4:
        mlx_config[f"mlx_{name}"] = how
    if not has_global:
        add(f"ollama_{name}", {OLLAMA_PARTS[k]: from_mlx(p) for k, p in named.items()}, decoded)
        metadata[f"ollama_{name}.weight.quant_type"] = name.split("_")[0]


def add_modelopt():
    torch.jit.script = lambda function: function  # ModelOpt asks for it, and torch has dropped it.
    from modelopt.torch.quantization.qtensor import MXFP4QTensor, MXFP8QTensor, NVFP4QTensor

    codes, scale, second = NVFP4QTensor.quantize(weights(), 16)
    decoded = codes.dequantize(scale=scale, double_scale=second, block_sizes={-1: 16})
    parts = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": second}
    add("modelopt_nvfp4_global", parts | {"input_scale": torch.tensor(0.5)}, decoded)
    relabelled = {
        "weight": codes._quantized_data.view(torch.uint32),
        "weight.scale": scale.view(torch.uint8),
        "weight.global_scale": second,
    }
    add("ollama_nvfp4_global", relabelled, decoded)

    for name, (codes, scale) in {
        "mxfp4": MXFP4QTensor.quantize(weights(), 32),
        "mxfp8": MXFP8QTensor.quantize(weights()),
    }.items():
        decoded = codes.dequantize(scale=scale, block_sizes={-1: 32})
        parts = {"weight": codes._quantized_data, "weight_scale": scale.reshape(2, -1)}
        add(f"modelopt_{name}", parts, decoded)


def add_compressed_tensors(name, preset, layout):
    scheme = preset_name_to_scheme(preset, ["Linear"])
    source = weights(torch.bfloat16)
    state = {"weight": source}
    if preset.startswith("NVFP4"):
        state["weight_global_scale"] = generate_gparam(source.min(), source.max())
    groups = source.reshape(2, -1, scheme.weights.group_size or source.shape[1])
    state["weight_scale"], _ = calculate_qparams(
        groups.amin(-1), groups.amax(-1), scheme.weights, state.get("weight_global_scale")
    )
    compressor = BaseCompressor.get_value_from_registry(layout)
    parts = compressor.compress(state, scheme)
    # It decodes integers in the type of their scales, and float codes in BF16.
    wide = {k: p.float() if p.dtype == torch.bfloat16 else p for k, p in parts.items()}
    add(f"compressed_{name}", parts, compressor.decompress(wide, scheme)["weight"])


if __name__ == "__main__":
    torch.manual_seed(1)
    add_mlx("nvfp4", mode="nvfp4")
    add_mlx("nvfp4_global", has_global=True, mode="nvfp4")
    add_mlx("nvfp4_narrow", columns=96, mode="nvfp4")
    add_mlx("mxfp4", mode="mxfp4")
    add_mlx("mxfp8", mode="mxfp8")
    add_mlx("int4", bits=4, group_size=64)
    add_mlx("int4_f16", mx.float16, bits=4, group_size=128)
    add_mlx("int4_f32", mx.float32, bits=4, group_size=32)
    add_mlx("int8", bits=8, group_size=32)
    add_modelopt()
    add_compressed_tensors("nvfp4_global", "NVFP4A16", "nvfp4-pack-quantized")
    add_compressed_tensors("mxfp4", "MXFP4A16", "mxfp4-pack-quantized")
    add_compressed_tensors("mxfp8", "MXFP8A16", "mxfp8-quantized")
    add_compressed_tensors("int4", "W4A16", "pack-quantized")
    add_compressed_tensors("int8", "W8A16", "pack-quantized")
    add_compressed_tensors("int8_bytes", "W8A8", "int-quantized")
    FOLDER.mkdir(exist_ok=True)
    save_file(tensors, FOLDER / "model.safetensors", metadata)
    (FOLDER / "config.json").write_text(json.dumps({"quantization": mlx_config}) + "\n")
