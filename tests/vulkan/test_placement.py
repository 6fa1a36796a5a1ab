"""Models on lavapipe, whole and split, against one device."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(command, variables):
    result = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Validation" not in result.stdout, result.stdout
    return result


@pytest.mark.full
def test_split_models_agree_with_one_device(build, lavapipe):
    run([build / "bin/split_test"], lavapipe)


def test_software_is_listed_but_never_chosen(hone, lavapipe, tiny_model):
    gpus = json.loads(run([hone, "hardware", "--json"], lavapipe).stdout)["gpus"]
    assert [gpu["device"] for gpu in gpus if gpu["software"]] == ["vulkan:0"]
    bench = [hone, "bench", tiny_model("llama").gguf, "--prefill", 4, "--decode", 2, "--rounds", 1, "--json"]
    assert json.loads(run(bench, lavapipe).stdout)["device"] != "vulkan:0"
    missing = subprocess.run([*map(str, bench), "--device", "vulkan:1"], env=lavapipe, capture_output=True, text=True)
    assert missing.returncode == 1
    assert "there is no vulkan:1" in missing.stderr


@pytest.mark.full
def test_a_gpu_needs_no_clang(hone, lavapipe, tiny_model, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "libexec/hone").mkdir(parents=True)
    (tmp_path / "libexec/hone/glslang").symlink_to(hone.parents[1] / "libexec/hone/glslang")
    bench = [shutil.copy(hone, tmp_path / "bin"), "bench", tiny_model("llama").gguf, "--device", "vulkan"]
    result = run([*bench, "--prefill", 4, "--decode", 2, "--rounds", 1, "--json"], lavapipe)
    report = json.loads(result.stdout)
    assert report["device"] == "vulkan:0"
    assert report["plan"] in result.stderr
    assert "CPU" not in report["plan"]


# The bounds are twice the distance between llama.cpp and ik_llama.cpp: see docs/quality.md.
@pytest.mark.full
def test_a_real_model_split_with_the_cpu_agrees_with_the_cpu(hone, lavapipe, real_model):
    command = [hone, "eval", real_model, "--text", ROOT / "LICENSE", "--ctx", 512, "--max-tokens", 512, "--json"]
    result = run([*command, "--device", "vulkan=160MiB", "--base-device", "cpu"], lavapipe)
    assert "on the CPU" in result.stderr
    report = json.loads(result.stdout)
    assert report["divergence"] <= 2 * 0.0037
    assert 1 - report["top_agreement"] <= 2 * 0.028


@pytest.mark.full
def test_a_device_is_tuned_and_its_steps_are_counted(hone, lavapipe, tiny_model, tmp_path):
    tune = [
        hone,
        "tune",
        tiny_model("llama").gguf,
        "--device",
        "vulkan=24MiB",
        "--ctx",
        512,
    ]  # the cap makes steps small
    variables = lavapipe | {"HONE_HOME": str(tmp_path), "GALLIVM_PERF": "nopt"}
    searched = run([*tune, "--sample", "--budget", 3, "--json"], variables)
    assert "whole steps with fuse=0" in searched.stderr
    assert "fuse=" in json.loads(searched.stdout)["step"]

    counts = json.loads(run([*tune, "--explain", "--tokens", 6, "--sequences", 2, "--json"], variables).stdout)[
        "counts"
    ]
    assert counts["launches"] == counts["kernels"] > 20
    assert counts["least_weight_bytes"] <= counts["weight_bytes"]
    assert counts["estimated_s"] > 0
