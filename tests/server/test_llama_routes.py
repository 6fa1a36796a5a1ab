"""llama-server's routes and fields, several choices, and stored responses."""

import json
import re
import subprocess
from contextlib import closing

import httpx
import openai
import pytest
from harness import (
    CHAT,
    MESSAGES,
    RESPONSES,
    ROUTES,
    body,
    call,
    counts,
    filler,
    left_open,
    message_of,
    say,
    schema,
    tool,
    user,
    wait_for,
)


def complete(server, **fields):
    response = server.http.post("/completion", json={"prompt": "Tide", "n_predict": 8, "temperature": 0} | fields)
    assert response.status_code == 200, response.text
    if not fields.get("stream"):
        return response.json()
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]


def test_completion_whole_streamed_and_in_part(server):
    fields = {"grammar": "root ::= [a-z]+", "ignore_eos": True, "n_probs": 3}
    whole = complete(server, return_tokens=True, **fields)
    assert (whole["stop_type"], whole["prompt"], whole["tokens_predicted"], len(whole["tokens"])) == (
        "limit",
        "Tide",
        8,
        8,
    )
    *pieces, last = complete(server, stream=True, **fields)
    assert "".join(piece["content"] for piece in pieces) == whole["content"] and last["stop"]
    assert [token for piece in pieces for token in piece["tokens"]] == whole["tokens"]
    assert [one for piece in pieces for one in piece["completion_probabilities"]] == whole["completion_probabilities"]
    chosen = complete(server, response_fields=["generation_settings/n_predict", "absent/9", "tokens/" + "9" * 30, ""])
    assert chosen == {"generation_settings/n_predict": 8}


def test_several_prompts_in_any_form(server):
    ids = server.http.post("/tokenize", json={"content": "Tide"}).json()["tokens"]
    replies = complete(server, prompt=["Tide", ids, {"prompt_string": "Tide"}, [ids[0], "ide"]])
    assert [reply["index"] for reply in replies] == [0, 1, 2, 3] and len({reply["content"] for reply in replies}) == 1
    reply = server.openai.completions.create(model="m", prompt=["Ebb", "Flood"], n=2, max_tokens=1)
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3] and reply.usage.prompt_tokens == 8


def test_choices_share_their_prompt(server):
    text = filler(2000)
    fields = {"temperature": 1, "seed": 5, "ignore_eos": True, "grammar": "root ::= [a-z]+"}
    before = server.totals()
    reply = server.ask(CHAT, text, 12, n=4, **fields)
    texts = [choice["message"]["content"] for choice in reply["choices"]]
    prompt, cached, generated = counts(reply)
    assert len(set(texts)) == 4 and (cached, generated) == (0, 48)
    assert wait_for(lambda: server.totals()["cached_tokens"] - before["cached_tokens"] > 2.9 * prompt, 10)
    assert texts[2] == message_of(server.ask(CHAT, text, 12, **fields | {"seed": 7}))["content"]

    extra = {key: fields.pop(key) for key in ("ignore_eos", "grammar")} | {"reasoning_effort": "none"}
    request = {"model": "m", "messages": [user(text)], "n": 4, "max_tokens": 12, "extra_body": extra, **fields}
    streamed = [""] * 4
    for chunk in server.openai.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}):
        for choice in chunk.choices:
            streamed[choice.index] += choice.delta.content or ""
    assert streamed == texts and chunk.usage.completion_tokens == 48
    assert server.http.post(CHAT, json=body(CHAT, "Hi.", n=129)).status_code == 400


@pytest.mark.parametrize("route", ROUTES)
def test_each_reply_has_its_timings_and_needs_no_v1(route, server):
    for path in route, route.removeprefix("/v1"), "/v1" + route, "/" + route + "/":
        reply = server.http.post(server.url + path, json=body(route, filler(100) + server.play(say("Yes.")))).json()
        (prompt, cached, generated), timings = counts(reply), reply["timings"]
        assert (timings["prompt_n"], timings["cache_n"], timings["predicted_n"]) == (prompt - cached, cached, generated)
        assert timings["prompt_per_second"] == pytest.approx(1000 * timings["prompt_n"] / timings["prompt_ms"])
        assert timings["predicted_per_second"] > 0


def test_apply_template_is_what_the_model_reads(server):
    fields = body(CHAT, "Grüße " + filler(20), 1, tools=[tool(CHAT, "light", schema())])
    server.http.post(CHAT, json=fields)
    assert server.http.post("/apply-template", json=fields).json()["prompt"] == server.prompts()[-1]["text"]
    assert server.http.post("/chat/completions/input_tokens", json=fields).json() == {
        "input_tokens": len(server.prompts()[-1]["tokens"])
    }
    closed = server.http.post("/apply-template", json=body(CHAT, "<|im_end|>", add_generation_prompt=False)).json()
    assert closed["prompt"].endswith("user\n<|im_end|><|im_end|>\n")


def test_props_models_and_slots(server):
    props = server.http.get("/props").json()
    (listed,) = server.http.get("/models").json()["data"]
    assert props["default_generation_settings"]["n_ctx"] == listed["meta"]["n_ctx"] == 8192
    assert "<|im_start|>" in props["chat_template"] and listed["status"] == {"value": "loaded"}
    with left_open(server, body(CHAT, "A secret.", 8000, ignore_eos=True)):
        slots = wait_for(lambda: (slots := server.http.get("/slots").json())[0]["is_processing"] and slots)
        assert [slot["is_processing"] for slot in slots] == [True, False] and "secret" not in str(slots)
    wait_for(lambda: not server.http.get("/slots").json()[0]["is_processing"])
    assert "goes to the disk" in server.http.post("/slots/0?action=save", json={}).text


GRAMMARS = {
    'root ::= "a"{3} [0-9]{2,4} ("x" | "yz")?': r"aaa[0-9]{2,4}(x|yz)?",
    '# é\nroot ::= (\n  item "," # more\n){2}\nitem ::= [à-ä]\n': r"([à-ä],){2}",
    r'root ::= "\x41\u00e9\t\"/\\@" [\]\-^]': r'Aé\t"/\\@[\]^-]',
    'root ::= "a" "bc" | "abd" | "ab" "e" root |\n "q"': r"(abe)*(abc|abd|q)",
    'root ::= [a-c]+ "c" "!" | "(" root ")"': r"\(*[a-c]+c!\)*",
    'root ::= empty "x" empty\nempty ::= | ""': "x",
    'root ::= "x"?': "x?",
}


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_a_reply_matches_its_grammar(grammar, server):
    replies = complete(server, grammar=grammar, n=24, temperature=5, top_k=0, seed=1, n_predict=200)
    texts = {reply["content"] for reply in replies if reply["stop_type"] == "eos"}
    assert texts and all(re.fullmatch(GRAMMARS[grammar], text) for text in texts), texts


def test_a_grammar_allows_all_of_its_language_after_reasoning(server):
    for grammar, text in [
        ('root ::= "a" "bc" | "abd" | "(" root ")"', "((abc))"),
        ('root ::= [a-z]+ "ing" | "(" root ")"', "(singing)"),
        ('root ::= [^"]* "\\"" .', 'é\n"世'),
    ]:
        message = message_of(server.ask(CHAT, server.play(say(text)), think=True, grammar=grammar))
        assert (message["reasoning_content"], message["content"]) == ("Let me see.", text)
    tokens = complete(
        server, grammar="root ::= <[70]> </think> !<[0-70,72-9999]>".replace("9999", str(256)), return_tokens=True
    )["tokens"]
    assert tokens[:2] == [70, *server.http.post("/tokenize", json={"content": "</think>"}).json()["tokens"]]
    assert tokens[2] == 71 or tokens[2] > 256


def test_a_bad_grammar_is_refused_with_its_line(server):
    for grammar, message in [
        ('root ::= "a"\nb ::= ("c"', "line 2 needs )"),
        ("root ::= absent", "no rule named absent"),
        ('start ::= "a"', "no rule named root"),
        ('root ::= "a', "the end of its string"),
        ("root ::= " + "(" * 1000, "levels of parentheses"),
        ("root ::= [z-a]", "cannot be enforced"),
        ('root ::= "a"' + " " * 2**18, "limit of 256 KiB"),
    ]:
        response = server.http.post(CHAT, json=body(CHAT, "Hi.", grammar=grammar))
        assert response.status_code == 400 and message in response.json()["error"]["message"], response.text
    assert server.http.post(CHAT, json=body(CHAT, "Hi.", grammar='root ::= "a"', json_schema={})).status_code == 400


def test_an_ambiguous_grammar_fails_alone_before_it_slows_the_others(server):
    fields = {"prompt": "a", "grammar": 'root ::= ("a"{0,200}){0,200} root?', "ignore_eos": True, "n_predict": 2000}
    assert "too complex" in server.http.post("/completion", json=fields).text
    assert complete(server, grammar='root ::= "ab"', ignore_eos=True)["content"] == "ab"


@pytest.mark.full
def test_llama_cpps_own_grammars_hold(llama_cpp_source, server):
    for file in sorted((llama_cpp_source / "grammars").glob("*.gbnf")):
        reply = complete(server, grammar=file.read_text(), n_predict=60, temperature=1, seed=1)
        assert reply["tokens_predicted"] > 0, file
    document = json.dumps({"a": [1, -2.5e3, {"b": None}], "c": 'é"\\'})
    grammar = (llama_cpp_source / "grammars/json.gbnf").read_text()
    assert message_of(server.ask(CHAT, server.play(say(document)), grammar=grammar))["content"] == document


ORDER = ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"]
NEUTRAL = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "samplers": ORDER}
SAMPLERS = [
    {"temperature": 0.3, "top_k": 30, "top_p": 0.8, "min_p": 0.05},
    {"temperature": 0.3, "top_p": 0.5, "samplers": ["temperature", "top_p"]},
    {"typical_p": 0.3, "top_k": 60},
    {"top_n_sigma": 1.5, "temperature": 2},
    {"xtc_probability": 1, "xtc_threshold": 0.06, "top_k": 15},
    {"dynatemp_range": 0.6, "dynatemp_exponent": 2, "top_k": 20},
    {"dry_multiplier": 0.02, "dry_allowed_length": 1, "dry_base": 1.3, "top_k": 99},
    {
        "dry_multiplier": 0.1,
        "dry_allowed_length": 1,
        "dry_penalty_last_n": 12,
        "dry_sequence_breakers": ["ud"],
        "top_k": 99,
    },
    {"dry_multiplier": 0.1, "repeat_penalty": 1.5, "top_k": 99, "samplers": "kdet"},
    {"mirostat": 2, "mirostat_tau": 3.8},
    {"mirostat": 1, "mirostat_tau": 1, "temperature": 0.1},
    {"adaptive_target": 0.1, "top_k": 12, "samplers": ["top_k", "adaptive_p"]},
    {"logit_bias": [["cab", 1.5], [70, False]], "top_k": 20},
]


@pytest.mark.full
def test_samplers_leave_the_same_probabilities_as_llama_servers(llama_cpp, serve_model, tiny_model, tmp_path):
    gguf, socket = tiny_model("llama").gguf, tmp_path / "s.sock"
    command = [
        llama_cpp / "llama-server",
        "-m",
        gguf,
        "--host",
        socket,
        "-t",
        "1",
        "-ctk",
        "f32",
        "-ctv",
        "f32",
        "-fa",
        "off",
    ]
    peer = subprocess.Popen(command, cwd=tmp_path)
    theirs = httpx.Client(transport=httpx.HTTPTransport(uds=str(socket)), base_url="http://localhost")
    # The bias brings the tokens that would lengthen a repeat among the likeliest.
    request = {"prompt": "abcx budaby abcz udab", "n_predict": 1, "n_probs": 99, "post_sampling_probs": True}
    request["logit_bias"] = [[letter, 3] for letter in "cy"]

    def probabilities(client, fields):
        # A token that ends the reply, or is half a character, is not reported.
        replies = (client.post("/completion", json=request | NEUTRAL | fields | {"seed": n}).json() for n in range(30))
        (first,) = next(filter(None, (reply.get("completion_probabilities") for reply in replies)))
        return {one["id"]: one["prob"] for one in first["top_probs"] if one["prob"] > 1e-4}

    try:
        with serve_model(gguf, "--kv", "f32") as ours, closing(theirs):
            wait_for(lambda: socket.exists() and theirs.get("/health").is_success)
            for fields in SAMPLERS:
                assert probabilities(ours.http, fields) == pytest.approx(probabilities(theirs, fields), rel=2e-3), (
                    fields
                )
                assert probabilities(ours.http, fields) != probabilities(ours.http, {"top_k": fields.get("top_k", 0)})
    finally:
        peer.kill()
        peer.wait()


def test_a_response_goes_on_from_a_stored_one(server):
    light = tool(RESPONSES, "light", schema(lamp={"type": "integer"}))
    common = {"model": "m", "tools": [light], "temperature": 0, "instructions": "Be brief."}
    script = server.play(say(call("light", lamp=2)), say("Lit."), say("Still."))
    first = server.openai.responses.create(input=script, **common)
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Done."}
    with server.openai.responses.stream(input=[result], previous_response_id=first.id, **common) as stream:
        second = stream.get_final_response()
    third = server.openai.responses.create(input="And now?", previous_response_id=second.id, store=False, **common)
    assert (second.output_text, third.output_text, third.previous_response_id) == ("Lit.", "Still.", second.id)
    assert third.usage.input_tokens_details.cached_tokens >= second.usage.total_tokens - 1
    assert server.prompts()[-1]["text"].count("Be brief.") == 1

    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    again = server.openai.responses.create(input=[user(script), *references, result], **common)
    assert (again.output_text, again.usage.input_tokens) == ("Lit.", second.usage.input_tokens)

    assert server.openai.responses.retrieve(first.id).output == first.output
    server.openai.responses.delete(first.id)
    for gone in first, third:
        with pytest.raises(openai.BadRequestError, match="previous_response_id is not stored"):
            server.openai.responses.create(input="Hi.", previous_response_id=gone.id, **common)
    assert server.http.post(MESSAGES, json=body(MESSAGES, "Hi.", n=2)).status_code == 400
