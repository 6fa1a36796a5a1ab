"""Calling the routes behind the interface."""

import json
import sqlite3
import time
from contextlib import closing, contextmanager

from harness import wait_for


def get(server, route):
    response = server.http.get(f"/app/{route}")
    assert response.status_code == 200, response.text
    return response.json()


def post(server, route, status=200, **body):
    response = server.http.post(f"/app/{route}", json=body)
    assert response.status_code == status, response.text
    return response.json() if status == 200 else response.json()["error"]["message"]


def begin(server, id, content, status=200, **more):
    """Asks the first question of a chat, or with a `parent` a later one."""
    fields = {"title": None if "parent" in more else content[:60], "model": "default"} | more
    return post(server, "ask", status, id=id, question={"content": content}, **fields)


def answered(server, id):
    """The chat, once no reply is being written."""
    return wait_for(lambda: "writing" not in (chat := get(server, f"chats/{id}")) and chat)


def ask(server, id, content, **more):
    begin(server, id, content, **more)
    return answered(server, id)["messages"][-1]


def saved_messages(server):
    return [get(server, f"chats/{chat['id']}")["messages"] for chat in get(server, "chats")]


def contents(server):
    return [[message["content"] for message in chat] for chat in saved_messages(server)]


def stored(folder):
    with closing(sqlite3.connect(folder / "home/data/app.sqlite")) as database:
        return [json.loads(messages) for (messages,) in database.execute("SELECT messages FROM chats")]


def lines_of(response):
    """httpx's own `iter_lines` also splits at U+0085 and U+2028, which JSON leaves bare in a string."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


@contextmanager
def events(server):
    """Gives a function that reads the stream until a topic has a value that passes a test."""
    with server.http.stream("GET", "/app/events") as response:
        lines = lines_of(response)

        def until(topic, test=lambda value: True):
            deadline = time.monotonic() + 120
            for event in map(json.loads, lines):
                assert time.monotonic() < deadline, "timed out"
                if event["topic"] == topic and test(event["value"]):
                    return event["value"]
            raise AssertionError("the stream ended")

        yield until
