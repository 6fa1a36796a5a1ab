"""A server under test, and the words of its scripts and requests."""

import contextlib
import itertools
import json
import os
import random
import re
import socket
import subprocess
import time

import anthropic
import httpx
import openai

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
ROUTES = [CHAT, RESPONSES, MESSAGES]
CONTEXT = 8192
RANDOM = random.Random(1)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def say(answer, thought="Let me see."):
    """A reply as Qwen3.6 writes it."""
    return f"<think>\n{thought}\n</think>\n\n{answer}"


def call(name, /, **arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def tool(route, name, parameters, **more):
    described = {"name": name, "description": f"The {name} tool.", **more}
    if route == MESSAGES:
        return described | {"input_schema": parameters}
    function = described | {"parameters": parameters}
    return {"type": "function", **({"function": function} if route == CHAT else function)}


def filler(size):
    """Text of about `size` tokens that no cache has seen. The test model's tokens are nearly all single bytes."""
    return " ".join(f"{RANDOM.getrandbits(28):07x}" for _ in range(size // 8))


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def system(content):
    return {"role": "system", "content": content}


def body(route, messages, limit=600, think=False, **more):
    """A greedy request in one of the three protocols."""
    messages = [user(messages)] if isinstance(messages, str) else messages
    effort = "medium" if think else "none"
    fields = {
        CHAT: {"messages": messages, "max_tokens": limit, "reasoning_effort": effort},
        RESPONSES: {"input": messages, "max_output_tokens": limit, "reasoning": {"effort": effort}},
        MESSAGES: {
            "messages": messages,
            "max_tokens": limit,
            "thinking": {"type": "adaptive" if think else "disabled"},
        },
    }
    return {"model": "default", "temperature": 0} | fields[route] | more


def counts(reply):
    """(prompt tokens, those of them cached, generated tokens) in any protocol."""
    usage = reply["usage"]
    if "prompt_tokens" in usage:
        return usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"], usage["completion_tokens"]
    if "input_tokens_details" in usage:
        return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"], usage["output_tokens"]
    cached = usage["cache_read_input_tokens"]
    return usage["input_tokens"] + usage["cache_creation_input_tokens"] + cached, cached, usage["output_tokens"]


def message_of(reply):
    return reply["choices"][0]["message"]


def deltas(chunks, key):
    return [value for c in chunks for choice in c["choices"] if (value := choice["delta"].get(key))]


@contextlib.contextmanager
def left_open(server, fields, route=CHAT):
    """Sends a request, reads nothing, and hangs up on leaving."""
    payload = json.dumps(fields).encode()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(payload)}\r\n\r\n".encode()
        )
        connection.sendall(payload)
        yield


class Server:
    """A process that serves on a free port, with a home of its own but for the compiled kernels."""

    names = itertools.count()

    def __init__(self, command, folder, variables=None):
        self.folder, self.log = folder, folder / "log"
        kernels = os.path.join(os.environ["HONE_HOME"], "cache/kernels")
        os.makedirs(kernels, exist_ok=True)
        if not (folder / "home").exists():
            (folder / "home/cache").mkdir(parents=True)
            (folder / "home/cache/kernels").symlink_to(kernels)
        with self.log.open("w") as log:
            environment = os.environ | {"HONE_HOME": str(folder / "home")} | (variables or {})
            self.process = subprocess.Popen(list(map(str, command)), stderr=log, env=environment)

    def __enter__(self):
        try:
            self.port = int(wait_for(self._announcement, 600)[1])
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        self.openai = openai.OpenAI(base_url=self.url + "/v1", api_key="none", max_retries=0)
        self.anthropic = anthropic.Anthropic(base_url=self.url, api_key="none", max_retries=0)
        return self

    def __exit__(self, *error):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log.read_text()

    def _announcement(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"serving .* at http://[\w.]+:(\d+)", self.log.read_text())

    def play(self, *replies):
        """Returns the text that makes the model give these replies, one for each of its turns after it."""
        name = f"s{next(self.names)}"
        for turn, reply in enumerate(replies):
            (self.folder / f"{name}.{turn}").write_text(reply)
        return f"[[play {name}]]"

    @contextlib.contextmanager
    def held(self):
        """Meanwhile the scripted model begins a step but does not finish it."""
        (self.folder / "hold").touch()
        try:
            yield
        finally:
            (self.folder / "hold").unlink()

    def totals(self):
        return self.http.get("/status").json()["totals"]

    def prompts(self):
        """What the model has read so far, oldest first: text, tokens and the running count of tokens evaluated."""
        with (self.folder / "prompts.jsonl").open(newline="\n") as lines:
            return [json.loads(line) for line in lines]

    def ask(self, route, *arguments, **fields):
        response = self.http.post(route, json=body(route, *arguments, **fields))
        assert response.status_code == 200, response.text
        return json.loads(response.content.decode())

    def stream(self, route, *arguments, **fields):
        response = self.http.post(route, json=body(route, *arguments, stream=True, **fields))
        assert response.status_code == 200, response.text
        data = [line[6:] for line in response.content.decode().split("\n") if line.startswith("data: ")]
        if route == CHAT:
            assert data.pop() == "[DONE]"
        return [json.loads(event) for event in data]
