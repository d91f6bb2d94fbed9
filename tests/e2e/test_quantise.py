"""Quantising on import, by `create` and by a tag."""

import json
import shutil
import struct

from e2e.harness import user
from e2e.mock_servers import hub_pages, serve_pages

# On any machine, with any number of cores.
SMOLLM2_Q4_K_M = "sha256:51711524f7fc715823ed371ff18db8ac06aae5d2fe5e397b971fcf6da386ff3e"
GREEDY = {"temperature": 0, "num_predict": 40}


def layers_of(idem, path):
    manifest = json.loads((idem.store / "manifests" / path).read_text())
    return {layer["name"]: layer["digest"] for layer in manifest["layers"]}


def blob(idem, digest):
    return idem.store / "blobs" / digest.replace(":", "-")


def test_a_tag_gives_a_model_that_reads_and_stops_as_its_source(fresh_idem, idem, server, smollm2):
    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    name = f"hf.co/{repository}:q4_K_M"
    with serve_pages(hub_pages(repository, smollm2)) as (hub, _):
        pulled = fresh_idem.succeed("pull", name, HF_ENDPOINT=hub)
    assert "quantizing BF16 model to Q4_K_M: 100%" in pulled.stderr

    ours = layers_of(fresh_idem, name.replace(":", "/"))
    source = layers_of(idem, "registry.ollama.ai/library/smol/latest")
    assert ours.pop("model.safetensors") == SMOLLM2_Q4_K_M
    assert not blob(fresh_idem, source.pop("model.safetensors")).exists()
    assert ours == source

    ask = {"messages": [user("What is the capital of France?")], "options": GREEDY}
    with fresh_idem.serve() as quantised:
        [listed] = quantised.ollama.list().models
        reply = quantised.ask("chat", model=name, **ask)
        assert quantised.rendered("chat", model=name, **ask) == server.rendered(
            "chat", model="smol", **ask
        )
    assert listed.details.quantization_level == "Q4_K_M" and listed.size < 110e6
    assert "Paris" in reply["message"]["content"] and reply["done_reason"] == "stop"


def test_a_pull_keeps_the_source_if_another_model_uses_it(fresh_idem, tiny_folder):
    with serve_pages(hub_pages("some/tiny", tiny_folder)) as (hub, _):
        fresh_idem.succeed("pull", "hf.co/some/tiny", HF_ENDPOINT=hub)
        fresh_idem.succeed("pull", "hf.co/some/tiny:NVFP4", HF_ENDPOINT=hub)
    fresh_idem.create("made", f"FROM {tiny_folder}", "-q", "nvfp4")
    assert layers_of(fresh_idem, "hf.co/some/tiny/NVFP4") == layers_of(
        fresh_idem, "registry.ollama.ai/library/made/latest"
    )
    for name in ("hf.co/some/tiny", "made"):
        fresh_idem.succeed("run", name, "Hi", "--option", "num_predict=2")


def test_create_streams_progress_and_keeps_the_parents_defaults(fresh_idem, tiny_folder):
    fresh_idem.create("parent", f"FROM {tiny_folder}\nSYSTEM Be brief.")
    with fresh_idem.serve() as server:
        events = list(server.ollama.create("child", from_="parent", quantize="q8_0", stream=True))
        assert "Be brief." in server.rendered("chat", model="child", messages=[user("Hi")])
        again = server.post("create", model="twice", quantize="q4_K_S", **{"from": "child"})
    bar = [event for event in events if event.status == "quantizing F32 model to Q8_0"]
    done = [event.completed for event in bar]
    assert done == sorted(done) and done[0] < done[-1] == bar[-1].total
    assert events[-1].status == "success"
    assert again.status_code == 400 and "quantised already, as Q8_0" in again.text


def test_a_refusal_leaves_nothing_half_made(fresh_idem, tiny_folder, tmp_path):
    broken = shutil.copytree(tiny_folder, tmp_path / "broken")
    with (broken / "model.safetensors").open("r+b") as file:
        file.seek(1 << 20)
        file.write(struct.pack("<f", float("nan")))
    (tmp_path / "Modelfile").write_text(f"FROM {broken}")
    for mix, cause in [("q2_K", "expected q8_0, q4_K_M"), ("q8_0", '"token_embd.weight"')]:
        done = fresh_idem.command("create", "m", "-f", tmp_path / "Modelfile", "-q", mix)
        assert done.returncode == 1 and cause in done.stderr
    assert not list((fresh_idem.store / "blobs/idem-partial").iterdir())
    assert fresh_idem.succeed("list").stdout.count("\n") == 1
