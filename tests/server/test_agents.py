"""The six real agents, each in a network namespace that has only loopback, with a home that is thrown away."""

import itertools
import json
import os
import pty
import re
import select
import subprocess
import termios
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import call, say, wait_for
from sandbox import ISOLATED, Sandbox

pytestmark = pytest.mark.full

# With no network, their checks for updates would only waste time.
OFFLINE = {
    "CLINE_NO_AUTO_UPDATE": "1",
    "CLINE_TELEMETRY_DISABLED": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_PURE": "1",
    "PI_OFFLINE": "1",
}
TEXT = 'def tide():\n\treturn "<high> & é"\n'
COPY = "cp tide.py log.txt"


@dataclass
class Agent:
    start: list[str]  # each is followed by the prompt
    resume: list[str] | None
    calls: object  # from the folder to calls that read log.txt, write tide.py and copy it over the first


AGENTS = {
    "claude": Agent(
        ["--allowedTools=Bash(cp:*),Write,Read", "-p"],
        ["--continue", "-p"],
        lambda d: [
            call("Read", file_path=f"{d}/log.txt"),
            call("Write", file_path=f"{d}/tide.py", content=TEXT),
            call("Bash", command=COPY),
        ],
    ),
    "cline": Agent(
        ["--act"],
        None,  # it takes further turns only in its terminal interface
        lambda d: [
            call("read_files", files=[{"path": f"{d}/log.txt"}]),
            call("editor", path=f"{d}/tide.py", new_text=TEXT),
            call("run_commands", commands=[COPY]),
        ],
    ),
    "codex": Agent(
        ["exec", "--skip-git-repo-check", "-s", "workspace-write"],
        ["exec", "--skip-git-repo-check", "-s", "workspace-write", "resume", "--last"],
        lambda d: [call("exec_command", cmd=line) for line in ("cat log.txt", f"printf %s '{TEXT}' >tide.py", COPY)],
    ),
    "hermes": Agent(
        ["chat", "-q"],
        ["chat", "--continue", "-q"],
        lambda d: [
            call("read_file", path=f"{d}/log.txt"),
            call("write_file", path=f"{d}/tide.py", content=TEXT),
            call("terminal", command=COPY),
        ],
    ),
    "opencode": Agent(
        ["run"],
        ["run", "--continue"],
        lambda d: [
            call("read", filePath=f"{d}/log.txt"),
            call("write", filePath=f"{d}/tide.py", content=TEXT),
            call("bash", command=COPY),
        ],
    ),
    "pi": Agent(
        ["-p"],
        ["--continue", "-p"],
        lambda d: [
            call("read", path="log.txt"),
            call("write", path="tide.py", content=TEXT),
            call("bash", command=COPY),
        ],
    ),
}


@pytest.fixture(scope="module")
def agents_path():
    install = Path(__file__).parent.parent / "agents/install"
    return subprocess.run([install], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def at_rest(terminal):
    """Reads what the terminal shows, and says whether that was nothing for two seconds."""
    return not (select.select([terminal], [], [], 2)[0] and os.read(terminal, 65536))


class AgentSandbox(Sandbox):
    def __init__(self, server, home, path):
        super().__init__(server, home, path, **OFFLINE)

    def converse(self, folder, command, task, questions):
        """Types each question into the agent's terminal interface, once the server has answered all before it."""
        near, far = pty.openpty()
        termios.tcsetwinsize(far, (50, 160))
        environment = self.environment | {"PWD": str(folder), "TERM": "xterm-256color"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], far)
        with subprocess.Popen(self.confined([*command, task]), cwd=folder, env=environment, **streams) as process:
            try:
                for answered, question in enumerate([*questions, None], 4):
                    wait_for(lambda count=answered: at_rest(near) and len(self.requests()) >= count, 300)
                    for keys in ("\x1b", question, "\r") if question else ():  # the first closes any notice
                        os.write(near, keys.encode())
                        wait_for(lambda: at_rest(near))
            finally:
                process.kill()
                os.close(near)
                os.close(far)

    def do_task(self, agent, name, command, questions=()):
        folder = self.home / name
        folder.mkdir()
        (folder / "log.txt").write_text("Slack water at noon.\n")
        replies = [say(f"Step {i}.\n\n{made}") for i, made in enumerate(agent.calls(folder))]
        task = f"Update the log of {name}. " + self.server.play(*replies, say("The log is updated."))
        questions = [question + self.server.play(say("Noted.")) for question in questions]
        if questions and agent.resume is None:
            self.converse(folder, [*command, *agent.start, "--tui"], task, questions)
        else:
            assert "The log is updated." in self.run(folder, *command, *agent.start, task)
            for question in questions:
                assert "Noted." in self.run(folder, *command, *agent.resume, question)
        assert (folder / "log.txt").read_text() == TEXT
        assert "Slack water at noon." in self.requests()[-1]["text"]

    def requests(self):
        """Those of the agent's own loop, each with its usage. Side requests, such as for a title, have no tools."""
        logged = re.findall(r"(\d+) prompt tokens \((\d+) cached\).*? (\d+) generated", self.server.log.read_text())
        prompts = {len(prompt["tokens"]): prompt for prompt in self.server.prompts() if "<tools>" in prompt["text"]}
        usages = [dict(zip(["prompt", "cached", "generated"], map(int, row), strict=True)) for row in logged]
        return [usage | prompts[usage["prompt"]] for usage in usages if usage["prompt"] in prompts]


def reread(requests):
    """For each request after the first: tokens evaluated again, and the most that may be, which is the last reply."""
    header = 8  # of the reply, at most
    return [
        (max(0, before["prompt"] + before["generated"] - 1 - after["cached"]), before["generated"] + header)
        for before, after in itertools.pairwise(requests)
    ]


@pytest.mark.parametrize("name", AGENTS)
def test_agent(name, hone, scripted, worded_model, agents_path, tmp_path):
    agent = AGENTS[name]
    with scripted("--ctx", 131072, model=worded_model, wrapper=ISOLATED) as server:
        sandbox = AgentSandbox(server, tmp_path, agents_path)
        launch = [hone, "launch", name, "--port", server.port, "--"]
        sandbox.do_task(agent, "first", launch, ["And tomorrow?", "Thank you."])
        launched = sandbox.requests()

        written = re.findall(r"Wrote (.*)", sandbox.run(tmp_path, hone, "connect", name, "--port", server.port))
        for backup in (Path(file + ".before-hone") for file in written):
            assert not backup.exists() or str(server.port) not in backup.read_text(), "launch changed the settings"
        sandbox.do_task(agent, "the-second-project", [name])
        connected = sandbox.requests()[len(launched) :]
        sandbox.run(tmp_path, hone, "disconnect", name)
        assert not any(os.path.exists(file) and str(server.port) in Path(file).read_text() for file in written)

    shared = len(os.path.commonprefix([launched[0]["tokens"], connected[0]["tokens"]]))
    figures = {"first prompt": launched[0]["prompt"], "shared": shared, "cached": connected[0]["cached"]}
    print(name, json.dumps(figures | {"reread": [again for again, _ in reread(launched) + reread(connected)]}))
    assert (len(launched), len(connected)) == (6, 4)
    assert all(again <= allowed for again, allowed in reread(launched) + reread(connected))
    assert shared - connected[0]["cached"] <= 2048


LOOKS = {
    "claude": lambda path: call("Read", file_path=path),
    "cline": lambda path: call("read_files", files=[{"path": path}]),
    "codex": lambda path: call("view_image", path=path),
    "opencode": lambda path: call("read", filePath=path),
    "pi": lambda path: call("read", path=path),
}


@pytest.mark.parametrize("name", LOOKS)
def test_a_screenshot_reaches_the_model(name, hone, scripted, chat_model, real_model, agents_path, tmp_path):
    import transformers
    from tiny_vision import picture

    model = chat_model(tokenizer=transformers.AutoTokenizer.from_pretrained(real_model), sees=True)
    picture(640, 320).save(tmp_path / "shot.png")
    with scripted("--ctx", 131072, model=model, wrapper=ISOLATED) as server:
        sandbox = AgentSandbox(server, tmp_path, agents_path)
        launch = [hone, "launch", name, "--port", server.port, "--"]
        task = server.play(say(LOOKS[name](f"{tmp_path}/shot.png")), say("It is noise."))
        assert "It is noise." in sandbox.run(tmp_path, *launch, *AGENTS[name].start, f"Look. {task}")
        assert sandbox.requests()[-1]["text"].count("<|image_pad|>") == 20 * 10
        if name == "codex":
            attached = ["--image=shot.png", "--", "Look. " + server.play(say("Noise again."))]
            assert "Noise again." in sandbox.run(tmp_path, *launch, *AGENTS[name].start, *attached)
            assert sandbox.requests()[-1]["text"].count("<|image_pad|>") == 20 * 10


@pytest.mark.parametrize("verb", ["connect", "launch"])
def test_claude_code_set_up_for_a_cloud_asks_only_the_connected_model(
    verb, hone, scripted, worded_model, agents_path, tmp_path
):
    (tmp_path / ".claude/agents").mkdir(parents=True)
    (tmp_path / ".claude/settings.json").write_text('{"env": {"CLAUDE_CODE_USE_FOUNDRY": "1"}}')
    with scripted("--ctx", 131072, model=worded_model, wrapper=ISOLATED) as server:
        sandbox = AgentSandbox(server, tmp_path, agents_path)
        sandbox.environment |= {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"}
        command = [hone, verb, "claude", "--port", server.port]
        if verb == "connect":
            sandbox.run(tmp_path, *command)
        scout = "---\nname: scout\ndescription: Looks\nmodel: claude-haiku-4-5\n---\n"
        (tmp_path / ".claude/agents/scout.md").write_text(scout + server.play(say("High water.")))
        errand = call("Agent", description="Look", subagent_type="scout", prompt="How is the tide?")
        task = server.play(say(errand), say("Done."), say("Done."))
        start = [*command, "--"] if verb == "launch" else ["claude"]
        output = sandbox.run(tmp_path, *start, "--output-format=json", "-p", task)
        assert any("High water." in request["text"] for request in sandbox.requests())
    assert list(json.loads(re.search(r"^{.*", output, re.MULTILINE)[0])["modelUsage"]) == ["tiny"]
