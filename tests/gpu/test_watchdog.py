"""No submission is long enough for a watchdog: real models' shapes, on a device that only counts."""

import json
import math
import os
import subprocess

import gguf
import make_model
import numpy as np
import pytest
from shapes import plain, qwen

LARGEST = 200e9
# The devices of submission_report.cpp. The integrated one does about 0.5 TFLOP/s, so it must have far less.
LIMITS = {"vulkan": LARGEST, "metal": LARGEST, "cuda": LARGEST, "unsplit": LARGEST, "integrated": 16e9}
UNITS = 96


def dense(title, shape, layers):
    return plain.family(title, "llama", shape, range(1, layers + 1), 128256)


# A few layers have every launch that the whole model has.
MODELS = {
    "headline": (qwen.ROUTED, 4),
    "whole headline": (qwen.ROUTED, 40),
    "70B": (dense("Llama 3.3 70B", plain.Shape(8192, 28672, 64, 8), 80), 1),
    "405B": (dense("Llama 3.1 405B", plain.Shape(16384, 53248, 128, 8), 126), 1),
    "windows": (make_model.FAMILIES["gemma3"], 6),
}


def write_zeros(path, family, layers):
    rows = family.vocabulary * layers // family.layers[-1] // 64 * 64
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(make_model, "random_weights", lambda *_: np.empty(rows))
        patch.setattr(gguf.GGUFWriter, "write_tensor_data", lambda *_: None)
        make_model.write_model(path, layers, family.experts, "q4_k_m", 0, family=family)
    os.truncate(path, 24 << 30)
    return family.tensors(layers, family.experts, rows)


def layer_flops(tensors, layers):
    """What a token costs in each layer's matrices, of which eight experts' count."""
    matrices = [t for t in tensors if (len(t.shape) > 1 and "conv" not in t.name) or "gate_inp_shexp" in t.name]
    return [
        sum(2 * math.prod(t.shape[:2]) * (8 if len(t.shape) > 2 else 1) for t in matrices if f"blk.{i}." in t.name)
        for i in range(layers)
    ]


def attention_flops(model, tokens, depth):
    family, layers = MODELS[model]
    keys = family.keys(layers, family.experts)
    seen = np.arange(depth + 1, depth + tokens + 1)
    if model == "windows":
        pairs = seen.sum() + 5 * np.minimum(seen, keys["attention.sliding_window"]).sum()
    else:
        pairs = seen.sum() * (layers // 4 if family is qwen.ROUTED else layers)
    return 4 * keys["attention.head_count"] * keys["attention.key_length"] * int(pairs)


QUICK = [("headline", "vulkan")]
FULL = [
    *((model, device) for model in ["headline", "70B", "windows"] for device in LIMITS),
    ("405B", "vulkan"),
    ("405B", "metal"),
    ("whole headline", "vulkan"),
]


@pytest.mark.parametrize(
    ("model", "device"), [pair if pair in QUICK else pytest.param(*pair, marks=pytest.mark.full) for pair in FULL]
)
def test_no_submission_is_long(build, tmp_path, model, device):
    if not (build / "bin/submission_report").exists():
        pytest.skip("it is built with the emulator")
    tensors = write_zeros(tmp_path / "model.gguf", *MODELS[model])
    command = [build / "bin/submission_report", tmp_path / "model.gguf", device]
    output = subprocess.check_output(command, env=os.environ | {"HONE_HOME": str(tmp_path)}, text=True)
    parts = {part["part"]: part for part in map(json.loads, output.splitlines())}

    assert len(parts) == 12
    for name, part in parts.items():
        assert 0 < part["largest"] <= LIMITS[device], name
        assert part["replays"] == 0 or device != "unsplit", name

    # Splitting loses and repeats nothing. After its attention, the last layer computes only the token with logits.
    *others, last = layer_flops(tensors, MODELS[model][1])
    for depth in [0, 65536, 262144]:
        one, few, prompt = (parts[f"{tokens} at {depth}"] for tokens in [1, 16, 2048])
        for tokens, step in [(1, one), (16, few), (2048, prompt)]:
            assert step["attention"] == attention_flops(model, tokens, depth)
        each_token = (prompt["matmuls"] - one["matmuls"]) / 2047
        assert each_token == (few["matmuls"] - one["matmuls"]) / 15
        assert sum(others) < each_token <= sum(others) + last

        if device == "integrated":
            continue
        # Nor is it finer than it need be, and each launch of attention has a block for every multiprocessor.
        assert prompt["submissions"] <= 3 * math.ceil((prompt["matmuls"] + prompt["attention"]) / LARGEST)
        assert one["submissions"] == 1
        if device != "unsplit":
            assert one["replays"] == 1
            assert prompt["attention_blocks"] / prompt["attention_launches"] >= 0.75 * UNITS
