"""The real model against transformers. `pytest -s` prints the figures of docs/performance.md."""

import numpy as np
import pytest

from bench import peer
from bench.models import smollm2_gguf
from tests.accuracy.engines import TOLERANCE, idem_logits, peer_identity, peer_logits

pytestmark = pytest.mark.full

KL_RATIO = 1.15


@pytest.fixture(scope="module")
def text(oracle, smollm2):
    return oracle.sample_text(smollm2, count=4, length=1024)


@pytest.mark.parametrize("source", ["safetensors", "gguf"])
def test_unquantised_logits_match(build_dir, oracle, smollm2, text, source):
    model = smollm2 if source == "safetensors" else smollm2_gguf("bf16")
    logits = idem_logits(build_dir, model, text, "f32")
    error = np.abs(logits - oracle.logits(smollm2, text)).max()
    print(f"\n{source}, f32 cache: largest difference {error:.2e}")
    assert error < TOLERANCE


def test_the_16_bit_cache_costs_little(build_dir, oracle, smollm2, text):
    kl = oracle.mean_kl(
        oracle.logits(smollm2, text), idem_logits(build_dir, smollm2, text, "int16")
    )
    print(f"\nsafetensors, 16-bit cache: KL {kl:.2e}")
    # A hundredth of the 3e-3 that 8-bit activations cost any engine on this model.
    assert kl < 3e-5


@pytest.mark.parametrize("kind", ["q8_0", "q5_0", "q4_0", "q4_k_m"])
def test_quantised_kl_is_within_llama_cpps(build_dir, oracle, smollm2, text, kind):
    model = smollm2_gguf(kind)
    truth = oracle.logits(smollm2, text, weights=model)

    def measure_peer(out):
        out.write_text(repr(oracle.mean_kl(truth, peer_logits(model, text))))

    key = oracle.cache_key(text, peer.digest(model), peer_identity())
    theirs = float(peer.cached(f"accuracy/{key}.kl", measure_peer).read_text())
    ours = oracle.mean_kl(truth, idem_logits(build_dir, model, text, "int16"))
    print(f"\n{kind}: KL {ours:.2e}, llama.cpp {theirs:.2e}, ratio {ours / theirs:.2f}")
    # A wrong oracle would be far from both engines alike, and so pass on the ratio alone.
    assert theirs < 0.02
    assert ours <= KL_RATIO * theirs
