"""Attachments, and the fields that limit a reply, as every protocol's clients send them."""

import json

import pytest
from harness import CHAT, MESSAGES, RESPONSES, ROUTES, assistant, body, counts, message_of, say, schema, system, user

COMPLETIONS, OLLAMA_CHAT, OLLAMA_GENERATE = "/v1/completions", "/api/chat", "/api/generate"
EVERY_ROUTE = [*ROUTES, COMPLETIONS, OLLAMA_CHAT, OLLAMA_GENERATE]
NOTE = "This model cannot see images."
DATA = "data:image/png;base64,AAAA"
SOURCE = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
IMAGES = {
    CHAT: {"type": "image_url", "image_url": {"url": DATA}},
    RESPONSES: {"type": "input_image", "image_url": DATA},
    MESSAGES: {"type": "image", "source": SOURCE},
}
TEA = schema(pick={"enum": ["tea"]})


@pytest.fixture(scope="module")
def server(scripted):
    with scripted("--ollama") as running:
        yield running


def post(server, route, prompt="Hi.", **fields):
    """A greedy request with no reasoning and, but for `fields`, no limit."""
    fields = {"temperature": 0} | fields
    if route in (COMPLETIONS, OLLAMA_GENERATE):
        asked = {"prompt": prompt}
    else:
        asked = {"input" if route == RESPONSES else "messages": [user(prompt)] if isinstance(prompt, str) else prompt}
    if route.startswith("/api/"):
        fields = {"options": fields, "stream": False}
    return server.http.post(route, json=asked | fields | {"chat_template_kwargs": {"enable_thinking": False}})


def generated(response):
    assert response.status_code == 200, response.text
    return response.json().get("eval_count") or counts(response.json())[2]


def text_of(route, response):
    assert response.status_code == 200, response.text
    return {
        CHAT: lambda reply: message_of(reply)["content"],
        RESPONSES: lambda reply: reply["output"][0]["content"][0]["text"],
        MESSAGES: lambda reply: reply["content"][0]["text"],
        COMPLETIONS: lambda reply: reply["choices"][0]["text"],
        OLLAMA_CHAT: lambda reply: reply["message"]["content"],
        OLLAMA_GENERATE: lambda reply: reply["response"],
    }[route](response.json())


def showing(route):
    question = "What is in this picture?"
    if route == OLLAMA_CHAT:
        return user(question) | {"images": ["AAAA"]}
    return user([{"type": "text", "text": question}, IMAGES[route]])


@pytest.mark.parametrize("route", [*ROUTES, OLLAMA_CHAT])
def test_an_image_is_refused_in_the_last_user_message_and_a_note_in_older_ones(server, route):
    for after in [], [system("Be brief.")], [assistant("It shows")]:
        response = post(server, route, [user("Hi."), assistant("Hello."), showing(route), *after], max_tokens=1)
        assert response.status_code == 400 and "[2]." in response.text and "is an image" in response.text
    assert generated(post(server, route, [showing(route), assistant("I cannot."), user("Go on.")], max_tokens=1))
    assert NOTE in server.prompts()[-1]["text"]


def test_an_image_from_a_tool_is_a_note(server):
    called = assistant(None, tool_calls=[{"id": "c", "function": {"name": "look", "arguments": "{}"}}])
    result = {"role": "tool", "tool_call_id": "c", "content": "Attached."}
    used = assistant([{"type": "tool_use", "id": "c", "name": "look", "input": {}}])
    item = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    for route, turns in [
        (CHAT, [called, result | {"content": [IMAGES[CHAT]]}]),
        (CHAT, [called, result, showing(CHAT)]),  # as Pi, OpenCode and Cline send it
        (RESPONSES, [item, {"type": "function_call_output", "call_id": "c", "output": [IMAGES[RESPONSES]]}]),
        (MESSAGES, [used, user([{"type": "tool_result", "tool_use_id": "c", "content": [IMAGES[MESSAGES]]}])]),
        (OLLAMA_CHAT, [called, result | {"images": ["AAAA"]}]),
    ]:
        assert generated(post(server, route, [user("Look."), *turns], max_tokens=1))
        assert NOTE in server.prompts()[-1]["text"]


def test_other_attachments_are_refused_too(server):
    for route, part in [
        (CHAT, {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}),
        (RESPONSES, {"type": "input_file", "file_data": "AAAA"}),
        (MESSAGES, {"type": "document", "source": SOURCE}),
    ]:
        response = post(server, route, [user([part])], max_tokens=1)
        assert response.status_code == 400 and ("is audio" if route == CHAT else "is not text") in response.text
    for raw in False, True:
        asked = {"prompt": "What?", "images": ["AAAA"], "raw": raw, "options": {"num_predict": 1}}
        assert server.http.post(OLLAMA_GENERATE, json=asked).status_code == 400
    plain = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Words."}}
    assert generated(post(server, MESSAGES, [user([plain])], max_tokens=1))
    assert server.http.post(f"{MESSAGES}/count_tokens", json={"messages": [showing(MESSAGES)]}).is_success


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_the_tightest_token_limit_holds_under_any_name(server, route):
    names = ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict", "num_predict", "max_new_tokens"]
    for name in names:
        for others in 9, -1:
            assert generated(post(server, route, ignore_eos=True, **dict.fromkeys(names, others) | {name: 3})) == 3


@pytest.mark.parametrize("route", [*ROUTES, OLLAMA_CHAT])
def test_minus_one_is_no_limit_and_stop_strings_go_by_either_name(server, route):
    prompt = server.play(say("One, two, three."))
    assert text_of(route, post(server, route, prompt, max_tokens=-1, max_output_tokens=-1)) == "One, two, three."
    for name in "stop", "stop_sequences":
        assert text_of(route, post(server, route, prompt, **{name: [", th"]})) == "One, two"


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_a_schema_holds_under_any_name(server, route):
    for fields in [
        {"json_schema": TEA},
        {"json_schema": json.dumps(TEA)},
        {"json_schema": TEA, "response_format": {"type": "json_object"}},
        {"response_format": {"type": "json_object", "schema": TEA}},
        {"text": {"format": {"type": "json_schema", "schema": TEA}}},
        {"guided_json": TEA},
        {"structured_outputs": {"json": TEA}},
    ]:
        assert json.loads(text_of(route, post(server, route, max_tokens=300, **fields))) == {"pick": "tea"}
    assert text_of(route, post(server, route, max_tokens=1, json_schema={})).startswith("{")
    response = post(server, route, max_tokens=1, json_schema=TEA, guided_json=schema())
    assert response.status_code == 400 and "differs" in response.text


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_a_limit_that_is_not_honoured_is_refused_by_name(server, route):
    limits = {  # a value that limits the reply, and one that does not
        "grammar_lazy": (True, False),
        "guided_regex": ("a+", None),
        "guided_choice": (["a"], []),
        "structured_outputs": ({"regex": "a+"}, {"regex": None}),
        "stop_token_ids": ([5], []),
        "allowed_token_ids": ([5], None),
        "bad_words": (["a"], []),
        "min_tokens": (2, 0),
        "t_max_predict_ms": (50, -1),
        "n_indent": (4, 0),
        "best_of": (2, 1),
        "include_stop_str_in_output": (True, False),
        "n_predict": (0, -1),
        "repeat_last_n": (-2, -1),
    }
    for name, (value, _) in limits.items():
        response = post(server, route, max_tokens=1, **{name: value})
        assert response.status_code == 400 and name in response.text
    idle = {name: value for name, (_, value) in limits.items()}
    assert generated(post(server, route, max_tokens=1, a_field_from_the_future={"x": 1}, **idle))


@pytest.mark.parametrize("name", ["reasoning_budget_tokens", "thinking_budget_tokens", "thinking_token_budget"])
def test_a_reasoning_budget_holds_under_any_name(server, name):
    prompt = server.play(say("Done.", thought="On and on. " * 20))

    def reasoned(budget):
        reply = server.http.post(CHAT, json=body(CHAT, prompt, 300, think=True, **{name: budget})).json()
        return reply["usage"]["completion_tokens_details"]["reasoning_tokens"]

    assert reasoned(20) <= 24 < reasoned(-1)


def test_a_bad_option_of_the_replys_form_leaves_the_server_whole(server):
    long = "Words. " * 50
    for route, fields in [
        (CHAT, {"messages": [user(long)], "stream_options": {"include_usage": "yes"}}),
        ("/v1/completions", {"prompt": long, "stream_options": {"include_usage": "yes"}}),
        ("/infill", {"input_prefix": long, "input_suffix": long, "n_indent": "deep"}),
    ] * 3:
        assert server.http.post(route, json=fields).status_code == 400
    assert generated(post(server, CHAT, max_tokens=1))
