"""Refusals, limits, access and long waits."""

import contextlib
import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import (
    CHAT,
    CONTEXT,
    MESSAGES,
    RESPONSES,
    ROUTES,
    assistant,
    body,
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

HELLO = body(CHAT, "Hello.", 1)


@pytest.fixture(scope="module")
def slow(scripted):
    with scripted("--step-ms", 20, "--keep-alive-ms", 50, "--ctx", 65536, "--max-queue", 1) as server:
        yield server


def sessions(server):
    return server.http.get("/status").json()["sessions"]


def queued(server):
    return server.http.get("/status").json()["queued"]


@contextlib.contextmanager
def cancelling(server):
    """On leaving, waits until the server has cancelled one more request."""
    before = server.log.read_text().count("cancelled")
    yield
    wait_for(lambda: server.log.read_text().count("cancelled") > before)


@pytest.mark.parametrize(
    ("route", "change", "field"),
    [
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [user("a"), {"role": "robot"}]}, "messages[1].role"),
        (CHAT, {"messages": [user([{"type": "text", "text": 5}])]}, "messages[0].content[0].text"),
        (CHAT, {"temperature": -1}, "temperature"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"n": 200}, "n"),
        (CHAT, {"logit_bias": {"999999": 1}}, "logit_bias"),
        (CHAT, {"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "absent"}}}, "tool_choice"),
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 7}}}}, "response_format"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "x"}]}, "input[0].id"),
        (RESPONSES, {"max_output_tokens": 0}, "max_output_tokens"),
        (MESSAGES, {"system": 3}, "system"),
        (MESSAGES, {"stop_sequences": ["x" * 5000]}, "stop_sequences"),
        (MESSAGES, {"tool_choice": {"type": "tool"}}, "tool_choice.name"),
    ],
)
def test_a_refusal_names_the_field_in_the_protocol_s_shape(server, route, change, field):
    response = server.http.post(route, json=body(route, "Hello.", stream=True) | change)
    error = response.json()["error"]
    assert (response.status_code, error["type"]) == (400, "invalid_request_error")
    assert field in error["message"]
    assert response.json()["type"] == "error" if route == MESSAGES else error["param"] == field


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@pytest.mark.parametrize("route", ROUTES)
def test_no_wrong_value_anywhere_is_a_server_error(server, route):
    turns = {
        CHAT: [
            assistant("a", tool_calls=[{"id": "c", "function": {"name": "f", "arguments": "{}"}}]),
            {"role": "tool", "tool_call_id": "c", "content": "b"},
        ],
        RESPONSES: [
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "b"},
        ],
        MESSAGES: [
            assistant([{"type": "tool_use", "id": "c", "name": "f", "input": {}}]),
            user([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "b"}]}]),
        ],
    }
    tools = [tool(route, "f", schema(x={"type": "string"}))]
    sound = body(route, [user("Hi."), *turns[route]], 1, tools=tools, seed=1, top_p=1, stream=False)
    for *parents, key in places(sound):
        for wrong in [None, -1, "", [[]], {"type": {}}]:
            if wrong is None and "tokens" in str(key):
                continue  # sound, and a very long reply
            holder = broken = copy.deepcopy(sound)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            response = server.http.post(route, json=broken)
            assert response.status_code in (200, 400), (parents, key, wrong, response.text)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b"[]", "object"),
        (b"[" * 100_000, "64 levels"),
        (b"[" + b"0," * 2_000_001, "keys and values"),
    ],
    ids=["empty", "latin-1", "array", "deep", "many"],
)
def test_a_body_that_is_not_a_request(server, content, words):
    response = server.http.post(CHAT, content=content)
    assert response.status_code == 400 and words in response.json()["error"]["message"]


def test_a_body_past_the_limit(server):
    content = b" " * (64 * 2**20 + 1)
    assert server.http.post(CHAT, content=content).status_code == 413
    assert server.http.post(CHAT, json=HELLO).status_code == 200


def test_bodies_as_they_are_really_sent(server):
    fields = body(CHAT, server.play(say("Fine.")) + " half a pair: \ud83d, a whole one: 🫖", metadata="x" * 10_000)
    content = b"\xef\xbb\xbf" + json.dumps(fields, indent=1).replace("\n", "\r\n").encode()
    response = server.http.post(CHAT, content=content, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert message_of(response.json())["content"] == "Fine."
    assert "pair: \ufffd, a whole one: 🫖" in server.prompts()[-1]["text"]


def test_unknown_routes_and_methods(server):
    for method, path in ("GET", "/api/v1/models"), ("GET", "/v1"), ("POST", "/v1/messages/other"), ("PUT", "/v2"):
        response = server.http.request(method, path, json={})
        assert (response.status_code, response.json()["error"]["type"]) == (404, "not_found_error")
    assert server.http.get(CHAT).status_code == 405
    assert server.http.get(RESPONSES, headers={"Upgrade": "websocket", "Connection": "Upgrade"}).status_code == 426
    assert server.http.post(MESSAGES + "?beta=true", json=body(MESSAGES, "Hi.", 1)).status_code == 200


def test_a_request_with_no_length_has_no_body(server):
    assert server.http.delete("/cache").is_success
    assert server.http.get("/health").is_success  # on the same connection


def test_other_origins_and_hosts_are_refused(server):
    foreign = {"Origin": "https://page.invalid"}
    for response in (
        server.http.post(CHAT, json=HELLO, headers=foreign),
        server.http.options(CHAT, headers=foreign | {"Access-Control-Request-Method": "POST"}),
        server.http.post(CHAT, json=HELLO, headers={"Origin": "null"}),
        server.http.post(CHAT, json=HELLO, headers={"Host": "page.invalid"}),
        server.http.post(CHAT, json=HELLO, headers={"Host": "127.0.0.1.page.invalid"}),
    ):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    for headers in {}, {"Origin": server.url}, {"Host": f"LocalHost:{server.port}"}:
        assert server.http.post(CHAT, json=HELLO, headers=headers).status_code == 200


def test_listed_origins_and_hosts_are_let_in(serve):
    with serve("--allow-origin", "http://localhost:3000/", "--allow-host", "box.invalid") as server:
        headers = {"Origin": "http://localhost:3000", "Host": "box.invalid"}
        for response in server.http.options(CHAT, headers=headers), server.http.post(CHAT, json=HELLO, headers=headers):
            assert response.is_success and response.headers["access-control-allow-origin"] == headers["Origin"]


def test_a_key_guards_all_but_health_and_nothing_private_is_logged(serve):
    secret = body(CHAT, "A private matter.", 1)
    with serve("--api-key", "sesame") as server:
        assert server.http.get("/health").status_code == 200
        assert server.http.get("/v1/models").status_code == 401
        for key, status in ("sesame", 200), ("sesam", 401), ("sesamesesame", 401):
            for headers in {"Authorization": f"bearer {key}"}, {"X-Api-Key": key}:
                assert server.http.post(CHAT, json=secret, headers=headers).status_code == status
    log = server.log.read_text()
    assert CHAT in log and "private" not in log and "sesame" not in log


def test_a_full_queue_is_429(slow):
    with ThreadPoolExecutor() as pool:
        with slow.held():
            running = pool.submit(slow.ask, CHAT, filler(80), 1)
            wait_for(lambda: sessions(slow))
            waiting = pool.submit(slow.ask, CHAT, filler(80), 1)
            wait_for(lambda: queued(slow))
            refused = slow.http.post(CHAT, json=HELLO)
        assert running.result() and waiting.result()
    assert refused.status_code == 429 and "retry-after" in refused.headers


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_leaves_stops_its_prefill_and_keeps_what_was_read(slow, streamed):
    fields = body(CHAT, filler(CONTEXT // 2), 1, stream=streamed)
    with slow.held(), cancelling(slow), left_open(slow, fields):
        wait_for(lambda: sessions(slow))
    wait_for(lambda: not sessions(slow))
    _, cached, _ = counts(slow.ask(CHAT, fields["messages"], 1))
    assert 512 <= cached < 1100  # one step


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_leaves_stops_its_reply(slow, streamed):
    with left_open(slow, body(CHAT, "Go on for ever.", 30_000, stream=streamed, ignore_eos=True)):
        wait_for(lambda: any(session["completion_tokens"] for session in sessions(slow)))
    wait_for(lambda: not sessions(slow))


def test_a_client_that_leaves_the_queue_is_never_served(slow):
    with ThreadPoolExecutor() as pool:
        with slow.held():
            first = pool.submit(slow.ask, CHAT, "First.", 1)
            wait_for(lambda: sessions(slow))
            with cancelling(slow), left_open(slow, body(CHAT, "Second.", 1)):
                wait_for(lambda: queued(slow))
        first.result()
    wait_for(lambda: not sessions(slow) and not queued(slow))
    assert not any("Second." in prompt["text"] for prompt in slow.prompts())


def test_keep_alives_are_events_that_change_no_text(slow):
    def prompt():
        return [user(slow.play(say("Up.", thought="Hm.")))]

    with contextlib.ExitStack() as streams:
        with slow.held():
            chunks = slow.openai.chat.completions.create(**body(CHAT, prompt(), stream=True))
            next(chunks)
            assert next(chunks).choices[0].delta.to_dict() == {}
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Up."

        with slow.held():
            stream = streams.enter_context(slow.openai.responses.stream(**body(RESPONSES, prompt())))
            assert [next(stream).type for _ in range(3)][1:] == ["response.in_progress"] * 2
        assert stream.get_final_response().output_text == "Up."

        with slow.held():
            fields = body(MESSAGES, prompt(), stream=True)
            lines = streams.enter_context(slow.http.stream("POST", MESSAGES, json=fields)).iter_lines()
            assert "event: ping" in lines
        assert "event: message_stop" in lines

        with slow.held():
            fields = {"model": "any", "max_tokens": 99, "messages": prompt(), "thinking": {"type": "adaptive"}}
            stream = streams.enter_context(slow.anthropic.messages.stream(**fields))
            assert next(event.delta.thinking for event in stream if event.type == "content_block_delta") == ""
        thought, answer = stream.get_final_message().content
    assert (thought.thinking, answer.text) == ("Hm.", "Up.")
