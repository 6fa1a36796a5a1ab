"""Speculative decoding and streamed experts change the speed of a reply, and nothing else."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import CHAT, Server, body, call, filler, message_of, say, schema, tool

SCHEMA = schema(codes={"type": "array", "items": {"enum": ["north by north-west"]}, "minItems": 12, "maxItems": 12})
REQUESTS = [
    {},
    {"temperature": 0.3, "seed": 1, "logprobs": True},
    {"temperature": 1, "seed": 2, "logit_bias": {"40": 9}, "frequency_penalty": 0.02},
    {"temperature": 1, "seed": 3, "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
]


@pytest.fixture
def replies(hone, tmp_path_factory):
    """replies(model, *options) gives the replies to REQUESTS, which are sent at once, and the server's status."""

    def get(model, *options, requests=REQUESTS):
        command = [hone, "serve", model, "--port", 0, "--tuning", "off", "--ctx", 512, *options]
        with Server(command, tmp_path_factory.mktemp("server")) as server, ThreadPoolExecutor(4) as pool:
            made = list(pool.map(lambda fields: server.ask(CHAT, "Go on.", 120, **fields)["choices"], requests))
            return made, server.http.get("/status").json()

    return get


@pytest.mark.parametrize("family", ["llama", "qwen35moe"])
def test_speculation_changes_no_reply(tiny_model, replies, family, tmp_path):
    from tiny_predictor import TinyPredictor

    model = tiny_model(family)
    path = model.gguf if family == "llama" else TinyPredictor(model).gguf(tmp_path)
    (plain, off), (drafted, on) = replies(path, "--speculate", "off"), replies(path)
    assert drafted == plain
    assert off["totals"]["drafted_tokens"] == 0 < on["totals"]["accepted_tokens"] < on["totals"]["drafted_tokens"]


@pytest.mark.parametrize("family", ["llama", "qwen35", pytest.param("gemma3", marks=pytest.mark.full)])
def test_a_draft_model_changes_no_reply(tiny_model, replies, family):
    large, small = tiny_model(family).gguf, tiny_model("qwen35moe" if family == "llama" else family).gguf
    assert replies(large, "--draft", small)[0] == replies(large, "--speculate", "off")[0]


def test_a_draft_model_with_another_vocabulary_is_refused(home, tiny_model, tmp_path):
    from tiny_gguf import write_gguf

    model = tiny_model("llama")
    keys, tensors = model.gguf_contents()
    tokens = list(keys["tokenizer.ggml.tokens"])
    tokens[40:60] = reversed(tokens[40:60])
    other = write_gguf(tmp_path / "other.gguf", "llama", keys | {"tokenizer.ggml.tokens": tokens}, tensors)
    refused = home.run("run", model.gguf, "--draft", other, "-p", "Hi.", "--tuning", "off")
    assert refused.returncode == 1
    assert "has another vocabulary" in refused.stderr


def test_the_catalogue_s_draft_model_is_used_once_it_is_here(home, tiny_model):
    def log(*options):
        done = home.run("run", "qwen3.5-9b", "-p", "Hi.", "--max-tokens", 4, "--tuning", "off", *options)
        assert done.returncode == 0, done.stderr
        return done.stderr

    home.in_hub_cache("unsloth/Qwen3.5-9B-GGUF", tiny_model("qwen35").gguf, "Qwen3.5-9B-Q4_K_M.gguf")
    assert "drafts tokens" not in log()
    home.in_hub_cache("unsloth/Qwen3.5-0.8B-GGUF", tiny_model("qwen35").gguf, "Qwen3.5-0.8B-Q4_K_M.gguf")
    assert "drafts tokens" in log()
    assert "drafts tokens" not in log("--speculate", "off")


@pytest.mark.parametrize("source", ["token", "hidden row"])
def test_a_mtp_layer_that_knows_the_model_is_always_right(replies, source, tmp_path):
    from tiny_predictor import counting_predictor

    predictor = counting_predictor(source, tmp_path)
    totals = replies(predictor.gguf(tmp_path), requests=[{}])[1]["totals"]
    assert totals["accepted_tokens"] == totals["drafted_tokens"] > 0


def test_a_damaged_mtp_layer_is_done_without(tiny_model, hone, tmp_path):
    from tiny_predictor import TinyPredictor, torch

    predictor = TinyPredictor(tiny_model("qwen35"))
    predictor.fc = torch.nn.Linear(8, 8, bias=False)
    command = [hone, "run", predictor.gguf(tmp_path), "--tuning", "off", "-p", "Hi.", "--max-tokens", "4"]
    assert b"MTP layer will not be used" in subprocess.run(command, capture_output=True, check=True).stderr


def test_a_call_that_copies_a_file_is_drafted(server):
    text = filler(600)
    write = tool(CHAT, "write", schema(text={"type": "string"}))
    before = server.http.get("/status").json()["totals"]["accepted_tokens"]
    reply = server.ask(CHAT, text + server.play(say(call("write", text=text))), 900, tools=[write])
    assert json.loads(message_of(reply)["tool_calls"][0]["function"]["arguments"]) == {"text": text}
    assert server.http.get("/status").json()["totals"]["accepted_tokens"] > before + 100


def tight_budget(status):
    return status["memory"]["scratch"] + status["memory"]["weights"] * 9 // 10


def test_a_model_larger_than_memory_gives_the_same_replies(tiny_model, replies):
    path = tiny_model("qwen35moe").gguf
    whole, roomy = replies(path)
    streamed, tight = replies(path, "--memory", tight_budget(roomy))
    assert streamed == whole
    assert tight["memory"]["budget"] <= tight_budget(roomy)
    assert roomy["totals"]["expert_read_bytes"] == 0 < tight["totals"]["expert_missed_bytes"]


def test_a_file_that_shrinks_fails_the_request_with_its_name(tiny_model, replies, hone, tmp_path):
    path = tmp_path / "shrinks.gguf"
    contents = tiny_model("qwen35moe").gguf.read_bytes()
    path.write_bytes(contents)
    budget = tight_budget(replies(path, requests=[])[1])
    with Server([hone, "serve", path, "--port", 0, "--tuning", "off", "--memory", budget], tmp_path) as server:
        assert "tokens a second" in server.log.read_text()
        path.write_bytes(contents[: len(contents) // 2])
        refused = server.http.post(CHAT, json=body(CHAT, "Go on.", 20))
        assert "shrinks.gguf: it ends early" in refused.json()["error"]["message"]
        path.write_bytes(contents)
        assert server.ask(CHAT, "Go on.", 20)
