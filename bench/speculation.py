#!/usr/bin/env python3
"""Measures decode with speculative decoding on and off. Two servers alternate, and their replies must be equal.

copy   a real model writes out again a file that its prompt holds
write  a real model goes on with that file, which it has not seen
task   a real chat model writes new code, for a different request in each round
noise  a model samples text that nothing can predict
"""

import argparse
import json
import os
import statistics
import sys
from pathlib import Path

from cache import status
from race import Figures, Reply, serving, turn_of

TASKS = [
    "Write a Python class for an LRU cache, with get and put methods, and unit tests for it.",
    "Write a C function that parses a line of CSV with quoted fields, and a main that shows its use.",
    "Write a JavaScript function that debounces another, and one that throttles it, with examples.",
    "Write a Python script that walks a folder and prints its ten largest files.",
    "Write a Go HTTP server that stores and returns JSON notes in memory.",
    "Write Dijkstra's algorithm in C++ with a priority queue, and a main that tests it.",
    "Write a Python module for a bank account with deposits, withdrawals, transfers and a history.",
    "Write a Java class for a binary search tree with insert, find and delete.",
    "Write a Rust program that counts the words of a file and prints the twenty most common.",
]


def request(workload: str, source: str, seed: int) -> dict[str, object]:
    if workload == "task":
        return {"messages": [{"role": "user", "content": TASKS[seed % len(TASKS)]}], "temperature": 0}
    if workload == "noise":
        return {
            "prompt": source[: len(source) // 2],
            "seed": seed,
            "temperature": 2,
            "top_k": 0,
            "top_p": 1,
            "min_p": 0,
        }
    if workload == "copy":
        return {"prompt": f"{source}\n\n# The same file again:\n\n{source[:200]}", "temperature": 0}
    return {"prompt": source[: len(source) // 2], "seed": seed, "temperature": 0.6}


def measure(args: argparse.Namespace) -> Figures:
    source = args.file.read_text()
    replies: dict[str, list[Reply]] = {"off": [], "on": []}
    with serving(f"{args.server} --speculate off", args.model, 0) as off, serving(args.server, args.model, 0) as on:
        servers = {"off": off, "on": on}
        for seed in range(args.rounds):
            for name in sorted(servers, reverse=seed % 2 == 1):
                with turn_of(name, servers):
                    fields = request(args.workload, source, seed)
                    route = "/v1/chat/completions" if "messages" in fields else "/v1/completions"
                    replies[name].append(servers[name].generate(route, args.tokens, **fields))
        totals = status(on)["totals"]

    pairs = list(zip(replies["off"], replies["on"], strict=True))
    if any(plain.text != drafted.text for plain, drafted in pairs):
        sys.exit("speculation changed a reply")
    text = replies["on"][0].text
    return {
        **{f"{name}_per_s": statistics.median(reply.tokens_per_s for reply in made) for name, made in replies.items()},
        "speed_up": statistics.median(drafted.tokens_per_s / plain.tokens_per_s for plain, drafted in pairs),
        "drafted_per_token": totals["drafted_tokens"] / totals["completion_tokens"],
        "accepted_per_token": totals["accepted_tokens"] / totals["completion_tokens"],
        "copied_fraction": len(os.path.commonprefix([text, source[200:]])) / len(text),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=["copy", "write", "task", "noise"])
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--server", default="hone serve {model} --port {port} --threads 2 --tuning stored --disk-cache 0"
    )
    parser.add_argument("--file", type=Path, default=Path(__file__).with_name("start.py"))
    parser.add_argument("--tokens", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=9)
    print(json.dumps({name: round(value, 3) for name, value in measure(parser.parse_args()).items()}))
