"""Answers and calls against their JSON schemas. The `jsonschema` package and Pydantic judge them."""

import json
from typing import Literal

import jsonschema
import pydantic
import pytest
from harness import CHAT, body, call, message_of, say, schema, tool

FLAG = {"type": "boolean"}


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    purrs: bool


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friend: "Dog | None" = None


class Home(pydantic.BaseModel):
    pet: Cat | Dog = pydantic.Field(discriminator="kind")
    notes: dict[str, bool] = {}


def loose(*required, **properties):
    """An object that says nothing of other keys."""
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def post(server, wanted, script=None, **fields):
    prompt = server.play(say(json.dumps(script))) if script is not None else "Go."
    answer = {"type": "json_schema", "json_schema": {"name": "answer", "schema": wanted}}
    return server.http.post(CHAT, json=body(CHAT, prompt, 2000, response_format=answer, **fields))


def answer(server, wanted, script=None, **fields):
    """What a model that would say `script` says."""
    response = post(server, wanted, script, **fields)
    assert response.status_code == 200, response.text
    assert response.json()["choices"][0]["finish_reason"] == "stop"
    return json.loads(message_of(response.json())["content"])


def called(server, parameters, **arguments):
    reply = server.ask(CHAT, server.play(say(call("f", **arguments))), tools=[tool(CHAT, "f", parameters)])
    return json.loads(message_of(reply)["tool_calls"][0]["function"]["arguments"])


def test_a_pydantic_model_gets_its_own_keys_alone(server):
    cat = {"kind": "cat", "purrs": True}
    assert answer(server, Cat.model_json_schema(), cat | {"more": 1}) == cat
    for seed in range(5):
        assert answer(server, Cat.model_json_schema(), temperature=1, seed=seed).keys() == cat.keys()
    home = {"pet": {"kind": "dog", "friend": {"kind": "dog"}}, "notes": {"any key": True}}
    assert answer(server, Home.model_json_schema(), home) == home
    closed = Home.model_json_schema()
    del closed["properties"]["notes"]  # once off its script, the model might fill them without end
    assert answer(server, closed, {"pet": cat | {"more": 1}}) == {"pet": cat}


A, B, AB = {"a": True}, {"b": False}, {"a": True, "b": False}
BASE = {"$defs": {"base": loose("a", a=FLAG)}}
COMPOSED = {
    "allOf": (BASE | {"allOf": [ref("base"), loose("b", b=FLAG)]}, AB),
    "beside a reference": (BASE | ref("base") | loose("b", b=FLAG), AB),
    "beside anyOf": (loose("a", a=FLAG) | {"anyOf": [loose("b", b=FLAG), loose("c", c=FLAG)]}, AB),
    "required alone": (loose("a", "b", a=FLAG) | {"allOf": [{"properties": {"b": FLAG}}]}, AB),
    "an anchor": ({"$ref": "#it", "$defs": {"x": loose("a", a=FLAG) | {"$anchor": "it"}}}, A),
    "an escaped name": ({"$ref": "#/$defs/a%20b~1c", "$defs": {"a b/c": loose("b", b=FLAG)}}, B),
    "no keys": (loose(), {}),
}


@pytest.mark.parametrize(("wanted", "value"), COMPOSED.values(), ids=COMPOSED)
def test_keys_are_listed_by_all_parts_of_a_schema_together(server, wanted, value):
    jsonschema.validate(value, wanted)
    assert answer(server, wanted, value | {"z": 1}) == value


def test_parts_merge_at_any_depth(server):
    wanted = {"allOf": [loose("in", **{"in": loose("a", a=FLAG)}), loose(**{"in": loose("b", b=FLAG)})]}
    assert answer(server, wanted, {"in": AB | {"z": 1}}) == {"in": AB}


@pytest.mark.parametrize(
    "more", [{"additionalProperties": True}, {"additionalProperties": FLAG}, {"patternProperties": {"^b": FLAG}}]
)
def test_a_schema_may_allow_more_keys_in_so_many_words(server, more):
    assert answer(server, loose("a", a=FLAG) | more, AB) == AB
    assert answer(server, {"type": "object"}, AB) == AB


def test_a_tool_s_objects_get_their_own_keys_alone(server):
    assert called(server, loose("v", v=loose("a", a=FLAG)), v=AB) == {"v": A}
    assert called(server, BASE | {"allOf": [ref("base")]}, **AB) == A
    assert called(server, loose("v", v=loose()), v=AB) == {"v": AB}


UNENFORCEABLE = {
    "uniqueItems": {"type": "array", "uniqueItems": True},
    "contains": {"type": "array", "contains": FLAG},
    "not": {"type": "array", "not": {"maxItems": 0}},
    "if": {"type": "array", "if": {"minItems": 3}, "then": {"items": FLAG}},
    "oneOf": {"oneOf": [{"type": "array"}, loose("a", a=FLAG), loose(b=FLAG)]},
    "$ref": {"type": "array", "items": {"$ref": "other.json"}},
}


@pytest.mark.parametrize("keyword", UNENFORCEABLE)
def test_what_cannot_be_enforced_is_refused_by_name_except_in_a_loose_tool(server, keyword):
    wanted = schema(v=UNENFORCEABLE[keyword])
    strictly = server.http.post(CHAT, json=body(CHAT, "Go.", 1, tools=[tool(CHAT, "f", wanted, strict=True)]))
    for response in post(server, wanted), strictly:
        assert response.status_code == 400 and f"uses {keyword}" in response.text.replace("uses a ", "uses ")
    assert called(server, wanted, v=[True, False]) == {"v": [True, False]}


def test_keywords_that_ask_for_nothing_are_no_obstacle(server):
    record = {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": FLAG}
    value = {"list": [1, 1], "record": AB}
    assert answer(server, schema(list={"type": "array", "uniqueItems": False}, record=record), value) == value


def chain(length, link):
    """Each definition is made of the next, and the last is a boolean."""
    return {str(i): link(ref(i + 1)) for i in range(length)} | {str(length): FLAG}


LINKS = {
    "alone": (6000, lambda inner: inner),
    "allOf": (1000, lambda inner: {"allOf": [inner, FLAG]}),
    "anyOf": (1000, lambda inner: {"anyOf": [inner, FLAG]}),
    "items": (3000, lambda inner: {"type": ["boolean", "array"], "items": inner}),
    "properties": (2000, lambda inner: {"type": ["boolean", "object"], "properties": {"a": inner}}),
    "doubling": (100, lambda inner: {"properties": dict.fromkeys("ab", inner | {"type": ["boolean", "object"]})}),
}


@pytest.mark.parametrize(("length", "link"), LINKS.values(), ids=LINKS)
def test_a_long_chain_of_references_is_followed(scripted, length, link):
    wanted = schema(v=ref(0)) | {"$defs": chain(length, link)}
    with scripted() as server:
        assert answer(server, wanted, {"v": True}) == {"v": True}
        reply = server.ask(CHAT, "Go.", 1, tools=[tool(CHAT, "f", schema(v=ref(0)) | {"$defs": chain(20, link)})])
        assert reply["choices"]


def test_choices_that_multiply_are_shared_or_else_refused_except_in_a_loose_tool(server):
    nested = FLAG
    for _ in range(25):
        nested = loose(a=nested) | {"anyOf": [{"maxProperties": 1}, {"required": ["a"]}]}
    assert answer(server, nested, {"a": {}}) == {"a": {}}

    crossed = {"allOf": [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(30)]}
    response = post(server, crossed, max_tokens=1)
    assert response.status_code == 400 and "simplify it" in response.text
    assert called(server, schema(v={"type": "object"} | crossed), v=A) == {"v": A}


def test_thousands_of_optional_properties(server):
    names = [f"p{i}" for i in range(5000)]
    wanted = loose("p2500", **dict.fromkeys(names, FLAG) | {"p7": ref("list")})
    wanted["$defs"] = {"list": {"type": "array", "maxItems": 2, "items": {"anyOf": [{"$ref": "#"}, {"enum": [1]}]}}}
    value = {"p7": [1, {"p2500": True}], "p2500": False, "p4999": True}
    assert answer(server, wanted, value | {"z": 1}) == value
    assert answer(server, wanted | {"additionalProperties": FLAG}, value | A) == value | A


def test_a_wide_object_keeps_to_its_schema_whatever_the_model_would_say(server):
    kinds = [FLAG, {"enum": ["x", 2]}, {"type": "integer", "minimum": 1, "maximum": 3}, {"type": "null"}]
    wanted = loose("k3", "k60", **{f"k{i}": kinds[i % 4] for i in range(120)})
    for seed in range(4):
        value = answer(server, wanted, temperature=1, seed=seed)
        jsonschema.validate(value, wanted | {"additionalProperties": False})
