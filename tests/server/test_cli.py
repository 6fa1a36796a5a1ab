"""The program, as a person or a script runs it."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import termios

import httpx
import pytest
from harness import CHAT, wait_for

QUICK = ["--tuning", "off", "--threads", "1"]


@pytest.fixture
def program(hone):
    def run(*arguments, text=b""):
        return subprocess.run([hone, *map(str, arguments)], input=text, capture_output=True, timeout=300, check=False)

    return run


def test_version_and_help(program):
    assert re.fullmatch(rb"hone \d+\.\d+\.\d+\n", program("--version").stdout)
    assert all(verb in program("--help").stdout for verb in (b"run", b"serve", b"launch", b"connect", b"disconnect"))


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["fly"], 2, "fly"),
        (["run", "--kv", "q3"], 2, "--kv 'q3': expected one of auto, f32, f16, q8, q4"),
        (["run", "--memory", "lots"], 2, "such as 8GiB"),
        (["run", "--threads", "0"], 2, "from 1 to"),
        (["run", "--temperature", "nan"], 2, "--temperature"),
        (["serve", "--device", "CUDA:first"], 2, "a device's number"),
        (["connect", "emacs"], 2, "claude, cline, codex, hermes, opencode, pi"),
        (["run", "./absent.gguf", "-p", "Hi."], 1, "absent.gguf"),
        (["run", "./absent.gguf"], 1, "the prompt is empty"),
        (["serve", "./absent.gguf", "--host", "0.0.0.0", "--port", "0"], 1, "--api-key"),
    ],
)
def test_a_mistake_gets_one_line(program, arguments, status, words):
    result = program(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (status, b"", 1)
    assert words in result.stderr.decode()


def test_a_prompt_may_be_an_argument_or_piped_or_both(program, model):
    def answer(*arguments, text=b""):
        result = program("run", model, *QUICK, "--json", "--max-tokens", 24, "--seed", 1, *arguments, text=text)
        report = json.loads(result.stdout)
        return report["reasoning"], report["text"], report["prompt_tokens"]

    expected = answer("-p", "Étude\n\none\ntwo")
    assert answer(text="\ufeffÉtude\r\n\r\none\r\ntwo".encode()) == expected
    assert answer("-p", "Étude", "--kv", "AUTO", "--memory", "1.5 gib", text=b"one\ntwo") == expected
    assert answer("-p", "Étude\n\none\ntwo", "--seed", 2) != expected


def test_a_model_cannot_steer_the_terminal(program, model):
    arguments = ["run", model, *QUICK, "--raw", "-p", "Go", "--temperature", 100, "--top-k", 0, "--top-p", 1]
    controls, said, shown = re.compile("[\0-\b\v-\x1f\x7f-\x9f]"), "", ""
    for seed in range(4):
        said += json.loads(program(*arguments, "--seed", seed, "--max-tokens", 200, "--json").stdout)["text"]
        result = program(*arguments, "--seed", seed, "--max-tokens", 200)
        shown += result.stdout.decode()
        assert re.search(rb"reply: \d+ tokens, [\d.]+/s", result.stderr)
    assert controls.search(said)
    assert shown.replace("\n", "") == controls.sub("", said).replace("\n", "")


class Terminal:
    def __init__(self, command):
        self.near, far = pty.openpty()
        self.process = subprocess.Popen(
            command,
            stdin=far,
            stdout=far,
            stderr=far,
            env=os.environ | {"TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(far)
        self.unread = b""

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.near], [], [], 120)[0], self.unread
            self.unread += os.read(self.near, 4096)
        self.unread = self.unread[match.end() :]
        return match

    def type(self, keys):
        """Waits for the line editor, which turns the terminal's own echo off."""
        self.expect(rb"> $")
        wait_for(lambda: not termios.tcgetattr(self.near)[3] & termios.ECHO)
        os.write(self.near, keys)


def test_chat_edits_lines_remembers_and_stops_on_ctrl_c(hone, model):
    summary = rb"\[prompt: (\d+) tokens, (\d+) cached"
    terminal = Terminal([hone, "run", model, *QUICK, "--reasoning", "off", "--max-tokens", "8", "--temperature", "0"])
    try:
        terminal.type("caféx\x7f\r".encode())
        first = int(terminal.expect(summary)[1])
        terminal.type(b"never sent\x03")
        terminal.type(b"More.\r")
        second, cached = map(int, terminal.expect(summary).groups())
        assert second > first and cached > 0
        terminal.type(b"/clear\r")
        terminal.type("café\r".encode())
        assert int(terminal.expect(summary)[1]) == first
        terminal.type(b"\x04")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()


def test_chat_takes_a_paste_whole_and_has_commands(hone, model, chat_model, tmp_path):
    summary, saved = rb"\[prompt: \d+ tokens", tmp_path / "my chât.json"
    terminal = Terminal([hone, "run", model, *QUICK, "--reasoning", "off", "--max-tokens", "2"])
    try:
        for keys, shown in [
            ("/help\r", rb"/system"),
            ("/system Be brief.\r", rb"\n"),
            ("\x1b[200~one\r\n\ttwo é\r/exit\x1b[201~!\r", summary),
            ("three\rfour\r", summary),  # a terminal that does not bracket
            ('"""five\r', rb"\n"),
            ('six"""\r', summary),
            ("/modle\r", rb"no command /modle"),
            (f"/model {tmp_path}/absent.gguf\r", rb"no file"),
            (f"/model {chat_model('gemma3')}\r", rb"goes on from here"),
            ("/etc/hosts?\r", summary),
            (f"/save {model}/config.json\r", rb"exists"),
            (f"/save {saved}\r", rb"Saved 9 messages"),
            ("/clear\r", rb"\n"),
            (f"/open {saved}\r", rb"Opened 9 messages"),
        ]:
            terminal.type(keys.encode())
            terminal.expect(shown)
        terminal.type(b"/bye\r")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()
    said = [
        message["content"] for message in json.loads(saved.read_text())["messages"] if message["role"] != "assistant"
    ]
    assert said == ["Be brief.", "one\n\ttwo é\n/exit!", "three\nfour", "five\nsix", "/etc/hosts?"]


def test_ctrl_c_stops_a_reply_and_not_the_chat(hone, model):
    endless = ["--temperature", "0", "--frequency-penalty=-2", "--max-tokens", "130000"]
    terminal = Terminal([hone, "run", model, *QUICK, "--reasoning", "on", *endless])
    try:
        terminal.type(b"Think.\r")
        terminal.expect(rb"\x1b\[2m")
        os.write(terminal.near, b"\x03")
        terminal.expect(rb"\[stopped after \d+ tokens\]")
        terminal.type(b"/exit\r")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()


def test_a_taken_port_is_named_and_ctrl_c_is_a_clean_exit(serve, program, model):
    with serve() as server:
        assert f"port {server.port} is in use" in program("serve", model, "--port", server.port).stderr.decode()
        server.ask(CHAT, "Still there?", 1)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


def test_health_is_503_until_the_model_is_here(hone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
        }
        with subprocess.Popen([hone, "serve", "someone/model", "--port", str(port)], env=environment) as process:
            try:
                silent_hub.settimeout(60)
                with silent_hub.accept()[0]:
                    assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).status_code == 503
            finally:
                process.terminate()
