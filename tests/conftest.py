"""Where the tests find the build and the small real model."""

import os
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parent.parent
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build_dir() -> Path:
    """build/, or the folder that IDEM_BUILD_DIR names."""
    return Path(os.environ.get("IDEM_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def idem_binary(build_dir: Path) -> Path:
    binary = build_dir / "idem"
    assert binary.is_file(), f"{binary} is missing; scripts/test builds it"
    return binary


@pytest.fixture(scope="session")
def smollm2() -> Path:
    """The folder of SmolLM2-135M-Instruct, downloaded once into the Hugging Face cache."""
    wanted = ["config.json", "generation_config.json", "model.safetensors"]
    wanted += ["special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"]
    try:
        folder = Path(snapshot_download(SMOLLM2, allow_patterns=wanted, local_files_only=True))
        if all((folder / name).is_file() for name in wanted):
            return folder
    except FileNotFoundError:
        pass
    return Path(snapshot_download(SMOLLM2, allow_patterns=wanted))
