"""A model is split between an emulated card and the CPU, and streams experts from the disk, under one --memory."""

import re
import subprocess

import pytest
from harness import CHAT, Server

UNITS = {"KiB": 2**10, "MiB": 2**20}


def size_in(text, pattern):
    number, unit = re.search(pattern.format(r"([\d.]+) ([KM]iB)"), text).groups()
    return int(float(number) * UNITS[unit])


@pytest.mark.full
def test_streaming_changes_no_bit_of_a_split_model(hone, build, tiny_model, tmp_path_factory, monkeypatch):
    if not (build / "emulator").exists():
        pytest.skip("the emulator is for x86-64 Linux")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "emulator"))
    model = [tiny_model("qwen35moe").gguf, "--tuning", "off", "--ctx", "512", "--disk-cache", "0"]

    def serve(*options):
        with Server([hone, "serve", *model, "--port", 0, *options], tmp_path_factory.mktemp("server")) as server:
            reply = server.ask(CHAT, "Go on.", 8, temperature=0, logprobs=True, top_logprobs=20)["choices"]
            return reply, server.http.get("/status").json(), server.log.read_text()

    memory = serve("--device", "cuda:0=32MiB")[1]["memory"]
    card = ["--device", f"cuda:0={memory['scratch'] + memory['weights']}"]  # experts must make way for state
    resident, roomy, log = serve(*card)
    experts = size_in(log, "{} of experts")
    refusal = subprocess.run(
        [hone, "run", *model, *card, "--memory", "1KiB", "-p", "Hi"], capture_output=True, text=True
    )
    budget = size_in(refusal.stderr, "the model needs {}") - experts // 2

    streamed, tight, tight_log = serve(*card, "--memory", budget)
    assert streamed == resident
    assert re.search(r"\S+ \S+ on cuda:0.*on the CPU", log)[0] + ", which caches" in tight_log
    assert "the disk allows" in tight_log
    assert roomy["totals"]["expert_read_bytes"] == 0 < tight["totals"]["expert_missed_bytes"]
    assert tight["totals"]["expert_missed_bytes"] <= tight["totals"]["expert_read_bytes"]
    assert tight["memory"]["weights"] < roomy["memory"]["weights"]
    assert tight["memory"]["budget"] <= budget
    assert "limits the context" not in tight_log
