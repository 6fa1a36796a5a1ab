"""Gemma 4's and gpt-oss's reasoning and calls, through each protocol's official SDK."""

import json
from pathlib import Path

import pytest
from harness import CHAT, MESSAGES, RESPONSES, ROUTES, assistant, body, counts, filler, schema, tool, user

EDIT = schema(lines={"type": "array", "items": {"type": "integer"}}, text={"type": "string"})
ARGUMENTS = {"lines": [1, 2], "text": 'a: "b",\n}'}
NEXT = "<|end|><|start|>assistant"
# A call with reasoning and a remark, as the model writes it, and then the answer.
SCRIPTS = {
    "gemma4": (
        "<|channel>thought\nHm.\n<channel|>Editing."
        '<|tool_call>call:edit{lines:[1,2],text:<|"|>a: "b",\n}<|"|>}<tool_call|><|tool_response>',
        "<|channel>thought\nGood.<channel|>Done.<turn|>",
    ),
    "harmony": (
        f"<|channel|>analysis<|message|>Hm.{NEXT}<|channel|>commentary<|message|>Editing.{NEXT}"
        f"<|channel|>commentary to=functions.edit <|constrain|>json<|message|>{json.dumps(ARGUMENTS)}<|call|>",
        f"<|channel|>analysis<|message|>Good.{NEXT}<|channel|>final<|message|>Done.<|return|>",
    ),
}


@pytest.fixture(scope="module", params=SCRIPTS)
def family(request, scripted, chat_model):
    with scripted(model=chat_model(request.param)) as server:
        yield request.param, server


def chat_turn(server, request):
    with server.openai.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        reply = stream.get_final_completion().model_dump(warnings=False)
    message = reply["choices"][0]["message"]
    calls = message["tool_calls"] or []
    said = message["reasoning_content"], message["content"], [json.loads(c["function"]["arguments"]) for c in calls]
    return reply, said, [message, *({"role": "tool", "tool_call_id": c["id"], "content": "Ok."} for c in calls)]


def responses_turn(server, request):
    with server.openai.responses.stream(**request) as stream:
        response = stream.get_final_response()
    reply = response.model_dump(warnings=False)
    calls = [item for item in reply["output"] if item["type"] == "function_call"]
    said = reply["output"][0]["content"][0]["text"], response.output_text, [json.loads(c["arguments"]) for c in calls]
    results = [{"type": "function_call_output", "call_id": c["call_id"], "output": "Ok."} for c in calls]
    return reply, said, reply["output"] + results


def messages_turn(server, request):
    with server.anthropic.messages.stream(**request) as stream:
        reply = stream.get_final_message().model_dump(warnings=False)
    thinking, text, *calls = reply["content"]
    results = [{"type": "tool_result", "tool_use_id": c["id"], "content": "Ok."} for c in calls]
    said = thinking["thinking"], text["text"], [c["input"] for c in calls]
    return reply, said, [assistant(reply["content"]), user(results)]


@pytest.mark.parametrize("route", ROUTES)
def test_a_tool_loop_keeps_its_cache(family, route):
    name, server = family
    calling, answer = SCRIPTS[name]
    turn = {CHAT: chat_turn, RESPONSES: responses_turn, MESSAGES: messages_turn}[route]
    history = [user(filler(300) + server.play(calling, calling, answer))]
    tools = [tool(route, "edit", EDIT, **({"strict": True} if route == CHAT else {}))]
    kept = 0
    for expected in [*2 * [("Hm.", "Editing.", [ARGUMENTS])], ("Good.", "Done.", [])]:
        request = body(route, history, think=True, tools=tools)
        request["extra_body"] = {"temperature": request.pop("temperature")}
        reply, said, more = turn(server, request)
        assert said == expected
        prompt, cached, generated = counts(reply)
        assert cached >= kept
        # gpt-oss's template rewrites the call, so its next turn resumes at this reply's header.
        kept = prompt + generated - 1 if name == "gemma4" else prompt - len("<assistant")
        history = history + more


@pytest.mark.parametrize("route", ROUTES)
def test_a_forced_call_without_reasoning(family, route):
    choice = {"type": "any", "disable_parallel_tool_use": True} if route == MESSAGES else "required"
    tools = [tool(route, "dim", schema(to={"enum": ["low"]}))]
    reply = json.dumps(family[1].ask(route, "Dim.", tools=tools, tool_choice=choice, parallel_tool_calls=False))
    assert '"name": "dim"' in reply.replace(json.dumps(tools), "")
    assert "low" in reply.replace(json.dumps(tools), "")
    assert not any(field in reply for field in ["reasoning_content", "reasoning_text", '"thinking"'])


def test_effort_reaches_the_template(family):
    name, server = family
    efforts = {"minimal": "low", "medium": "medium", "xhigh": "high"}
    for effort, level in efforts.items():
        lengths = [
            counts(server.ask(route, "?", 1, think=True, **fields))[0]
            for route, fields in [
                (CHAT, {"chat_template_kwargs": {"reasoning_effort": level}}),
                (CHAT, {"reasoning_effort": effort}),
                (RESPONSES, {"reasoning": {"effort": effort}}),
                (MESSAGES, {"output_config": {"effort": effort}}),
            ]
        ]
        efforts[effort] = lengths[0]
        assert len(set(lengths)) == 1
    assert len(set(efforts.values())) == (3 if name == "harmony" else 1)


@pytest.mark.parametrize("route", ROUTES)
def test_calls_come_back_as_written_where_the_template_has_no_tools(route, scripted, chat_model):
    template = (Path(__file__).parents[2] / "src/text/templates/chatml.jinja").read_text()
    calling = 'Editing.\n\n<tool_call>\n{"name":"edit",\n "arguments": { "text":"é","lines":[1,2]}}</tool_call>'
    with scripted(model=chat_model(template)) as server:
        messages = [user(filler(200) + server.play(calling, "Done."))]
        first = server.ask(route, messages, tools=[tool(route, "edit", EDIT)])
        if route == CHAT:
            (made,) = first["choices"][0]["message"]["tool_calls"]
            messages += [first["choices"][0]["message"], {"role": "tool", "tool_call_id": made["id"], "content": "Ok."}]
        elif route == RESPONSES:
            messages += [
                *first["output"],
                {"type": "function_call_output", "call_id": first["output"][-1]["call_id"], "output": "Ok."},
            ]
        else:
            messages += [
                assistant(first["content"]),
                user([{"type": "tool_result", "tool_use_id": first["content"][-1]["id"], "content": "Ok."}]),
            ]
        second = server.ask(route, messages, tools=[tool(route, "edit", EDIT)])
        assert counts(second)[1] >= counts(first)[0] + counts(first)[2] - 1

        if route == CHAT:
            messages[1]["content"] = "Changed."
            prompt = server.http.post("/apply-template", json={"messages": messages}).json()["prompt"]
            assert "Changed." in prompt and "Editing." not in prompt
