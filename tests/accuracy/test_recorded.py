"""Quick checks against the oracles' recorded outputs."""

import json

import numpy as np

from tests.accuracy.engines import TOLERANCE, idem_logits
from tests.accuracy.record import RECORDED, write_blocks


def test_smollm2_gives_the_logits_that_transformers_gave(build_dir, smollm2):
    recorded = json.loads((RECORDED / "smollm2.json").read_text())
    logits = idem_logits(build_dir, smollm2, [recorded["tokens"]], "f32").astype(np.float64)
    assert logits.argmax(1).tolist() == recorded["best"]
    assert np.abs(logits.max(1) - recorded["best_logit"]).max() < TOLERANCE
    assert np.abs(logits.mean(1) - recorded["mean_logit"]).max() < TOLERANCE


def test_the_recorded_blocks_are_what_the_gguf_package_writes(tmp_path):
    write_blocks(tmp_path / "blocks.gguf")
    assert (tmp_path / "blocks.gguf").read_bytes() == (RECORDED / "blocks.gguf").read_bytes()
