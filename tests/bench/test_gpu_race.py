"""bench/gpu.py, with a stand-in for Hone's list of devices, and the bundle that carries it."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import make_model
import pytest
from doctor_reports import Report

ROOT = Path(__file__).resolve().parents[2]
CARD = {"gpus": [{"device": "cuda:0", "software": False}], "unusable": {"vulkan": "no driver"}}
NO_CARD = {"gpus": [{"device": "vulkan:0", "software": True}], "unusable": {"cuda": "NVRTC is missing"}}


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def race(folder, hardware, serve, *arguments):
    """Both servers are the shell command `serve`, which is given their arguments."""
    hone = script(folder / "hone", f"""[ "$1" = hardware ] && echo '{json.dumps(hardware)}' && exit\nshift\n{serve}""")
    command = [sys.executable, ROOT / "bench/gpu.py", "--hone", hone, "--model", "model.gguf", *arguments]
    command += ["--llama-server", script(folder / "peer", f"shift\n{serve}")]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("hardware", "arguments", "cause"),
    [(NO_CARD, [], "NVRTC is missing"), (CARD, ["--api", "cuda", "vulkan"], "no driver"), (CARD, [], "through cuda")],
    ids=["no GPU", "none of a named API", "a server fails"],
)
def test_it_fails_when_nothing_was_raced(tmp_path, hardware, arguments, cause):
    (tmp_path / "model.gguf").touch()
    done = race(tmp_path, hardware, "exit 1", *arguments)
    assert done.returncode == 1
    assert "nothing was raced" in done.stderr and cause in done.stderr


@pytest.mark.full
def test_a_race_gives_figures(hone, tmp_path):
    make_model.write_model(tmp_path / "model.gguf", 4, 8, "q4_k_m", 0)
    port = 'model=$1; while [ "$1" != --port ]; do shift; done'
    serve = f'{port}; exec {hone} serve "$model" --port "$2" --device cpu --tuning off --disk-cache 0'
    done = race(tmp_path, CARD, serve, "--depth", "64", "--prefill", "32", "--decode", "16", "--rounds", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads((tmp_path / "gpu-results/report.json").read_text())["cuda"]["figures"]
    assert figures["hone"]["decode_per_s"] > 0 and figures["llama.cpp"]["decode_per_s"] > 0


@pytest.mark.full
def test_the_bundle_is_small_and_tests_a_gpu(llama_cpp_source, lavapipe_variables, tmp_path):
    bundle = Path(subprocess.check_output([ROOT / "scripts/gpu-bundle"], text=True).strip())
    left_out = [f"--exclude=./{name}" for name in ("build", "docs", "models", ".git")]
    peer = subprocess.check_output(["tar", "-cz", *left_out, "-C", llama_cpp_source, "."])
    checkout = subprocess.check_output(["git", "archive", "HEAD"], cwd=ROOT)  # which is uploaded too
    assert bundle.stat().st_size + len(peer) + len(checkout) <= 64 << 20

    with tarfile.open(bundle) as archive:
        archive.extractall(tmp_path, filter="data")
    tree = tmp_path / "hone-gpu"
    for program in [tree / "bin/hone", *(tree / "libexec/hone").iterdir()]:
        assert "hone-toolchains" not in subprocess.check_output(["ldd", program], text=True, env={"PATH": os.defpath})
    variables = {"HOME": tmp_path, "VK_DRIVER_FILES": lavapipe_variables["VK_DRIVER_FILES"]}
    command = [tree / "bin/hone", "doctor", "--full", "--time-limit", "60", "--output", tmp_path / "report.tar.gz"]
    subprocess.run(command, env=variables, check=True)
    report = Report(tmp_path / "report.tar.gz")
    assert report.passed("vulkan:0") >= {"limits", "operators"}
    assert report.rows(device="cpu", step="speed")[0]["result"] == "skipped"

    imports = "import gpu, race, make_model; assert make_model.gguf.__file__.startswith(str(gpu.HERE))"
    subprocess.run([sys.executable, "-c", imports], cwd=tree / "bench", check=True)
