"""Weights of one and two bits, rotated weights, NVFP4 and FP8, as their makers publish them."""

import json
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from agreement import score_with_peer
from converters import PLAIN
from safetensors.torch import load_file, save_file
from test_logits import TOKENS, assert_match
from test_quantised import divergence

WIDE = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 512}
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def fp8(tile, suffix="_scale_inv"):
    """A scale for each tile of that shape. Zero stands for all rows, or all columns."""

    def pack(weight):
        height, width = (part or whole for part, whole in zip(tile, weight.shape, strict=True))
        scales = torch.nn.functional.max_pool2d(weight.abs()[None], (height, width), ceil_mode=True)[0] / 448
        spread = scales.repeat_interleave(height, 0).repeat_interleave(width, 1)[: weight.shape[0], : weight.shape[1]]
        codes = (weight / spread).to(torch.float8_e4m3fn)
        return {"": codes, suffix: scales if any(tile) else scales.reshape(())}, codes.float() * spread

    return pack


def nvfp4(reciprocal):
    def pack(weight):
        whole = weight.abs().max() / (6 * 448)
        groups = weight.unflatten(1, (-1, 16))
        scales = (groups.abs().amax(2) / 6 / whole).to(torch.float8_e4m3fn)
        spread = scales.float()[..., None] * whole
        codes = ((groups / spread)[..., None] - E2M1).abs().argmin(3)
        packed = (codes.flatten(1)[:, ::2] | codes.flatten(1)[:, 1::2] << 4).to(torch.uint8)
        parts = {"_packed": packed, "_global_scale": 1 / whole[None]} if reciprocal else {"": packed, "_scale_2": whole}
        return parts | {"_scale": scales}, (E2M1[codes] * spread).flatten(1)

    return pack


def compressed(form, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": {"type": "float"} | weights}}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups}


FORMS = {
    "fp8 in tiles": (fp8((128, 128)), {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "fp8 with one scale": (fp8((0, 0)), {"quant_method": "fp8"}),
    "fp8 by rows": (fp8((1, 0), "_scale"), compressed("float-quantized", num_bits=8, strategy="channel")),
    "nvfp4 by ModelOpt": (nvfp4(False), {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
    "nvfp4 compressed": (nvfp4(True), compressed("nvfp4-pack-quantized", num_bits=4, group_size=16)),
}


def rewritten(source, folder, tensors, **settings):
    shutil.copytree(source, folder)
    save_file({name: t.contiguous() for name, t in tensors.items()}, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | settings))
    return folder


@pytest.fixture(scope="module", params=FORMS)
def packed(request, tiny_model, tmp_path_factory):
    """A quantised folder, and Transformers' logits for the weights that it stands for."""
    import transformers

    pack, settings = FORMS[request.param]
    source, out = tiny_model("qwen3moe", **WIDE, moe_intermediate_size=128).folder, tmp_path_factory.mktemp("packed")
    rounded = load_file(source / "model.safetensors")
    stored = dict(rounded)
    for name in [name for name in rounded if name.endswith("_proj.weight")]:
        parts, rounded[name] = pack(stored.pop(name))
        stored |= {name + suffix: part for suffix, part in parts.items()}
    module = transformers.AutoModelForCausalLM.from_pretrained(rewritten(source, out / "rounded", rounded))
    expected = module(torch.tensor([TOKENS])).logits[0].detach().numpy()
    return rewritten(source, out / "packed", stored, quantization_config=settings), expected


def test_safetensors(packed, logits):
    folder, expected = packed
    assert_match(logits(folder, TOKENS), expected)
    assert divergence(logits(folder, TOKENS, "f32"), expected) <= 2e-3


@pytest.mark.full
def test_their_ggufs(packed, converter, logits, tmp_path):
    folder, expected = packed
    path = converter(folder, tmp_path / "out", ["--outtype", "auto"], PLAIN)
    assert divergence(logits(path, TOKENS), expected) <= 1e-3  # it rounds the other tensors to 16 bits


def assert_agrees_with_llama_cpp(llama_cpp, logits, path):
    theirs = score_with_peer(llama_cpp, path, Path(__file__), 256, 1, ["-t", "1"], path.parent)
    tokens = theirs.tokens[0, :-1].tolist()
    exact, ours = (logits(path, tokens, runner, outputs=theirs.scored) for runner in ("reference", "auto"))
    assert divergence(theirs.rows(), exact) <= 5e-3
    assert divergence(ours, exact) <= 5e-3


@pytest.mark.full
@pytest.mark.parametrize("kind", ["Q1_0", "Q2_0", "TQ1_0", "TQ2_0"])
def test_one_and_two_bits(tiny_model, llama_cpp, logits, tmp_path, kind):
    command = [llama_cpp / "llama-quantize", tiny_model("qwen3", **WIDE).gguf, tmp_path / "m.gguf", kind]
    assert kind.lower() in subprocess.run(command, capture_output=True, check=True, text=True, errors="replace").stderr
    assert_agrees_with_llama_cpp(llama_cpp, logits, tmp_path / "m.gguf")


@pytest.mark.full
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("family", ["qwen3", "qwen35"])
def test_rotated_weights(tiny_model, converter, llama_cpp, logits, tmp_path, family, signed):
    """The rotation changes no logit. The converter turns its manifest into the GGUF's keys."""
    model, size = tiny_model(family, tie_word_embeddings=False), 32
    hadamard = torch.tensor([[(-1.0) ** (i & j).bit_count() for j in range(size)] for i in range(size)]) / size**0.5
    tensors, signs, records = load_file(model.folder / "model.safetensors"), {}, []
    for name, weight in tensors.items():
        if name.endswith(("_proj.weight", "embed_tokens.weight", "lm_head.weight", "proj_qkv.weight", "proj_z.weight")):
            width = weight.shape[1]
            own = signs.setdefault(width, np.random.default_rng(width).choice([1, -1 if signed else 1], width).tolist())
            tensors[name] = ((weight * torch.tensor(own)).unflatten(1, (-1, size)) @ hadamard).flatten(1)
            records.append({"name": name, "axis": -1} | ({"role": "inverse-after-lookup"} if "embed" in name else {}))
    folder = rewritten(model.folder, tmp_path / "rotated", tensors)
    transform = {"name": "normalized-signed-sylvester-walsh-hadamard", "block_size": size}
    manifest = {"schema_version": 2, "kind": "hadamard-weight-fold", "status": "requires-matching-runtime"}
    manifest |= {
        "transform": transform | {"sign_mode": "explicit" if signed else "identity"},
        "signs": signs,
        "tensors": records,
    }
    (folder / "hadamard_packing.json").write_text(json.dumps(manifest))
    path = converter(folder, tmp_path / "out", ["--no-mtp"] if family == "qwen35" else [], PLAIN)
    assert "prism.hadamard.version" in gguf.GGUFReader(path).fields
    assert_match(logits(path, TOKENS, "f32"), model.logits(TOKENS))
    assert_agrees_with_llama_cpp(llama_cpp, logits, path)
