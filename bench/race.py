#!/usr/bin/env python3
"""Races OpenAI-compatible servers on one model, from the outside, with one clock.

  race.py depth  MODEL --depth 65536 --server 'hone=hone serve {model} --port {port}' --server 'peer=...'
  race.py agents MODEL --agents 8    --server ... --server ...

depth:  fills each server to the depth, then times prefill and decode there, taking turns.
agents: concurrent chats that share a system prompt; wall time, first-token time, and the peak
        memory that each agent after the first adds.
Each command may use {model}, {port}, {ctx} (tokens in all) and, for agents, {agents}. A peer that is
given `--slot-save-path {slots}` is put at the depth by stretch.py. Name one peer's several settings
PEER/SETTING, such as llama/f16 and llama/q8. The last line is JSON:

  figures         each server's medians
  best_round      depth: each server's fastest round
  advantage_over  the first server's advantage over each peer, at that peer's better setting for each
                  figure; above 1 means that the first is better
  advantage       the least of those

Linux only.
"""

import argparse
import contextlib
import json
import os
import random
import shlex
import socket
import statistics
import string
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from stretch import SEED_TOKENS, stretch_slot

# Sampled, so that a random-weight model does not fall into a loop that a drafter could exploit.
SAMPLING = {"temperature": 1.0, "top_k": 20, "top_p": 0.95, "seed": 1, "ignore_eos": True}
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
Figures = dict[str, float]
Table = dict[str, Figures]  # by server


@dataclass
class Reply:
    text: str
    first_token_s: float
    tokens_per_s: float
    prompt_tokens: int


@dataclass
class Server:
    url: str
    pid: int
    model_id: str

    def generate(self, route: str, tokens: int, **fields: object) -> Reply:
        body = {"model": self.model_id, "max_tokens": tokens, **SAMPLING, **fields}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        request = urllib.request.Request(
            self.url + route, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        usage: dict[str, int] = {}
        start, text, arrivals = time.perf_counter(), "", []
        with OPENER.open(request, timeout=7200) as response:
            for line in response:
                if not line.startswith(b"data: {"):
                    continue
                event = json.loads(line[6:])
                if "error" in event:
                    sys.exit(f"the server failed in mid-stream: {event['error']}")
                usage = event.get("usage") or usage
                for choice in event.get("choices", []):
                    if piece := choice.get("text") or choice.get("delta", {}).get("content"):
                        text += piece
                        arrivals.append(time.perf_counter())
        if usage.get("completion_tokens") != tokens or len(arrivals) < tokens / 2:
            sys.exit(f"asked for {tokens} streamed tokens, got {len(arrivals)} pieces and {usage}")
        rate = (tokens - 1) / (arrivals[-1] - arrivals[0])
        return Reply(text, arrivals[0] - start, rate, usage["prompt_tokens"])

    def post(self, route: str, **fields: object) -> None:
        request = urllib.request.Request(
            self.url + route, json.dumps(fields).encode(), {"Content-Type": "application/json"}
        )
        OPENER.open(request, timeout=7200).close()

    def stretch(self, slot: Path, prompt: list[int]) -> None:
        self.post("/completion", prompt=prompt[:SEED_TOKENS], n_predict=1)
        self.post("/slots/0?action=save", filename=slot.name)
        stretch_slot(slot, prompt)
        self.post("/slots/0?action=restore", filename=slot.name)


def children(pid: int) -> list[int]:
    found: list[int] = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # the thread ended
            found += map(int, (thread / "children").read_text().split())
    return found


def resident_bytes(pid: int) -> int:
    """Resident memory of a process and all its descendants. Cheap enough to sample during a race."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children(pid)))


def cpu_seconds(pid: int) -> float:
    """Processor time used by a process and all its descendants, ended or not."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children(pid)))


@contextlib.contextmanager
def turn_of(name: str, servers: dict[str, Server]) -> Iterator[None]:
    """Stops the race if a waiting server takes processor time from the one being timed."""
    time.sleep(0.5)  # lets the previous server's threads stop spinning
    before = {other: cpu_seconds(server.pid) for other, server in servers.items() if other != name}
    start = time.perf_counter()
    yield
    for other, used in before.items():
        if cpu_seconds(servers[other].pid) - used > 0.05 * (time.perf_counter() - start) + 0.02:
            sys.exit(f"{other} was busy during the turn of {name}")


@contextlib.contextmanager
def serving(command: str, model: Path, ctx: int) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [word.format(model=model, port=port, ctx=ctx) for word in shlex.split(command)]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(argv, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + 300
            while True:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{log.read()[-2000:]}\n{argv[0]} did not become ready")
                with contextlib.suppress(OSError), OPENER.open(url + "/health", timeout=5):
                    break
                time.sleep(0.2)
            with OPENER.open(url + "/v1/models", timeout=30) as response:
                model_id = json.load(response)["data"][0]["id"]
            yield Server(url, process.pid, model_id)
        finally:
            process.terminate()


def race_depth(commands: dict[str, str], args: argparse.Namespace) -> dict[str, Table]:
    rng = random.SystemRandom()  # fresh prompts, so that no cache on disk can answer them

    def fresh(count: int) -> list[int]:
        return [rng.randrange(256, 24000) for _ in range(count)]

    ctx = args.depth + (args.rounds + 1) * args.step + args.generate + 256
    prompt, warm_up = fresh(max(args.depth, 16)), fresh(args.step)
    with contextlib.ExitStack() as stack:
        slots = stack.enter_context(tempfile.TemporaryDirectory())
        servers = {
            name: stack.enter_context(serving(command.replace("{slots}", slots + "/"), args.model, ctx))
            for name, command in commands.items()
        }
        fill: dict[str, Figures] = {}
        replies: dict[str, list[Reply]] = {name: [] for name in servers}
        for name, server in servers.items():
            server.generate("/v1/completions", 8, prompt=warm_up)
            stretched = "{slots}" in commands[name] and args.depth > 2 * SEED_TOKENS
            if stretched:
                server.stretch(Path(slots, "slot"), prompt[:-16])
            with turn_of(name, servers):
                seconds = server.generate("/v1/completions", 8, prompt=prompt).first_token_s
            fill[name] = {"fill_per_s": len(prompt) / seconds} if args.depth and not stretched else {}
        for _ in range(args.rounds):
            prompt += fresh(args.step)
            for name, server in servers.items():
                with turn_of(name, servers):
                    replies[name].append(server.generate("/v1/completions", args.generate, prompt=prompt))

    def speeds(name: str, pick: Callable[[Iterable[float]], float]) -> Figures:
        return {
            "prefill_per_s": pick(args.step / reply.first_token_s for reply in replies[name]),
            "decode_per_s": pick(reply.tokens_per_s for reply in replies[name]),
        }

    return {
        "figures": {name: fill[name] | speeds(name, statistics.median) for name in commands},
        "best_round": {name: speeds(name, max) for name in commands},
    }


def race_agents(commands: dict[str, str], args: argparse.Namespace) -> dict[str, Table]:
    rng = random.SystemRandom()

    def fresh(count: int) -> str:  # about `count` tokens of make_model.py's vocabulary
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=2)) for _ in range(count))

    def converse(server: Server, system: str) -> list[Reply]:
        messages, replies = [{"role": "system", "content": system}], []
        for _ in range(args.rounds):
            messages.append({"role": "user", "content": fresh(args.step)})
            replies.append(server.generate("/v1/chat/completions", args.generate, messages=messages))
            messages.append({"role": "assistant", "content": replies[-1].text})
        return replies

    def run(command: str, agents: int) -> tuple[float, float, int]:
        """Wall time, mean first-token time and peak memory of a fresh server."""
        per_agent = max(args.shared + args.rounds * (args.step + args.generate + 32), 600)  # or the warm-up
        command = command.replace("{agents}", str(agents))
        with serving(command, args.model, int(1.1 * per_agent) * agents) as server:
            server.generate("/v1/chat/completions", 8, messages=[{"role": "user", "content": fresh(512)}])
            system, start, peak = fresh(args.shared), time.perf_counter(), 0
            with ThreadPoolExecutor(agents) as pool:
                chats = [pool.submit(converse, server, system) for _ in range(agents)]
                while wait(chats, timeout=0.5).not_done:
                    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a child ended
                        peak = max(peak, resident_bytes(server.pid))
            waits = [reply.first_token_s for chat in chats for reply in chat.result()]
            return time.perf_counter() - start, statistics.mean(waits), peak

    alone = {name: run(command, 1)[2] for name, command in commands.items()}
    repeats = [{n: run(c, args.agents) for n, c in commands.items()} for _ in range(args.repeats)]
    figures = {}
    for name in commands:
        wall, first_token, peak = map(statistics.median, zip(*(repeat[name] for repeat in repeats), strict=True))
        added = max((peak - alone[name]) / (args.agents - 1) / 2**20, 0.1)
        figures[name] = {"wall_s": wall, "first_token_s": first_token, "mib_an_agent": added}
    return {"figures": figures}


def advantage(first: Figures, others: list[Figures]) -> Figures:
    """Over the best of the others in each figure."""
    return {
        key: min(first[key] / other[key] if key.endswith("_per_s") else other[key] / first[key] for other in others)
        for key in first
        if others and all(key in other for other in others)
    }


def advantage_over_peers(figures: Table) -> Table:
    peers: dict[str, list[Figures]] = {}
    for name, row in figures.items():
        peers.setdefault(name.partition("/")[0], []).append(row)
    (_, (first, *_)), *others = peers.items()
    return {peer: advantage(first, settings) for peer, settings in others}


def report(race: dict[str, Table], settings: dict[str, object]) -> None:
    over = advantage_over_peers(race["figures"])
    for heading, table in [*race.items(), ("advantage_over", over)]:
        print(heading)
        for name, row in table.items():
            print(f"  {name:14}", *(f"{key} {value:9.2f}" for key, value in row.items()), sep="   ")
    keys = {key: None for row in over.values() for key in row}
    least = {key: min(row[key] for row in over.values() if key in row) for key in keys}
    print(json.dumps({**settings, **race, "advantage_over": over, "advantage": least}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=["depth", "agents"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--server", action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--depth", type=int, default=0, help="depth: tokens already in the context")
    parser.add_argument("--agents", type=int, default=8, help="agents: concurrent chats")
    parser.add_argument("--shared", type=int, default=8192, help="agents: tokens of the system prompt")
    parser.add_argument("--repeats", type=int, default=1, help="agents: runs to take the median of")
    parser.add_argument("--rounds", type=int, default=5, help="turns")
    parser.add_argument("--step", type=int, default=512, help="prompt tokens added each turn")
    parser.add_argument("--generate", type=int, default=128, help="tokens generated each turn")
    args = parser.parse_args()
    commands = {name: command for name, _, command in (server.partition("=") for server in args.server)}
    if len(commands) < len(args.server) or not all(commands.values()):
        parser.error("give each --server as NAME=COMMAND, with a name of its own")
    if args.agents < 2 or args.generate < 2 or min(args.rounds, args.repeats, args.step) < 1:
        parser.error("--agents and --generate must be at least 2, and --rounds, --repeats and --step at least 1")
    race = race_depth if args.workload == "depth" else race_agents
    report(race(commands, args), vars(args) | {"model": args.model.name, "server": commands})


if __name__ == "__main__":
    main()
