"""Finding models on the hub, and what becomes of a download that does not finish."""

import json
import subprocess
import threading

from harness import wait_for
from pulling import model as padded
from routes import get, post


def cached_bytes(machine):
    blobs = (machine.home / ".cache/huggingface/hub").glob("*/blobs/*")
    return sum(blob.stat().st_size for blob in blobs)


def installation(server, **wanted):
    return wait_for(
        lambda: next((i for i in get(server, "activity")["installations"] if wanted.items() <= i.items()), 0)
    )


def test_a_repositorys_files_are_sized_from_one_header(machine):
    hub = machine.hub
    hub.files = {"t-Q8_0.gguf": padded(0, 400_000), "t-Q4_K_M.gguf": padded(1, 200_000), "t-UD-Q4_K_M.gguf": padded(2)}
    hub.files |= {"old/t-Q8_0.gguf": padded(3, 300_000), "mmproj-F16.gguf": b"x" * 1000, "README.md": b""}
    hub.listed = [{"id": "Org/Tiny", "downloads": 7, "likes": 1}, {"id": "tiny/../x"}, {"id": "Org/Other"}]
    with machine.serve() as server:
        found = post(server, "find", words=" tiny ")["repositories"]
        assert found == [{"name": "Org/Tiny", "downloads": 7, "likes": 1}]
        assert post(server, "find", words="a&limit=1#") == {"repositories": []}
        assert "not a link" in post(server, "find", 400, words="https://other.test/Org/Tiny")

        editions = post(server, "find", words=f"{hub.endpoint}/org/tiny/blob/main/t-Q8_0.gguf?download=true")[
            "editions"
        ]
        assert [(one["name"], one["download_bytes"], one["usual"]) for one in editions] == [
            ("Org/Tiny:UD-Q4_K_M", 101_024, False),
            ("Org/Tiny:Q4_K_M", 201_000, False),
            ("hf://Org/Tiny/old/t-Q8_0.gguf", 300_000, False),
            ("Org/Tiny:Q8_0", 401_000, True),
        ]
        assert all(one["fit"]["fits"] and one["fit"]["context"] == 64 for one in editions)
        assert editions[0]["fit"]["model_bytes"] < editions[-1]["fit"]["model_bytes"]
    assert {name for name, _ in hub.header_reads} == {"t-Q4_K_M.gguf"} and not hub.downloads
    assert cached_bytes(machine) == 0


def test_a_safetensors_repository_is_sized_or_its_fault_is_named(machine, tiny_model):
    machine.hub.files = {path.name: path.read_bytes() for path in tiny_model("llama").folder.iterdir()}
    with machine.serve() as server:
        [edition] = post(server, "find", words="hf.co/Org/Tiny")["editions"]
        assert edition["download_bytes"] == sum(map(len, machine.hub.files.values())) and edition["fit"]["fits"]
        machine.hub.files["config.json"] = json.dumps({"model_type": "novel"}).encode()
        [edition] = post(server, "find", words="Org/Tiny")["editions"]
        assert "novel" in edition["problem"] and "fit" not in edition


def test_a_download_outlasts_a_kill_unless_it_was_stopped(machine):
    hub, stall = machine.hub, threading.Event()
    hub.files = {"t-Q4_K_M.gguf": padded(0), "t-Q8_0.gguf": padded(1), "t-Q6_K.gguf": padded(2)}
    hub.faults = [{"cut": 70_000}, {"barrier": stall}]
    server = machine.serve("--tuning", "off").__enter__()
    for quant in ("Q4_K_M", "Q8_0", "Q6_K"):
        post(server, "download", name=f"Org/Tiny:{quant}")
    post(server, "cancel", name="Org/Tiny:Q6_K")
    wait_for(lambda: not hub.faults)
    server.process.kill()
    server.process.wait()
    stall.set()
    with machine.serve("--tuning", "off") as server:
        installation(server, name="Org/Tiny:Q8_0", stage="done")
        assert [one["stage"] for one in get(server, "activity")["installations"]] == ["done", "done"]
        assert get(server, "library")["unfinished"] == []
    assert hub.downloads[2:] == [("t-Q4_K_M.gguf", 70_000), ("t-Q8_0.gguf", 0)]
    with machine.serve() as server:
        assert get(server, "activity")["installations"] == []


def test_deleting_an_unfinished_download_spares_what_a_whole_model_needs(machine):
    hub = machine.hub
    hub.files = {"t-Q4_K_M.gguf": padded(0), "t-Q8_0.gguf": padded(1), "mmproj-F16.gguf": b"x" * 1000}
    subprocess.run(machine.command("pull", "Org/Tiny"), check=True, capture_output=True)
    whole = cached_bytes(machine)
    hub.faults = [{"cut": 70_000}, {"status": 403}]
    assert subprocess.run(machine.command("pull", "Org/Tiny:Q8_0"), capture_output=True).returncode == 1
    with machine.serve() as server:
        assert get(server, "library")["unfinished"] == [{"name": "Org/Tiny:Q8_0", "bytes": 70_000, "total": 101_024}]
        post(server, "discard", name="Org/Tiny:Q8_0")
        library = get(server, "library")
        assert library["unfinished"] == [] and library["models"][0]["bytes"] == cached_bytes(machine) == whole
