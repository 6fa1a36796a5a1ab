"""What was written for llama-server or Ollama. Ollama's own client is the judge of its protocol."""

import json
import os
import subprocess
from contextlib import closing

import httpx
import pytest
from harness import CHAT, Server, call, message_of, say, schema, user, wait_for

TEXT = "<|im_start|>Grüße, 世界 🫖\n  two spaces"


@pytest.fixture(scope="module")
def server(scripted):
    with scripted("--ollama") as running:
        yield running


@pytest.fixture
def client(ollama, server):
    return ollama.Client(server.url)


def test_a_llama_server_script_runs_as_it_is(hone, model, tmp_path):
    (tmp_path / "llama-server").symlink_to(hone)
    flags = (
        "-c 4096 -t 1 -np 4 -ngl 99 -ctk q8_0 -ctv q8_0 --jinja -fa --alias coder -b 2048 -ub 512 --no-mmap --temp 0"
    )
    command = [tmp_path / "llama-server", "-m", model, *flags.split(), "--port", 0, "--tuning", "off"]
    with Server(command, tmp_path) as server:
        (listed,) = server.openai.models.list()
        assert (listed.id, listed.context_length) == ("coder", 4096)
        unset = server.ask(CHAT, "Hi.", 12, temperature=None)
        assert unset["model"] == "coder" and message_of(unset) == message_of(server.ask(CHAT, "Hi.", 12))
        assert server.http.get("/api/tags").status_code == 404


def test_hf_flags_name_a_repository_and_its_file(home):
    result = home.run(
        "serve", "-hf", "org/repo", "-hff", "x-Q8_0.gguf", "-fa", "on", "-ngl", "-1", "-t", "-1", "--port", 0
    )
    assert "org/repo:x-Q8_0.gguf is not in" in result.stderr
    assert "expected one of f32" in home.run("serve", "-ctk", "q3").stderr


def test_tokenize_agrees_with_transformers(server, model):
    from transformers import PreTrainedTokenizerFast

    expected = PreTrainedTokenizerFast.from_pretrained(model).encode(TEXT)
    assert server.http.post("/tokenize", json={"content": TEXT}).json() == {"tokens": expected}
    assert server.http.post("/detokenize", json={"tokens": expected}).json() == {"content": TEXT}
    pieces = server.http.post("/tokenize", json={"content": TEXT, "with_pieces": True}).json()["tokens"]
    assert b"".join(p.encode() if isinstance(p := each["piece"], str) else bytes(p) for each in pieces) == TEXT.encode()
    for tokens in [-1], [10**9], ["a"], 5:
        assert server.http.post("/detokenize", json={"tokens": tokens}).status_code == 400


@pytest.mark.full
def test_tokenize_agrees_with_llama_server(llama_cpp, hone, tiny_model, tmp_path):
    from tiny_gguf import write_gguf

    keys, tensors = tiny_model("llama").gguf_contents()
    starts = {"tokenizer.ggml.bos_token_id": 1, "tokenizer.ggml.add_bos_token": True}
    gguf = write_gguf(tmp_path / "tiny.gguf", "llama", keys | starts, tensors)
    socket = tmp_path / "s.sock"
    peer = subprocess.Popen([llama_cpp / "llama-server", "-m", gguf, "--host", socket, "-t", "1"], cwd=tmp_path)
    theirs = httpx.Client(transport=httpx.HTTPTransport(uds=str(socket)), base_url="http://localhost")
    try:
        with Server([hone, "serve", "-m", gguf, "--port", 0, "--tuning", "off"], tmp_path) as ours, closing(theirs):
            wait_for(lambda: socket.exists() and theirs.get("/health").is_success)
            for more in {}, {"add_special": True}, {"with_pieces": True}:
                fields = {"content": TEXT, **more}
                assert ours.http.post("/tokenize", json=fields).json() == theirs.post("/tokenize", json=fields).json()
    finally:
        peer.kill()
        peer.wait()


def test_chat_whole_and_streamed(client, server):
    messages = [user(server.play(say("Hello, 世界.", thought="Hm.")))]
    whole = client.chat("any", messages, think=True, options={"temperature": 0, "num_predict": -1, "num_ctx": 2048})
    assert (whole.message.content, whole.message.thinking, whole.done_reason) == ("Hello, 世界.", "Hm.", "stop")
    assert whole.prompt_eval_count == len(server.prompts()[-1]["tokens"]) and whole.eval_count > 10
    chunks = list(client.chat("any", messages, think=False, stream=True))
    assert "".join(chunk.message.content for chunk in chunks) == "Hello, 世界."
    assert [chunk.done for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert not any(chunk.message.thinking for chunk in chunks)
    assert client.chat("any", messages, options={"num_predict": 2}).done_reason == "length"


@pytest.mark.parametrize("stream", [False, True])
def test_tools(stream, client, server):
    def add(a: int, b: int) -> int:
        """Adds two numbers."""

    messages = [user(server.play(say(call("add", a=2, b=3) + "\n" + call("add", a=4, b=5)), say("5 and 9.")))]
    reply = client.chat("any", messages, tools=[add], think=False, stream=stream)
    calls = [each for chunk in (reply if stream else [reply]) for each in chunk.message.tool_calls or []]
    assert [(c.function.name, c.function.arguments) for c in calls] == [
        ("add", {"a": 2, "b": 3}),
        ("add", {"a": 4, "b": 5}),
    ]
    messages += [{"role": "assistant", "tool_calls": calls}]
    messages += [{"role": "tool", "tool_name": "add", "content": total} for total in ("5", "9")]
    assert client.chat("any", messages, tools=[add], think=False).message.content == "5 and 9."
    prompt = server.prompts()[-1]["text"]
    assert "Adds two numbers." in prompt and call("add", a=4, b=5) in prompt


def test_generate_with_a_system_text_a_format_or_neither(client, server):
    assert client.generate("any", server.play(say("Yes.")), system="Be brief.", think=False).response == "Yes."
    assert "system\nBe brief." in server.prompts()[-1]["text"]
    shaped = client.generate("any", "Which?", format=schema(pick={"enum": ["tea"]}), think=False)
    assert json.loads(shaped.response) == {"pick": "tea"}
    raw = client.generate("any", "abc", raw=True, options={"num_predict": 1})
    assert raw.prompt_eval_count == len(server.http.post("/tokenize", json={"content": "abc"}).json()["tokens"])


def test_streams_by_default_and_errs_in_ollamas_shape(ollama, client, server):
    response = server.http.post("/api/generate", json={"prompt": server.play(say("Yes."))})
    assert response.headers["content-type"] == "application/x-ndjson"
    assert "".join(json.loads(line)["response"] for line in response.text.splitlines()) == "Yes."
    with pytest.raises(ollama.ResponseError, match=r"^options\.top_p must be") as raised:
        client.chat("any", [user("Hi.")], options={"top_p": 7})
    assert raised.value.status_code == 400
    assert server.http.post("/api/chat", json={"keep_alive": "soon"}).status_code == 400


def test_lists_loads_and_unloads_ollamas_own_models(ollama, home, tiny_model):
    model = tiny_model("llama")
    home.in_ollama("registry.ollama.ai/library/tiny/latest", model.gguf)
    command = [home.hone, "serve", "--ollama", "--port", 0, "--tuning", "off", "--threads", 1]
    with Server(command, home.folder, home.variables) as server:
        client = ollama.Client(server.url)
        (listed,) = client.list().models
        assert (listed.model, listed.details.family, listed.details.format) == ("tiny:latest", "llama", "gguf")
        assert abs(listed.modified_at.timestamp() - os.path.getmtime(next(home.folder.glob(".ollama/*/blobs/*")))) < 60
        assert client.show("tiny").modelinfo["llama.context_length"] == model.module.config.max_position_embeddings
        with pytest.raises(ollama.ResponseError, match="not found"):
            client.show("absent")
        assert server.http.get("/api/version").json()["version"]

        assert client.ps().models == []
        assert client.generate("tiny", keep_alive="1h30m").done_reason == "load"
        assert [each.model for each in client.ps().models] == ["tiny:latest"]
        assert 1800 < server.http.get("/status").json()["models"][0]["unloads_in_seconds"] <= 5400
        assert client.generate("tiny", "Hi", raw=True, options={"num_predict": 1}, keep_alive=0).eval_count == 1
        wait_for(lambda: not client.ps().models)
