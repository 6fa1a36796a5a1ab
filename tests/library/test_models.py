"""`hone models`: other programs' stores, removal, and what fits."""

import json
import struct
from contextlib import closing

import huggingface_hub
import pytest
from mock_hub import REPO, MockHub

GIB = 2**30


@pytest.fixture
def gguf(tiny_model):
    return tiny_model("llama").gguf


@pytest.fixture
def hub(home, gguf):
    with closing(MockHub()) as hub:
        hub.files = {"tiny-Q4_K_M.gguf": gguf.read_bytes(), "tiny-Q8_0.gguf": gguf.read_bytes() + b"\0"}
        home.variables |= {"HF_ENDPOINT": hub.endpoint, "HF_HUB_OFFLINE": ""}
        yield hub


def test_finds_what_other_programs_hold_and_removes_none_of_it(home, hub, gguf, tiny_model):
    held = {
        "a/plain": ("Hugging Face", home.in_hub_cache("a/plain", tiny_model("llama").folder)),
        "a/b-GGUF:UD-Q4_K_XL": ("Hugging Face", home.in_hub_cache("a/b-GGUF", gguf, "b-UD-Q4_K_XL.gguf")),
        "qwen3.5-4b:Q8_0": ("LM Studio", home.put(".lmstudio/models/unsloth/Qwen3.5-4B-GGUF/Q-Q8_0.gguf", gguf)),
        "c/d_e-GGUF:Q5_0": ("llama.cpp", home.put(".cache/llama.cpp/c_d_e-GGUF_d_e-Q5_0.gguf", gguf)),
        "tiny:latest": ("Ollama", home.in_ollama("registry.ollama.ai/library/tiny/latest", gguf)),
        "hf.co/f/g:Q4_0": ("Ollama", home.in_ollama("hf.co/f/g/Q4_0", gguf)),
    }
    home.put(".lmstudio/models/unsloth/Qwen3.5-4B-GGUF/mmproj-F16.gguf", gguf)
    home.in_hub_cache("a/half", gguf, "half-00001-of-00002.gguf")
    (home.folder / ".ollama/models/manifests/hf.co/f/g/broken").write_text("{")

    assert {name: (m["source"], m["path"]) for name, m in home.listed().items()} == {
        name: (source, str(path)) for name, (source, path) in held.items()
    }
    for name, (source, path) in held.items():
        if source != "Hugging Face":
            assert home.report("pull", name)["path"] == str(path)
        refused = home.run("models", "remove", name)
        assert refused.returncode == 1 and source in refused.stderr and path.exists()
    others = {"TINY": "tiny:latest", "Qwen3.5-4B": "qwen3.5-4b:Q8_0", "f/g:q4_0": "hf.co/f/g:Q4_0"}
    others |= {"unsloth/Qwen3.5-4B-GGUF": "qwen3.5-4b:Q8_0", "b-UD-Q4_K_XL": "a/b-GGUF:UD-Q4_K_XL"}
    for alias, name in others.items():
        assert home.report("models", "default", alias)["name"] == name
    assert hub.requests == []


def test_follows_lm_studio_to_another_disk(home, gguf):
    path = home.put("disque dé/x/y/y-Q4_0.gguf", gguf)
    (home.folder / "studio").mkdir()
    (home.folder / ".lmstudio-home-pointer").write_text(f"{home.folder}/studio\r\n")
    (home.folder / "studio/settings.json").write_text(json.dumps({"downloadsFolder": str(path.parents[2])}))
    assert home.listed()["x/y:Q4_0"]["path"] == str(path)


def test_what_cannot_run_is_listed_only_on_request(home, tmp_path):
    (tmp_path / "other.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 0) + bytes(64))
    home.in_ollama("registry.ollama.ai/library/other/1b", tmp_path / "other.gguf")
    assert home.listed() == {}
    assert "architecture" in home.listed("--all")["other:1b"]["error"]
    assert home.run("models", "default", "other:1b").returncode == 1


def test_removes_its_own_downloads_one_by_one(home, hub):
    for quant in "Q4_K_M", "Q8_0":
        home.report("pull", f"{REPO}:{quant}")
    hub.commit = "b" * 40
    home.report("pull", REPO)
    assert [model["source"] for model in home.listed().values()] == ["Hone", "Hone"]

    assert home.report("models", "remove", f"{REPO}:q4_k_m")["bytes"] == len(hub.files["tiny-Q4_K_M.gguf"])
    assert list(home.listed()) == [f"{REPO}:Q8_0"]
    scan = huggingface_hub.scan_cache_dir(home.hub)
    assert not scan.warnings and scan.size_on_disk == len(hub.files["tiny-Q8_0.gguf"])
    home.report("models", "remove", REPO)
    assert not list(home.hub.glob("models--*"))


def test_repairing_another_programs_file_does_not_make_it_removable(home, hub, tmp_path):
    (tmp_path / "damaged").write_bytes(b"x" * 10)
    hub.commit = home.in_hub_cache(REPO, tmp_path / "damaged", "tiny-Q4_K_M.gguf").parent.name
    home.report("pull", REPO)
    assert not home.listed()[f"{REPO}:Q4_K_M"]["removable"]


def test_remove_takes_no_path(home, gguf):
    path = home.put("mine.gguf", gguf)
    assert "there is no model" in home.run("models", "remove", path).stderr
    assert path.exists()


def test_inspect_agrees_with_transformers(home, tiny_model):
    model = tiny_model("qwen35")
    report = home.report("models", "inspect", model.folder, "--threads", 1)
    assert (report["family"], report["quant"]) == ("qwen35", "F32")
    assert report["parameters"] == model.module.num_parameters()
    assert report["context"] == model.module.config.max_position_embeddings
    assert report["fits"] and report["decode_per_s"] > 0


@pytest.mark.parametrize(
    ("memory", "recommended", "largest"),
    [
        (4, "qwen3.5-2b:Q4_K_M", None),
        (18, "qwen3.5-9b:Q4_K_M", "UD-Q3_K_M"),
        (32, "qwen3.6-35b-a3b:UD-Q4_K_M", "UD-Q4_K_M"),
    ],
)
def test_the_catalogue_follows_the_memory(memory, recommended, largest, home):
    offers = home.report("models", "--memory", memory * GIB, "--device", "cpu", "--threads", 1)["catalogue"]
    assert [offer["name"] for offer in offers if offer["recommended"] and offer["fits"]] == [recommended]
    assert (offers[0]["quant"] if offers[0]["fits"] else None) == largest
    chats = [offer for offer in offers if offer["fits"] and "completion" in offer["capabilities"]]
    assert all(offer["bytes"] < memory * GIB and offer["context"] >= 32768 for offer in chats)
    assert {"embedding", "reranking", "insert"} <= {
        use for offer in offers if offer["fits"] for use in offer["capabilities"]
    }


def test_a_catalogue_name_is_a_repository(home, hub):
    assert "unsloth/Qwen3.5-9B-GGUF" in home.run("run", "Qwen3.5-9B", "-p", "Hi").stderr
    assert hub.requests == ["/api/models/unsloth/Qwen3.5-9B-GGUF/revision/main"]


def test_a_copy_without_the_prediction_layer_spares_the_download(home, hub, gguf):
    path = home.in_hub_cache("unsloth/Qwen3.6-35B-A3B-GGUF", gguf, "Qwen3.6-35B-A3B-UD-Q4_K_M.gguf")
    assert home.listed()["qwen3.6-35b-a3b:UD-Q4_K_M"]["path"] == str(path)
    result = home.run("run", "qwen3.6-35b-a3b", "--raw", "-p", "Hi", "--max-tokens", 1, "--tuning", "off")
    assert (result.returncode, hub.requests) == (0, [])


def test_the_chosen_default_is_what_run_uses(home, gguf):
    for name in "first", "second":
        home.in_ollama(f"registry.ollama.ai/library/{name}/latest", gguf)
    home.report("models", "default", "first")
    result = home.run("run", "--raw", "-p", "Hi", "--max-tokens", 1, "--tuning", "off", "--threads", 1)
    assert result.returncode == 0 and "the default is first:latest" in result.stderr


@pytest.mark.full
def test_tunes_after_a_download(home, hub, tmp_path):
    home.variables["HONE_HOME"] = str(tmp_path / "fresh")
    assert "Tuning" in home.run("pull", REPO, "--tune", 2).stderr
    assert any((tmp_path / "fresh/cache/kernels").iterdir())
    assert "Tuning" not in home.run("pull", REPO, "--tune", 2).stderr
