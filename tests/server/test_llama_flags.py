"""llama-server's flags and variables."""

import base64
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CHAT, ROUTES, Server, deltas, message_of, say, user
from sandbox import ISOLATED, Sandbox

ROOT = Path(__file__).parents[2]
LINES = [
    line for line in Path(__file__).with_name("llama_command_lines.txt").read_text().splitlines() if line[:1] == "-"
]
POST = """
import httpx, sys
print(httpx.post(sys.argv[1], content=sys.argv[2], headers={"x-api-key": "redacted"}).text)
"""
HELLO = {"messages": [user("Hi.")]}


@pytest.fixture
def llama_server(hone, tmp_path):
    (tmp_path / "llama-server").symlink_to(hone)
    return tmp_path / "llama-server"


def settings_of(server):
    return server.http.get("/props").json()["default_generation_settings"]


def prompt_of(server, **fields):
    return server.http.post("/apply-template", json=HELLO | fields).json()["prompt"]


def test_the_docs_are_the_table(hone):
    page = subprocess.check_output([hone, "generate", "flags"], text=True)
    assert page == (ROOT / "docs/llama-server-flags.md").read_text(), "write it again with 'hone generate flags'"


@pytest.mark.full
def test_every_flag_in_llama_servers_help_has_a_fate(llama_cpp, hone, home):
    text = subprocess.check_output([llama_cpp / "llama-server", "--help"], text=True)
    page = subprocess.check_output([hone, "generate", "flags"], text=True)
    refused = page.partition("## Refused")[2]
    for variable in re.findall(r"\(env: (\w+)\)", text):
        assert f"`{variable}`" in page
    flags = re.findall(r"^((?:-[\w.-]+,\s+)*-[\w.-]+)(?: (\S+(?: END)?))?", text, re.MULTILINE)
    assert len(flags) > 200
    for names, values in flags:
        for name in re.findall(r"-[\w.-]+", names) if names != "-----" else []:
            assert f"`{name}`" in page
            # A flag that took too few or too many values would not leave the last word to be refused.
            words = ["on" if word.startswith("[on") else "7" for word in values.split()]
            error = home.run("serve", name, *words, "--absent").stderr
            if f"`{name}`" in re.sub(r"\|[^|]*\|$", "", refused, flags=re.MULTILINE):
                assert f"{name} is not supported: " in error
            else:
                assert "--absent is no flag" in error or f"{name} '7': " in error


@pytest.mark.full
@pytest.mark.parametrize("line", LINES)
def test_published_command_lines_start_and_answer(line, llama_server, home, tiny_model):
    gguf = home.in_hub_cache("org/tiny", tiny_model("llama").gguf, "tiny-Q4_K_M.gguf")
    names = {"MODEL": gguf, "DRAFT": gguf, "REPO": "org/tiny", "FILE": gguf.name}
    assert home.run("config", "set", "--model", "org/tiny", "chat-template", "chatml").returncode == 0
    assert home.run("config", "set", "tuning", "off").returncode == 0
    command = [*ISOLATED, llama_server, *(names.get(word, word) for word in shlex.split(line))]
    with Server(command, home.folder, home.variables) as server:
        for port in {server.port} | (set() if "--port" in line else {9931}):
            fields = json.dumps(HELLO | {"max_tokens": 2})
            reply = Sandbox(server, home.folder, "").run(
                home.folder, sys.executable, "-c", POST, f"http://localhost:{port}/chat/completions", fields
            )
            assert json.loads(reply)["usage"]["completion_tokens"] > 0


def test_flags_beat_variables_and_needless_ones_are_logged(serve_model, model):
    variables = {
        "LLAMA_ARG_CTX_SIZE": "2048",
        "LLAMA_ARG_TOP_K": "3",
        "LLAMA_ARG_N_PREDICT": "5",
        "LLAMA_ARG_MODEL": "absent.gguf",
    }
    variables |= {"LLAMA_ARG_UI": "false", "LLAMA_ARG_CONTEXT_SHIFT": "0", "LLAMA_ARG_N_PARALLEL": "4"}
    needless = [
        "--n-cpu-moe",
        20,
        "-ot",
        "exps=CPU",
        "--fit",
        "on",
        "--mlock",
        "--threads-batch",
        8,
        "--no-warmup",
        "--spec-type",
        "draft-mtp",
    ]
    with serve_model(
        model, "--top_k=7.0", "-s", -1, "--rope-scaling", "yarn", "--ignore-eos", *needless, variables=variables
    ) as server:
        settings = settings_of(server)
        assert (settings["n_ctx"], settings["params"]["top_k"]) == (2048, 7)
        assert server.http.post(CHAT, json=HELLO).json()["usage"]["completion_tokens"] == 5
        assert server.http.post(CHAT, json=HELLO | {"max_tokens": 9}).json()["usage"]["completion_tokens"] == 9
        assert server.http.get("/").status_code == 404
        log = server.log.read_text()
    for name in "LLAMA_ARG_N_PARALLEL", *(word for word in needless if str(word)[0] == "-"):
        assert log.count(f" {name} is not needed: ") == 1
    assert "LLAMA_ARG_CTX_SIZE is taken as --ctx-size" in log


def test_mistakes_are_named(home):
    for words, message in [
        (["--context-shift"], "--context-shift is not supported: Hone never drops"),
        (["-xyz"], "-xyz is no flag"),
        (["-c"], "-c needs a value"),
        (["-c", "many"], "-c 'many': expected a whole number"),
        (["--chat-template-kwargs", "{enable_thinking:false}"], "expected a JSON object"),
        (["--chat-template", "vicuna"], "--chat-template-file"),
        (["--host", "/run/llama.sock"], "one IP address"),
        (["--yarn-ext-factor", "0.5"], "not supported"),
    ]:
        result = home.run("serve", "--port", 0, *words)
        assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1
    assert "-md needs a MODEL" in home.run("serve", "-md", "small.gguf", "--port", 0).stderr


@pytest.mark.parametrize(
    "flags",
    [["--reasoning-budget", 0], ["--reasoning", "off"], ["--chat-template-kwargs", '{"enable_thinking":false}']],
)
def test_reasoning_stays_off_unless_the_templates_switch_is_sent(flags, scripted):
    with scripted(*flags) as server:
        for route in ROUTES:
            server.ask(route, route + server.play(say("Yes.")), think=True)
            assert server.prompts()[-1]["text"].endswith("<think>\n\n</think>\n\n")
        assert prompt_of(server, chat_template_kwargs={"enable_thinking": True}).endswith("assistant\n<think>\n")


def test_reasoning_in_the_text_keeps_the_cache_and_a_budget_has_its_message(scripted):
    with scripted("--reasoning-format", "none", "--reasoning-budget-message", " Enough.") as server:
        asked = [user(server.play(say("Yes.", thought="Hm."), say("No.")))]
        reply = server.ask(CHAT, asked, think=True)
        assert message_of(reply) == {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes."}
        assert "".join(deltas(server.stream(CHAT, asked, think=True), "content")) == message_of(reply)["content"]
        second = server.ask(CHAT, [*asked, message_of(reply), user("Sure?")], think=True)
        assert second["timings"]["cache_n"] >= reply["usage"]["total_tokens"] - 1
        assert (
            message_of(server.ask(CHAT, asked, think=True, reasoning_format="deepseek"))["reasoning_content"] == "Hm."
        )

        cut = server.ask(CHAT, server.play(say("Yes.", thought="abcdefgh")), 30, think=True, reasoning_budget=3)
        assert message_of(cut)["content"].startswith("<think>\nabc Enough.\n</think>")


def test_flags_that_shape_a_reply(serve, tmp_path):
    (tmp_path / "é.gbnf").write_bytes(b'\xef\xbb\xbfroot ::= "ab\\ncd"\r\n')
    with serve(
        "--grammar-file", tmp_path / "é.gbnf", "-r", "\\nc", "--chat-template", "ChatML", "--no-prefill-assistant"
    ) as server:
        assert message_of(server.ask(CHAT, "Hi."))["content"] == "ab"
        whole = prompt_of(server, messages=[user("Hi."), {"role": "assistant", "content": "Ho."}])
        assert whole.endswith("Ho.<|im_end|>\n<|im_start|>assistant\n")
    with serve("-l", "70+100", "-n", 2, "--api-prefix", "/llm/") as server:
        assert server.http.post("/llm/completion", json={"prompt": "a", "return_tokens": True}).json()["tokens"] == [
            70,
            70,
        ]


def test_special_shows_the_end_of_a_turn(scripted):
    with scripted("--special") as server:
        assert message_of(server.ask(CHAT, server.play(say("Yes."))))["content"] == "Yes.<|im_end|>"


def test_a_rope_base_is_as_if_the_file_had_it(serve_model, tiny_model, tmp_path):
    from tiny_gguf import write_gguf

    def scores(gguf, *flags):
        with serve_model(gguf, *flags) as server:
            fields = {"prompt": "Slack water at noon.", "n_predict": 1, "n_probs": 5, "temperature": 0}
            return server.http.post("/completion", json=fields).json()["completion_probabilities"]

    tiny = tiny_model("llama")
    keys, tensors = tiny.gguf_contents()
    base = next(key for key in keys if key.endswith("rope.freq_base"))
    other = write_gguf(tmp_path / "other.gguf", "llama", keys | {base: 50.0}, tensors)
    assert scores(tiny.gguf, "--rope-freq-base", 50) == scores(other) != scores(tiny.gguf)


def test_pooling_replaces_the_models_own(serve_model, tiny_encoder):
    def embedding(*flags):
        with serve_model(tiny_encoder("bert").folder, *flags) as server:
            return server.http.post("/v1/embeddings", json={"input": "slack water"}).json()["data"][0]["embedding"]

    vectors = [embedding("--pooling", kind) for kind in ("mean", "cls", "last")]
    assert vectors.count(embedding()) == 1 and len(set(map(tuple, vectors))) == 3


def test_image_min_tokens_enlarges_a_small_image(serve_model, seeing_model):
    from PIL import Image

    Image.new("RGB", (32, 32)).save(file := io.BytesIO(), "png")
    fields = {"messages": [user("Hi.") | {"images": [base64.b64encode(file.getvalue()).decode()]}]}
    lengths = []
    for fewest in 4, 16:
        with serve_model(seeing_model, "--image-min-tokens", fewest) as server:
            lengths.append(server.http.post("/chat/completions/input_tokens", json=fields).json()["input_tokens"])
    assert lengths[1] - lengths[0] == 12


def test_keys_from_a_file_or_a_list(llama_server, model, tmp_path):
    (tmp_path / "keys").write_bytes(b"# ours\r\none\r\n\r\ntwo\r\n")
    for flags in ["--api-key-file", tmp_path / "keys"], ["--api-key", "one,two"]:
        with Server([llama_server, "-m", model, "--port", 0, "--tuning", "off", *flags], tmp_path) as server:
            codes = [
                server.http.get("/models", headers={"x-api-key": key}).status_code
                for key in ("one", "two", "# ours", "")
            ]
            assert codes == [200, 200, 401, 401]


@pytest.mark.full
def test_with_no_key_a_network_may_ask_but_not_use_the_interface(llama_server, model, tmp_path):
    command = [*ISOLATED, llama_server, "-m", model, "--host", "0.0.0.0", "--port", 8080, "--tuning", "off"]
    # Gives the namespace's own loopback a second address (SIOCSIFADDR), which stands for another machine's.
    script = """
import fcntl, httpx, socket, struct
fcntl.ioctl(socket.socket(), 0x8916, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("192.0.2.1")))
for host in "192.0.2.1", "127.0.0.1":
    print(*(httpx.get(f"http://{host}:8080{path}").status_code for path in ("/v1/models", "/app/agents")))
"""
    with Server(command, tmp_path) as server:
        assert Sandbox(server, tmp_path, "").run(tmp_path, sys.executable, "-c", script).split() == [
            "200",
            "403",
            "200",
            "200",
        ]
