"""Giving --memory what its error asks for is enough."""

import re
import subprocess

import pytest

FULL = pytest.mark.full
VERBS = {
    "run": ["--raw", "-p", "word " * 200, "--max-tokens", "2"],
    "eval": ["--text", __file__, "--max-tokens", "100"],
    "bench": ["--prefill", "8", "--decode", "2", "--rounds", "1"],
    "tune": ["--budget", "1"],
}


def asked_for(message):
    return re.search(r"the model needs ([\d.]+ \w+)", message)[1]


@pytest.fixture
def attempt(hone):
    def run(verb, model, memory, *options):
        command = [hone, verb, model, *VERBS[verb], "--threads", "1", "--memory", str(memory), *options]
        return subprocess.run(command, input="", capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("verb", "family", "options"),
    [
        ("run", "llama", []),
        ("run", "qwen35moe", []),
        ("eval", "llama", []),
        pytest.param("run", "gemma3", [], marks=FULL),
        pytest.param("run", "gpt-oss", ["--ctx", "1100"], marks=FULL),
        pytest.param("bench", "qwen35moe", [], marks=FULL),
        pytest.param("tune", "llama", [], marks=FULL),
    ],
)
def test_the_first_figure_is_enough(attempt, tiny_model, verb, family, options):
    model = tiny_model(family).gguf
    message = attempt(verb, model, "1KiB", "--device", "cpu", *options).stderr
    assert f"give --memory {asked_for(message).replace(' ', '')}," in message
    done = attempt(verb, model, asked_for(message), "--device", "cpu", *options)
    assert done.returncode == 0, done.stderr
    assert "limits the context" not in done.stderr


def test_every_refusal_names_that_figure(attempt, tiny_model):
    """Halves the gap between too little and enough, down to a budget with room for all but a conversation."""
    model, low, high = tiny_model("llama").gguf, 0, 2**26
    figures = set()
    while high - low > 2**15:
        middle = (low + high) // 2
        done = attempt("run", model, middle, "--device", "cpu", "-p", "Hi")
        if done.returncode == 0:
            high = middle
        else:
            low = middle
            figures.add(asked_for(done.stderr))
    assert len(figures) == 1


@FULL
@pytest.mark.parametrize("device", ["cuda:0", "auto"])
def test_with_a_gpu(attempt, build, tiny_model, monkeypatch, device):
    if not (build / "emulator").exists():
        pytest.skip("the emulator is for x86-64 Linux")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "emulator"))
    model, options = tiny_model("llama").gguf, ["--device", device, "-p", "Hi"]
    done = attempt("run", model, asked_for(attempt("run", model, "1KiB", *options).stderr), *options)
    assert done.returncode == 0, done.stderr
