"""Settings, the user's own files and the hub's token, as the interface changes them."""

import subprocess
import tomllib

import pytest
from harness import CHAT, message_of, wait_for
from routes import get, post


def configure(server, model=None, status=200, **values):
    lists = {key.replace("_", "-"): [] if value is None else [str(value)] for key, value in values.items()}
    return post(server, "config", status, model=model, values=lists)


def contexts(server):
    return {model["name"]: model["context"] for model in get(server, "activity")["hosted"] if model["status"]}


def listed(server):
    return {model["name"]: model for model in get(server, "library")["models"]}


def test_a_page_and_the_command_line_share_one_file(machine, gguf):
    machine.put("models/tiny.gguf", gguf)
    file = machine.folder / "home/data/settings.toml"
    with machine.serve_plainly("--tuning", "off") as server:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(b'\xef\xbb\xbf# Mine\r\nmodels-dir = "~/models"\r\nTemp = 0.5\r\napi-key = "secret"\r\n')
        assert get(server, "config")["general"] == {"temperature": ["0.5"]}
        configure(server, temperature=0.25)
        configure(server, "tiny", ctx=128, kv="f16")
        assert file.read_bytes().startswith(b'\xef\xbb\xbf# Mine\r\nmodels-dir = "~/models"\r\nTemp = 0.25\r\n')
        assert subprocess.check_output(machine.command("config", "get", "--model", "tiny", "ctx")) == b"128\n"
        assert get(server, "config")["models"] == [{"name": "tiny", "values": {"ctx": ["128"], "kv": ["f16"]}}]
        assert {key["name"]: key["flagged"] for key in get(server, "config")["keys"]}["threads"] == ["1"]

        before = file.read_bytes()
        assert "trained for" in configure(server, "tiny", 400, ctx=1 << 30)
        assert "expected a size" in configure(server, None, 400, ctx=64, memory="much")
        assert "cuda" in configure(server, None, 400, device="cuda:7").lower()
        assert "one model" in configure(server, None, 400, quantize="q8_0")
        for key in ("api_key", "host", "log_file", "chat_template_file", "grammar_file", "lora", "draft", "models_dir"):
            assert "a page may change" in configure(server, "tiny", 400, **{key: file})
        assert file.read_bytes() == before


@pytest.mark.parametrize("fixed", [False, True])
def test_a_change_reaches_a_loaded_model_and_reloads_it_only_if_it_must(machine, model, fixed):
    folder = machine.put(".lmstudio/models/maker/tiny", model)
    with machine.serve_plainly(*[folder] * fixed, "--tuning", "off") as server:

        def reply():
            return server.http.post(CHAT, json={"messages": [{"role": "user", "content": "Hi"}]}).json()

        name = get(server, "library")["served"][0]["name"]
        configure(server, max_tokens=3, ignore_eos=True)
        assert reply()["usage"]["completion_tokens"] == 3
        configure(server, name, max_tokens=5, temperature=0)
        assert message_of(reply()) == message_of(reply()) and reply()["usage"]["completion_tokens"] == 5
        assert "unloaded" not in server.log.read_text()

        configure(server, name, ctx=512)
        assert reply()["usage"]["completion_tokens"] == 5 and contexts(server) == {name: 512}
        configure(server, memory="1MiB")
        if fixed:
            assert "memory" in wait_for(lambda: get(server, "activity")["hosted"][0]["problem"])
        assert ("usage" in reply()) == fixed
        configure(server, memory="1GiB")
        assert "usage" in reply() and server.http.get("/status").json()["memory"]["budget"] <= 1 << 30
        assert get(server, "activity")["hosted"][0]["problem"] == ""


@pytest.mark.parametrize(
    ("general", "own"),
    [({}, {}), ({"ctx": 3000}, {}), ({"memory": "100MiB"}, {}), ({}, {"memory": "64MiB", "kv": "f32", "ctx": 900_000})],
)
def test_a_model_is_loaded_with_the_context_that_was_listed_and_previewed(machine, long_gguf, general, own):
    with machine.serve_plainly("--tuning", "off", "--model-file", long_gguf) as server:
        [name] = listed(server)
        configure(server, **general)
        preview = post(server, "preview", model=name, values={key: [str(value)] for key, value in own.items()})
        configure(server, name, **own)
        fit = listed(server)[name]["details"]["fit"]
        offered = server.http.get("/v1/models").json()["data"][0]["context_length"]
        server.ask(CHAT, "Hello", 1)
        assert contexts(server)[name] == fit["context"] == offered == preview["then"]["context"]
        assert (fit["context"] < 1 << 19) == bool(general or own) and not fit["estimated"]


def test_own_files_and_folders_are_added_as_people_paste_them(machine, gguf, model):
    first, second = (machine.put(f"my môdels/{folder}/tiny.gguf", gguf) for folder in ("a", "b"))
    weights = machine.put("my môdels/hybrid", model) / "model.safetensors"
    (first.parent / "notes.txt").write_text("Private")
    with machine.serve() as server:
        for typed, name in [
            (f' "{first}" ', "tiny"),
            (first.as_uri(), "tiny"),
            ("~/my môdels/b/tiny.gguf", "b/tiny"),
            (str(weights), "hybrid"),
        ]:
            assert post(server, "add-place", path=typed, kind="model") == {"model": name}
        assert get(server, "library")["served"][0]["name"] == "tiny"
        assert "GGUF" in post(server, "add-place", 400, path=str(first.parent / "notes.txt"), kind="model")
        assert "choose a file" in post(server, "add-place", 400, path=str(first.parent), kind="model")
        assert "no file" in post(server, "add-place", 400, path="~/gone", kind="folder")
        assert "did not download" in post(server, "remove", 400, name="tiny")
        entries = post(server, "browse", path="~/my môdels/")["entries"]
        assert {entry["name"]: entry["kind"] for entry in entries} == {"a": "folder", "b": "folder", "hybrid": "model"}
        assert [entry["path"] for entry in post(server, "browse", path=str(first))["entries"]] == [str(first)]

        for route in ("browse", "add-place"):
            proxied = server.http.post(f"/app/{route}", json={"path": "~"}, headers={"X-Forwarded-For": "192.0.2.1"})
            assert "own machine" in proxied.json()["error"]["message"]
        post(server, "forget-place", path=str(second), kind="model")
        post(server, "add-place", path=str(second.parent), kind="folder")
    assert tomllib.loads((machine.folder / "home/data/settings.toml").read_text())["models-dir"] == str(second.parent)

    second.unlink()
    second.parent.rmdir()
    with machine.serve() as server:
        assert [place["missing"] for place in get(server, "places")] == [True, False, False]
        assert list(listed(server)) == ["hybrid", "tiny"]


def test_the_hubs_token_is_private_and_goes_to_the_hub(machine, gguf):
    machine.hub.files["tiny-F32.gguf"] = gguf.read_bytes()
    machine.hub.token = "hf_secret"
    with machine.serve() as server:
        assert "401" in post(server, "find", 500, words="Org/Tiny")
        assert "spaces" in post(server, "hub-token", 400, token="two words")
        post(server, "hub-token", token=" hf_secret\r\n")
        assert len(post(server, "find", words="Org/Tiny")["editions"]) == 1
        assert get(server, "config")["hub_token"] == "hone" and "hf_secret" not in str(get(server, "config"))
        assert (machine.folder / "home/data/hub-token").stat().st_mode & 0o077 == 0
        assert subprocess.run(machine.command("pull", "Org/Tiny"), capture_output=True).returncode == 0
        post(server, "hub-token", token="")
        assert get(server, "config")["hub_token"] == "none"
