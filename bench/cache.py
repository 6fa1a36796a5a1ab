#!/usr/bin/env python3
"""Measures how a Hone server shares its time, memory and disk, from the outside. Prints JSON.

  cache.py interleave MODEL   one agent decodes during the prefill of another's long prompt
  cache.py restart    MODEL   the first token of a long conversation after a restart
  cache.py idle       MODEL   the memory that goes back to the system after --idle
  cache.py soak       MODEL   many clients, random disconnects and a tight budget

Prompts are random, so no earlier run's cache can answer them. Linux only.
"""

import argparse
import contextlib
import itertools
import json
import random
import statistics
import string
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from http.client import HTTPException
from pathlib import Path
from typing import Any

from race import OPENER, SAMPLING, Figures, Server, resident_bytes, serving

MIB = 2**20
CHAT = "/v1/chat/completions"
Messages = list[dict[str, str]]
rng = random.SystemRandom()


def message(role: str, tokens: int) -> dict[str, str]:
    """About that many tokens of make_model.py's vocabulary."""
    return {"role": role, "content": " ".join("".join(rng.choices(string.ascii_lowercase, k=2)) for _ in range(tokens))}


def status(server: Server) -> dict[str, Any]:
    with OPENER.open(server.url + "/status", timeout=60) as response:
        return dict(json.load(response))


def stream(server: Server, messages: Messages, tokens: int) -> Iterator[str]:
    """The pieces of a reply. Dropping the iterator disconnects."""
    body = {"model": server.model_id, "messages": messages, "max_tokens": tokens, "stream": True, **SAMPLING}
    request = urllib.request.Request(server.url + CHAT, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with OPENER.open(request, timeout=7200) as response:
        yield ""  # accepted
        for line in response:
            if line.startswith(b"data: {"):
                event = json.loads(line[6:])
                if "error" in event:
                    raise OSError(event["error"])
                for choice in event["choices"]:
                    if choice["finish_reason"]:
                        return
                    if piece := choice["delta"].get("content"):
                        yield piece
    raise OSError("the stream ended early")


@contextlib.contextmanager
def started(args: argparse.Namespace, flags: str = "", warm_up: bool = True) -> Iterator[Server]:
    with serving(f"{args.server} {flags}", args.model, args.tokens + 32768) as server:
        if warm_up:
            server.generate(CHAT, 8, messages=[message("user", 512)])
        yield server


def interleave(args: argparse.Namespace) -> Figures:
    def prefill(server: Server) -> float:
        return server.generate(CHAT, 8, messages=[message("user", args.tokens)]).first_token_s

    def decode(server: Server, arrivals: list[float], stop: threading.Event) -> None:
        for _ in stream(server, [message("user", 16)], 32000):
            arrivals.append(time.perf_counter())
            if stop.is_set():
                return

    def rate(arrivals: list[float], start: float, end: float) -> float:
        return sum(start < arrival <= end for arrival in arrivals) / (end - start)

    with started(args) as server, ThreadPoolExecutor(1) as pool:
        alone_s = prefill(server)
        arrivals: list[float] = []
        stop = threading.Event()
        decoder = pool.submit(decode, server, arrivals, stop)
        time.sleep(3)
        start = time.perf_counter()
        shared_s = prefill(server)
        end = time.perf_counter()
        time.sleep(2)
        stop.set()
        decoder.result()
    # Before and after, since the decoder's own context grows meanwhile.
    alone_rate = (rate(arrivals, start - 2, start) + rate(arrivals, end, end + 2)) / 2
    return {
        "prompt_alone_s": alone_s,
        "decode_alone_per_s": alone_rate,
        "prompt_keeps": alone_s / shared_s,
        "decoder_keeps": rate(arrivals, start, start + shared_s) / alone_rate,
        "longest_gap_s": max(b - a for a, b in itertools.pairwise(arrivals) if b > start and a < end),
    }


def restart(args: argparse.Namespace) -> Figures:
    messages = [message("system", args.tokens // 8), message("user", args.tokens - args.tokens // 8)]
    with started(args) as server:
        cold = server.generate(CHAT, 32, messages=messages)
        stopping = time.perf_counter()
    stop_s = time.perf_counter() - stopping
    messages += [{"role": "assistant", "content": cold.text}, message("user", 32)]
    with started(args, warm_up=False) as server:
        warm = server.generate(CHAT, 32, messages=messages)
        after = status(server)
    return {
        "prompt_tokens": warm.prompt_tokens,
        "cached_tokens": after["totals"]["cached_tokens"],
        "read_mib": after["disk"]["read"] / MIB,
        "cold_first_token_s": cold.first_token_s,
        "stop_s": stop_s,
        "first_token_s": warm.first_token_s,
    }


def idle(args: argparse.Namespace) -> Figures:
    def converse(server: Server) -> None:
        messages = [system]
        for _ in range(3):
            messages.append(message("user", args.tokens // 32))
            messages.append({"role": "assistant", "content": server.generate(CHAT, 32, messages=messages).text})

    def at_rest(server: Server) -> int:
        time.sleep(args.idle + 5)
        return resident_bytes(server.pid)

    system = message("system", args.tokens // 8)
    with started(args, f"--idle {args.idle}") as server, ThreadPoolExecutor(8) as pool:
        before = at_rest(server)
        list(pool.map(converse, [server] * 8))
        busy = resident_bytes(server.pid)
        after = at_rest(server)
    returned = (busy - after) / (busy - before)
    return {"before_mib": before / MIB, "busy_mib": busy / MIB, "after_mib": after / MIB, "returned": returned}


def soak(args: argparse.Namespace) -> Figures:
    def client(server: Server, deadline: float) -> Counter[str]:
        outcomes: Counter[str] = Counter()
        messages: Messages = []
        while time.monotonic() < deadline:
            if not messages or len(messages) > 8:
                messages = [rng.choice(systems)]
            asked = [*messages, message("user", rng.randint(1, args.tokens // 256))]
            patience = rng.randint(1, 8) if rng.random() < 0.2 else None
            try:
                pieces = list(itertools.islice(stream(server, asked, rng.randint(16, 96)), patience))
            except (OSError, HTTPException):
                outcomes["lost"] += 1
                time.sleep(1)
                continue
            outcomes["disconnected" if patience else "completed"] += 1
            messages = [*asked, {"role": "assistant", "content": "".join(pieces) or "."}]
        return outcomes

    systems = [message("system", args.tokens // 32) for _ in range(3)]
    with started(args, warm_up=False) as server:
        memory = status(server)["memory"]
    budget = memory["weights"] + memory["scratch"] + args.state * MIB
    with started(args, f"--memory {budget}") as server, ThreadPoolExecutor(args.clients) as pool:
        clients = [pool.submit(client, server, time.monotonic() + args.seconds) for _ in range(args.clients)]
        samples = []
        while wait(clients, timeout=1).not_done:
            samples.append(status(server)["memory"])
        outcomes = sum((future.result() for future in clients), Counter[str]())
        time.sleep(3)
        end = status(server)
    resident = [sample["resident"] / MIB for sample in samples]
    quarter = max(1, len(resident) // 4)
    kinds = ("weights", "scratch", "pages", "recurrent", "snapshots")
    return {
        **{outcome: outcomes[outcome] for outcome in ("completed", "disconnected", "lost")},
        "left_over": len(end["sessions"]) + end["queued"],
        "preemptions": end["totals"]["preemptions"],
        "cached_fraction": end["totals"]["cached_tokens"] / end["totals"]["prompt_tokens"],
        "budget_mib": budget / MIB,
        "peak_counted_mib": max(sum(sample[kind] for kind in kinds) for sample in samples) / MIB,
        "peak_resident_mib": max(resident),
        "second_quarter_resident_mib": statistics.median(resident[quarter : 2 * quarter] or resident),
        "last_quarter_resident_mib": statistics.median(resident[-quarter:]),
    }


if __name__ == "__main__":
    workloads = {workload.__name__: workload for workload in (interleave, restart, idle, soak)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("model", type=Path)
    parser.add_argument("--server", default="hone serve {model} --port {port} --threads 2 --tuning stored")
    parser.add_argument("--tokens", type=int, default=32768, help="of the long prompt; the others scale with it")
    parser.add_argument("--idle", type=int, default=60, help="idle: the server's --idle; longer than the work takes")
    parser.add_argument("--seconds", type=int, default=600, help="soak: how long clients start requests")
    parser.add_argument("--clients", type=int, default=64, help="soak")
    parser.add_argument("--state", type=int, default=96, help="soak: MiB of the budget beyond weights and scratch")
    arguments = parser.parse_args()
    print(json.dumps({name: round(value, 3) for name, value in workloads[arguments.workload](arguments).items()}))
