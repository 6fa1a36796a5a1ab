"""Lasting settings."""

import stat
import subprocess

import httpx
import pytest
from harness import Server, user


@pytest.fixture
def settings(home):
    path = home.folder / "home/data/settings.toml"
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def two_models(home, model):
    for name in "Ebb", "Flood":
        home.put(f"my môdels/{name}", model)
    config(home, "set", "models-dir", "my môdels")
    config(home, "set", "tuning", "off")


def config(home, *words):
    result = home.run("config", *words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def start(home, *words):
    return Server([home.hone, *words, "--port", 0], home.folder, home.variables)


def served(server, name):
    found = server.http.get("/props", params={"model": name}).json()["default_generation_settings"]
    return found["n_ctx"], found["params"]["top_k"], found["params"]["seed"]


def test_set_get_unset_and_list(home, settings, two_models):
    config(home, "set", "temp", "0.5")
    config(home, "set", "--model", "ebb", "Temperature", "0.25")
    config(home, "set", "--model", "EBB", "stop", "[a,b]", 'é"\n')
    config(home, "set", "n_predict", "-1")
    config(home, "set", "api-key", "hush")
    assert config(home, "get", "temperature") == config(home, "get", "--model", "flood", "temp") == "0.5\n"
    assert config(home, "get", "--model", "Ebb", "temp") == "0.25\n"
    listed = home.report("config", "list")
    assert listed["models"] == {"Ebb": {"temperature": 0.25, "stop": ["[a,b]", 'é"\n']}}
    assert listed["general"]["max-tokens"] == -1 and "hush" not in config(home, "list")
    assert stat.S_IMODE(settings.stat().st_mode) == 0o600
    config(home, "unset", "temp")
    assert home.run("config", "get", "temp").returncode == 1

    before = settings.read_text()
    for words, message in [
        (["ctx", "lots"], "ctx 'lots': expected a whole number"),
        (["cxt", "1"], "no setting cxt"),
        (["ctx", "1", "2"], "needs one value"),
        (["lora", "a.gguf"], "add --model"),
        (["--model", "ebb", "port", "1"], "leave out --model"),
    ]:
        assert message in home.run("config", "set", *words).stderr
    assert settings.read_text() == before


def test_a_flag_beats_a_models_setting_which_beats_the_general_one(home, two_models):
    for words in (
        "top-k 3",
        "seed 4",
        "ctx 999999",
        "--model flood top-k 5",
        "--model flood seed 6",
        "--model flood ctx 512",
    ):
        config(home, "set", *words.split())
    with start(home, "serve", "--seed", 7) as server:
        assert {each.id: each.context_length for each in server.openai.models.list()}["Flood"] == 512
        assert (served(server, "ebb"), served(server, "flood")) == ((131072, 3, 7), (512, 5, 7))
        config(home, "set", "--model", "flood", "top-k", "8")
        assert "Flood" in home.run("ps", "--port", server.port).stdout
        assert home.run("stop", "flood", "--port", server.port).returncode == 0
        assert served(server, "flood") == (512, 8, 7)

        (home.folder / "gone.jinja").write_text("{{ 1 }}")
        config(home, "set", "--model", "flood", "chat-template-file", "gone.jinja")
        (home.folder / "gone.jinja").unlink()
        assert home.run("stop", "flood", "--port", server.port).returncode == 0
        assert len(server.openai.models.list().data) == 2
        assert "chat-template-file" in server.http.get("/props", params={"model": "flood"}).json()["error"]["message"]
        config(home, "unset", "--model", "flood", "chat-template-file")
    with start(home, "serve", home.folder / "my môdels/Flood", "-c", 256) as server:
        assert served(server, "any") == (256, 8, 6)

    config(home, "set", "--model", "flood", "max-tokens", "3")
    config(home, "set", "ignore-eos")
    assert home.report("run", "flood", "Why", "[so,", "salty]?")["completion_tokens"] == 3
    assert home.report("run", "flood", "Why?", "--max-tokens", 2)["completion_tokens"] == 2


def test_the_app_and_the_launcher_obey(home, two_models):
    for words in "api-key hush", "--model flood ctx 70001", "--model flood top-k 5":
        config(home, "set", *words.split())
    agent = home.folder / "bin/claude"
    agent.parent.mkdir()
    agent.write_text("#!/bin/sh\n/usr/bin/env\n")
    agent.chmod(0o755)
    home.variables["PATH"] = str(agent.parent)
    launched = home.run("launch", "claude", "--model", "flood", "--port", 0)
    assert "70001" in launched.stdout and "hush" in launched.stdout, launched.stderr

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([home.hone, "app", "--attached", "--port", "0"], env=home.variables, **pipes) as app:
        url = app.stdout.readline().strip() + "/props?model=flood"
        assert httpx.get(url).status_code == 401
        assert (
            httpx.get(url, headers={"x-api-key": "hush"}, timeout=300).json()["default_generation_settings"]["n_ctx"]
            == 70001
        )


def test_a_file_edited_by_hand_keeps_its_form(home, settings, model):
    home.put("tiny", model)
    (settings.parent / "mine.jinja").write_text("{{ greeting }} {{ messages[-1].content }}")
    lines = ["# Mine", "Top_K = 9  # for now", "speculate = false", "ollama = false", "", "[models.tiny]"]
    lines += ['chat-template-file = "mine.jinja"', 'chat-template-kwargs = { greeting = "Ahoy" }', ""]
    settings.write_bytes(b"\xef\xbb\xbf" + "\r\n".join(lines).encode())
    config(home, "set", "top-k", "11")
    assert settings.read_bytes() == b"\xef\xbb\xbf" + "\r\n".join(lines).replace("9", "11").encode()
    with start(home, "serve", home.folder / "tiny", "--tuning", "off") as server:
        assert server.http.post("/apply-template", json={"messages": [user("there")]}).json() == {
            "prompt": "Ahoy there"
        }
        assert "--ollama" in server.http.get("/api/tags").text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ctx = ", "on line 3"),
        ("cxt = 1", "line 3: cxt: there is no such setting"),
        ('kv = "q3"', "line 3: kv 'q3': expected one of"),
        ("ctx = [1, 2]", "line 3: ctx: expected one value"),
        ('quantize = "q8_0"', "line 3: quantize: it belongs to one model"),
        ("[models.x]\ntemp = -1", "line 4: temp '-1': expected a number"),
        ("[models.qwen3.6]\ntemp = 1", 'line 3: 6: a model\'s settings belong under [models."NAME"]'),
    ],
)
def test_a_mistake_is_named_with_its_line(text, message, home, settings):
    settings.write_text(f"# Mine\n\n{text}\n")
    for verb in ["serve", "--port", 0], ["config", "list"]:
        result = home.run(*verb)
        assert result.returncode == 1 and str(settings) in result.stderr and message in result.stderr
    if text.startswith("cxt"):
        config(home, "unset", "cxt")
        assert "Nothing is set" in config(home)
