"""Ollama's routes that manage models, and Ollama's verbs."""

import functools
import hashlib
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import ollama_store
import pytest
from harness import Server, user, wait_for
from sandbox import ISOLATED, Sandbox

TEMPLATE = "{{ range .Messages }}[{{ .Role }}] {{ .Content }}\n{{ end }}[assistant] "


@pytest.fixture
def gguf(tiny_model):
    return tiny_model("llama").gguf


@pytest.fixture
def published(gguf, tmp_path):
    """A folder that, served as it is, is a registry with `tide` and `sailor/knot`."""
    manifest = ollama_store.create(tmp_path / "store", "tide", gguf, template=TEMPLATE, system="Be brief.")
    for name in "library/tide", "sailor/knot":
        folder = tmp_path / "registry/v2" / name
        (folder / "manifests").mkdir(parents=True)
        (folder / "manifests/latest").write_bytes(manifest.read_bytes())
        (folder / "blobs").mkdir()
        for blob in (tmp_path / "store/blobs").iterdir():
            (folder / "blobs" / blob.name.replace("-", ":")).write_bytes(blob.read_bytes())
    return tmp_path / "registry"


@pytest.fixture
def registry(published, home):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=published)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        home.variables |= {"HONE_OLLAMA_REGISTRY": address, "HF_ENDPOINT": address, "HF_HUB_OFFLINE": ""}
        yield
        server.shutdown()


def start(home, wrapper=()):
    command = [*wrapper, home.hone, "serve", "--ollama", "--port", 0, "--tuning", "off", "--threads", 1]
    return Server(command, home.folder, home.variables)


def names(client):
    return sorted(model.model for model in client.list().models)


def prompt_of(server, name):
    return server.http.post("/apply-template", json={"model": name, "messages": [user("Hi.")]}).json()["prompt"]


def test_pull_from_the_registry(ollama, home, registry, published, gguf):
    with start(home) as server:
        client = ollama.Client(server.url)
        statuses = list(client.pull("tide", stream=True))
        assert statuses[-1].status == "success" and any(s.completed == s.total == gguf.stat().st_size for s in statuses)
        assert prompt_of(server, "tide") == "[system] Be brief.\n[user] Hi.\n[assistant] "
        assert client.pull("sailor/knot").status == client.pull("tide").status == "success"
        assert names(client) == ["sailor/knot:latest", "tide:latest"]
        for name in "absent", str(gguf), "../tide", "elsewhere.example/library/tide":
            with pytest.raises(ollama.ResponseError):
                client.pull(name)
        assert names(client) == ["sailor/knot:latest", "tide:latest"]
    assert home.run("rm", "tide", "sailor/knot").returncode == 0 and not home.listed()

    assert home.report("run", "tide", "Hi.", "--max-tokens", 1, "--tuning", "off")["completion_tokens"] == 1
    assert "tide:latest" in home.run("ls").stdout and "llama" in home.run("show", "tide").stdout
    assert home.run("rm", "tide").returncode == 0
    blob = max((published / "v2/library/tide/blobs").iterdir(), key=lambda path: path.stat().st_size)
    blob.write_bytes(blob.read_bytes()[:-1] + b"!")
    assert "wrong hash" in home.run("pull", "tide").stderr and not home.listed()


def test_create_copy_and_delete(ollama, home, gguf, tmp_path):
    padded = tmp_path / "big.gguf"  # past the limit of any other body
    padded.write_bytes(gguf.read_bytes() + bytes(65 << 20))
    with start(home) as server:
        client = ollama.Client(server.url)
        files = {"big.gguf": client.create_blob(padded)}
        client.create("base", files=files, template=TEMPLATE, parameters={"top_k": 3, "stop": ["x"]})
        client.create("Mate:v1", from_="base", system="Say ahoy.", parameters={"temperature": 0})
        client.copy("mate:v1", "me/twin")
        client.delete("base")
        client.delete("mate:v1")
        assert names(client) == ["me/twin:latest"]
        assert prompt_of(server, "me/twin") == "[system] Say ahoy.\n[user] Hi.\n[assistant] "
        assert sorted(map(str.split, client.show("me/twin").parameters.splitlines())) == [
            ["stop", '"x"'],
            ["temperature", "0"],
            ["top_k", "3"],
        ]

        # Removed behind the server's back, while it is loaded.
        assert home.report("rm", "me/twin")["bytes"] > 65 << 20
        assert [model.model for model in client.ps().models] == ["me/twin:latest"]
        assert server.http.get("/v1/loads").is_success
        assert client.generate("me/twin", keep_alive=0).done_reason == "unload"
        wait_for(lambda: not client.ps().models)
    assert sum(path.stat().st_size for path in (home.folder / "home/data").rglob("*") if path.is_file()) < 1000


def test_a_copy_outlives_its_original_and_no_other_programs_model_is_deleted(ollama, home, model, gguf):
    original = home.in_hub_cache("org/tiny", model)
    theirs = home.in_ollama("registry.ollama.ai/library/theirs/latest", gguf)
    with start(home) as server:
        client = ollama.Client(server.url)
        client.copy("hf.co/org/tiny", "thinker")
        client.copy("theirs", "plain")
        expected = prompt_of(server, "org/tiny")
        shutil.rmtree(original)
        assert prompt_of(server, "thinker") == expected
        assert client.show("thinker").capabilities == ["completion", "tools", "thinking"]
        assert client.show("plain").capabilities == ["completion"]
        client.delete("plain")
        with pytest.raises(ollama.ResponseError, match="Ollama's own tools"):
            client.delete("theirs")
        assert theirs.exists()


def test_what_cannot_be_created_changes_nothing(ollama, home, gguf):
    with start(home) as server:
        client = ollama.Client(server.url)
        digest = client.create_blob(gguf)
        client.create("good", files={"a.gguf": digest}, template=TEMPLATE)
        junk = "sha256:" + hashlib.sha256(b"junk").hexdigest()
        assert server.http.post(f"/api/blobs/{junk}", content=b"other").status_code == 400
        assert server.http.head(f"/api/blobs/{junk}").status_code == 404
        assert server.http.post(f"/api/blobs/{junk}", content=b"junk").status_code == 201
        for name, fields, message in [
            ("good", {"files": {"a.gguf": junk}}, "GGUF"),
            ("good", {"files": {"../a.gguf": digest}}, "relative path"),
            ("good", {"files": {"a.gguf": "sha256:../../x"}}, "64 hexadecimal"),
            ("good", {"from_": str(gguf)}, "no file or folder"),
            ("good", {"from_": "good", "parameters": {"top_p": 7}}, "PARAMETER top_p"),
            ("good", {"from_": "good", "quantize": "q4_K_M"}, "hone config set"),
            ("../up", {"from_": "good"}, "name is invalid"),
        ]:
            with pytest.raises(ollama.ResponseError, match=message):
                client.create(name, **fields)
        assert names(client) == ["good:latest"] and prompt_of(server, "good") == "[user] Hi.\n[assistant] "


def test_a_result_finds_its_call_by_tool_name(scripted):
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("ebb", "flood")]
    results = [{"role": "tool", "tool_name": name, "content": name.upper()} for name in ("flood", "ebb")]
    with scripted("--ollama") as server:
        messages = [user("Hi."), {"role": "assistant", "tool_calls": calls}, *results]
        assert server.http.post("/api/chat", json={"messages": messages, "options": {"num_predict": 1}}).is_success
        text = server.prompts()[-1]["text"]
        assert text.index("EBB") < text.index("FLOOD")


@pytest.mark.full
def test_the_ollama_command(ollama_program, home, published, gguf):
    home.variables |= {"HONE_OLLAMA_REGISTRY": "http://127.0.0.1:5000", "HF_HUB_OFFLINE": ""}
    (home.folder / "Modelfile").write_text(
        f'FROM {gguf}\nTEMPLATE """{TEMPLATE}"""\nSYSTEM Say ahoy.\nPARAMETER num_predict 4\n'
    )
    (home.folder / "Derived").write_text("FROM tide\nPARAMETER num_predict 4\n")
    with start(home, ISOLATED) as server:
        sandbox = Sandbox(server, home.folder, ollama_program.parent, OLLAMA_HOST=f"127.0.0.1:{server.port}")
        serve_files = [sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", "-d", published, 5000]

        def run(*words, **more):
            return sandbox.run(home.folder, "ollama", *words, **more)

        with subprocess.Popen(sandbox.confined(serve_files), stdout=subprocess.PIPE) as files:
            try:
                files.stdout.readline()
                assert "success" in run("pull", "tide")
            finally:
                files.kill()
        assert "success" in run("create", "mate") and "success" in run("create", "short", "-f", "Derived")
        assert "copied" in run("cp", "mate", "twin")
        assert all(f"{name}:latest" in run("list") for name in ("mate", "short", "tide", "twin"))
        shown = run("show", "twin")
        assert (
            all(part in shown for part in ("llama", "completion", "num_predict", "Say ahoy.")) and "tools" not in shown
        )
        assert "eval rate" in run("run", "twin", "Hello", "--verbose")
        assert "twin:latest" in run("ps") and "100% CPU" in run("ps")
        run("stop", "twin")
        wait_for(lambda: "twin" not in run("ps"))
        assert "deleted 'twin'" in run("rm", "twin") and "twin" not in run("list")
        assert "not found" in run("rm", "twin", status=1)
