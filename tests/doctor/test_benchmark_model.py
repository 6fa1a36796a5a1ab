"""The model that the doctor makes in memory is the one that bench/make_model.py writes."""

import json
import subprocess

import make_model
import numpy as np
import pytest
from shapes import qwen


def ask(build, *arguments):
    return json.loads(subprocess.check_output([build / "bin/doctor_probe", *arguments]))


@pytest.mark.parametrize("layers", [4, 40])
def test_its_keys_and_tensors(build, layers):
    ours = ask(build, "tensors", str(layers))
    keys = {f"qwen35moe.{key}": value for key, value in qwen.keys(layers, 256).items() if "sections" not in key}
    assert ours["keys"] == {"general.architecture": "qwen35moe", **keys}

    tensors = qwen.tensors(layers, 256, make_model.VOCAB_PER_LAYER * layers // 64 * 64)
    assert set(ours["tensors"]) == {tensor.name for tensor in tensors}
    for tensor in tensors:
        kind, shape, mean, deviation = ours["tensors"][tensor.name]
        assert kind == make_model.choose_type(qwen.ROUTED, tensor, "q4_k_m", layers).name
        assert shape == list(tensor.shape[::-1])
        assert mean == pytest.approx(tensor.mean, abs=0.05 * tensor.std)
        assert deviation == pytest.approx(tensor.std, rel=0.15)


@pytest.mark.full
def test_its_routing_is_as_even(build, tmp_path):
    make_model.write_model(tmp_path / "model.gguf", 4, 256, "q4_k_m", 0)
    ours, theirs = np.array(ask(build, "routing")), np.array(ask(build, "routing", tmp_path / "model.gguf"))
    (tmp_path / "model.gguf").unlink()
    assert ours.min() > 0
    assert ours.std() == pytest.approx(theirs.std(), rel=0.25)
