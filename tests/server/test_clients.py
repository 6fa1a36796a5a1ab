"""Aider and LiteLLM themselves, and the requests of Open WebUI. Each is given only an address."""

import json
from pathlib import Path

import pytest
from harness import Server, call, say
from sandbox import ISOLATED, Sandbox

HERE = Path(__file__).parent
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}

LITELLM = """
import json, sys, litellm
model, address, prompt, overlong = *sys.argv[1:], "word " * 20000
common = {"model": model, "api_base": address, "api_key": "none", "temperature": 0}
light = {"name": "light", "parameters": {"type": "object", "properties": {"lamp": {"type": "integer"}}}}
common["tools"] = [{"type": "function", "function": light}]
messages = [{"role": "user", "content": prompt}]
message = litellm.completion(messages=messages, **common).choices[0].message
(made,) = message.tool_calls
messages += [message.model_dump(), {"role": "tool", "tool_call_id": made.id, "content": "Done."}]
chunks = litellm.completion(messages=messages, stream=True, **common)
answer = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
try:
    litellm.completion(messages=[{"role": "user", "content": overlong}], **common)
except Exception as error:
    print(json.dumps([json.loads(made.function.arguments), answer, "prompt is too long" in str(error)]))
"""


@pytest.fixture(scope="module")
def isolated(scripted):
    with scripted("--ollama", "--ctx", 40000, wrapper=ISOLATED) as server:
        yield server


@pytest.mark.full
@pytest.mark.parametrize(
    ("provider", "path"), [("openai", "/v1"), ("openai", ""), ("ollama_chat", ""), ("anthropic", "")]
)
def test_litellm(provider, path, isolated, environment, tmp_path):
    sandbox = Sandbox(isolated, tmp_path, environment(HERE / "litellm.yml") / "bin", **OFFLINE)
    script = isolated.play(say(call("light", lamp=2)), say("Lit."))
    output = sandbox.run(tmp_path, "python", "-c", LITELLM, f"{provider}/tiny", isolated.url + path, script)
    assert json.loads(output.splitlines()[-1]) == [{"lamp": 2}, "Lit.", True], output


@pytest.mark.full
@pytest.mark.parametrize("provider", ["openai", "ollama_chat"])
def test_aider_edits_a_file(provider, isolated, environment, tmp_path):
    addresses = {"OPENAI_API_BASE": isolated.url + "/v1", "OPENAI_API_KEY": "none", "OLLAMA_API_BASE": isolated.url}
    sandbox = Sandbox(isolated, tmp_path, environment(HERE / "aider.yml") / "bin", **OFFLINE, **addresses)
    (tmp_path / "tide.py").write_text("LEVEL = 1\n")
    task = "Raise it. " + isolated.play(say("tide.py\n```\nLEVEL = 2\n```"))
    quiet = [
        "--yes-always",
        "--no-git",
        "--no-check-update",
        "--no-analytics",
        "--no-show-model-warnings",
        "--no-show-release-notes",
    ]
    output = sandbox.run(tmp_path, "aider", "--model", f"{provider}/tiny", *quiet, "--message", task, "tide.py")
    assert (tmp_path / "tide.py").read_text() == "LEVEL = 2\n", output


def test_open_webuis_requests(home, model, tiny_encoder):
    """Recorded from its release 0.12.4, as a client of Ollama and of OpenAI. Its prompt for a title is left out."""
    home.put("models/chat", model)
    home.put("models/embed", tiny_encoder("bert").folder)
    command = [
        home.hone,
        "serve",
        "--ollama",
        "--models-dir",
        home.folder / "models",
        "-n",
        4,
        "--port",
        0,
        "--tuning",
        "off",
    ]
    with Server(command, home.folder, home.variables) as server:
        for method, path, fields in map(json.loads, (HERE / "open_webui.jsonl").read_text().splitlines()):
            response = server.http.request(method, path, json=fields)
            assert response.status_code == 200 and '"error"' not in response.text, (path, response.text)
            if path == "/api/chat":
                assert json.loads(response.text.splitlines()[-1])["eval_count"] > 0
        assert [each.id for each in server.openai.models.list()] == ["chat", "embed", "mate:latest"]
