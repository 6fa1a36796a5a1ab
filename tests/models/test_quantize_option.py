"""`--quantize` gives a 16-bit model llama-quantize's mix of types, once."""

import json
import re
import subprocess
from pathlib import Path

import gguf
import pytest

WIDE = {"hidden_size": 256, "num_attention_heads": 4}  # whole blocks of K-quants
RUN = ["--tuning", "off", "-p", "Hi.", "--max-tokens", "8", "--temp", "0"]


def kept(home):
    return sorted((home.folder / "home/cache/quantized").glob("*.weights"))


def divergence(home, model, base, *flags, tokens=300):
    options = ["--text", Path(__file__), "--max-tokens", tokens, "--ctx", 512, "--tuning", "off"]
    return home.report("eval", model, "--base", base, *options, *flags)["divergence"]


def test_more_bits_come_closer(home, tiny_model):
    model = tiny_model("llama", **WIDE).folder
    found = [divergence(home, model, model, "--quantize", mix) for mix in ("q8_0", "q6_k", "q5_k_m", "q4_k_m")]
    assert 0 < found[0] < found[1] < found[2] < found[3] < 0.1
    assert len(kept(home)) == 4


@pytest.mark.parametrize(
    "family", ["qwen35moe", *(pytest.param(name, marks=pytest.mark.full) for name in ("gemma4", "gpt-oss"))]
)
def test_both_formats_give_one_model(home, tiny_model, family):
    model = tiny_model(family)
    found = [divergence(home, path, path, "--quantize", "q8_0") for path in (model.gguf, model.folder)]
    assert 0 < found[0] < 0.1
    assert found[1] == pytest.approx(found[0], rel=0.5)


def test_the_file_is_kept_and_never_misread(home, tiny_model, tmp_path):
    model = home.put("mon modèle.gguf", tiny_model("llama", **WIDE).gguf)

    def run():
        done = home.run("run", model, "--quantize", "Q4_K_M", *RUN)
        assert done.returncode == 0, done.stderr
        return done.stdout, "quantising" in done.stderr

    reply, wrote = run()
    assert wrote
    assert run() == (reply, False)
    (file,) = kept(home)
    file.write_bytes(bytes(file.stat().st_size))
    assert run() == (reply, True)

    max(gguf.GGUFReader(model, "r+").tensors, key=lambda tensor: tensor.n_bytes).data[0] *= 2
    assert run()[1]
    assert home.report("cache")["quantized_bytes"] > 2 * file.stat().st_size - 1


def test_a_quantised_model_is_refused(home, tiny_model, tmp_path):
    from tiny_gguf import write_gguf

    keys, tensors = tiny_model("llama").gguf_contents()
    types = {name: gguf.GGMLQuantizationType.Q8_0 for name, tensor in tensors.items() if tensor.ndim == 2}
    packed = {name: gguf.quantize(tensors[name], kind) for name, kind in types.items()}
    path = write_gguf(tmp_path / "q8.gguf", "llama", keys, tensors | packed, types)
    assert "quantised already" in home.run("run", path, "--quantize", "q4_k_m", *RUN).stderr


@pytest.mark.full
def test_as_close_as_llama_quantize(home, real_model, converter, llama_cpp, tmp_path):
    whole, theirs = converter(real_model, tmp_path / "whole"), tmp_path / "theirs.gguf"
    subprocess.run([llama_cpp / "llama-quantize", whole, theirs, "Q4_K_M"], capture_output=True, check=True)
    ours = divergence(home, whole, whole, "--quantize", "q4_k_m", tokens=2000)
    assert ours < 1.1 * divergence(home, theirs, whole, tokens=2000)

    def matmuls(*arguments):
        plan = json.loads(home.run("tune", *arguments, "--explain", "--json").stdout)["explanation"]
        return re.findall(r"matmul \w+ \d+x\d+", plan)

    assert matmuls(whole, "--quantize", "q4_k_m") == matmuls(theirs)
