"""An agent's loop through each family's published template, against Jinja2's rendering of the same history."""

import json
import os
from pathlib import Path

import pytest
from dialects import CALLS, DIALECTS
from harness import CHAT, MESSAGES, ROUTES, counts, filler, message_of, schema, system, tool, user

OWN = Path(__file__).parent / "../../src/text/templates"
# The quick tests take Hone's own templates of these, which test_template_choice.py holds to the published ones.
QUICK = {
    "GLM-4.7-Flash": "glm",
    "unsloth-mistral-Devstral-Small-2507": "mistral",
    "muse-glimmer": "muse",
    "LFM2.5-8B-A1B": "lfm",
    "deepseek-ai-DeepSeek-V3.1": "deepseek",
}
CASES = [*QUICK.items(), *(pytest.param((name, None), marks=pytest.mark.full) for name in DIALECTS)]

TEXT = {"type": "string"}
TOOLS = [
    tool(
        CHAT, "edit", schema(path=TEXT, lines={"type": "array", "items": {"type": "integer"}}, all={"type": "boolean"})
    ),
    tool(CHAT, "look", schema(text=TEXT)),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[1] or case[0])
def family(request, scripted, chat_model):
    from tiny_models import make_tokenizer

    name, own = request.param
    dialect, tokenizer = DIALECTS[name], make_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": dialect.tokens[0]})
    folder = OWN if own else request.getfixturevalue("llama_cpp_source") / "models/templates"
    source = (folder / f"{own or name}.jinja").read_text()
    with scripted("--ctx", 16384, model=chat_model(source, tokenizer, markers=dialect.tokens)) as server:
        yield dialect, tokenizer, server


def for_jinja(message):
    """Mistral's templates take only ids of nine letters."""
    if message["role"] != "assistant":
        return message | ({"tool_call_id": message["tool_call_id"][-9:]} if message["role"] == "tool" else {})
    calls = [
        call
        | {
            "id": call["id"][-9:],
            "function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])},
        }
        for call in message["tool_calls"]
    ]
    thought = (
        dict.fromkeys(["reasoning_content", "thinking"], message["reasoning_content"])
        if message.get("reasoning_content")
        else {}
    )
    return {"role": "assistant", "content": message["content"] or "", "tool_calls": calls} | thought


@pytest.mark.parametrize("strict", [False, True])
def test_ten_turns_read_again_only_what_the_template_rewrites(family, strict):
    dialect, tokenizer, server = family
    thinks = bool(dialect.said[0])
    tools = [each | {"function": each["function"] | {"strict": True}} for each in TOOLS] if strict else TOOLS
    history, before, held = [system(filler(200)), user(filler(100))], "", 0
    for turn in range(10):
        script = dialect.calling if turn < 9 else dialect.answer
        (server.folder / "reply").write_text(script + dialect.tokens[0])
        reply = server.ask(CHAT, history, think=thinks, tools=tools)
        message, prompt = message_of(reply), server.prompts()[-1]["text"]
        if dialect.renders and not strict:
            assert prompt == tokenizer.apply_chat_template(
                list(map(for_jinja, history)),
                tools,
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=thinks,
                thinking=thinks,
                reasoning_strength="medium",
            )
        length, cached, generated = counts(reply)
        if turn > 0:
            assert prompt.startswith(before) != dialect.rewrites, prompt[
                len(os.path.commonprefix([prompt, before])) - 20 :
            ]
            # The scripted model is recurrent, so a rewritten reply is read again from its header on.
            earlier, latest = (each["tokens"] for each in server.prompts()[-2:])
            header = len(earlier) - 20
            assert cached >= (header if dialect.rewrites else held) or latest[:header] != earlier[:header]
        if turn == 9:
            assert (message["content"].strip(), message.get("tool_calls")) == ("Done.", None)
            break
        calls = message["tool_calls"]
        assert ((message.get("reasoning_content") or "").strip(), message["content"] or "") == dialect.said
        assert [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls] == CALLS
        history += [
            message,
            *(
                {"role": "tool", "tool_call_id": c["id"], "name": c["function"]["name"], "content": filler(40)}
                for c in calls
            ),
        ]
        before, held = prompt + script, length + generated - 1


@pytest.mark.parametrize("route", ROUTES)
def test_a_forced_call(family, route):
    server = family[2]
    (server.folder / "reply").unlink(missing_ok=True)
    choice = {"type": "any", "disable_parallel_tool_use": True} if route == MESSAGES else "required"
    tools = [tool(route, "dim", schema(to={"enum": ["low"]}, by={"enum": [7]}))]
    reply = server.ask(route, "Dim.", tools=tools, tool_choice=choice, parallel_tool_calls=False)
    if route == MESSAGES:
        calls = [(block["name"], block["input"]) for block in reply["content"]]
    else:
        made = [call["function"] for call in message_of(reply)["tool_calls"]] if route == CHAT else reply["output"]
        calls = [(call["name"], json.loads(call["arguments"])) for call in made]
    assert calls == [("dim", {"to": "low", "by": 7})]
