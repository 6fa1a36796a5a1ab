#!/usr/bin/env python3
"""Measures a model whose experts are streamed, against the same model in memory and against the disk. Needs Linux."""

import argparse
import json
import mmap
import os
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cache import MIB, status
from race import Figures, Server, serving

READ_BYTES = 576 * 1024  # one matrix of one of the benchmark model's experts
READERS = 6


def disk_rate(path: Path, seconds: float = 3) -> float:
    """Bytes a second, in reads from anywhere in the file that bypass the system's cache."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    sectors, end = (path.stat().st_size - READ_BYTES) // 4096, time.perf_counter() + seconds

    def read(seed: int) -> int:
        rng, buffer, total = random.Random(seed), mmap.mmap(-1, READ_BYTES), 0
        while time.perf_counter() < end:
            total += os.preadv(descriptor, [buffer], 4096 * rng.randrange(sectors))
        return total

    with ThreadPoolExecutor(READERS) as pool:
        rate = sum(pool.map(read, range(READERS))) / seconds
    os.close(descriptor)
    return rate


def peak_resident_mib(server: Server) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) / 1024


def measure(args: argparse.Namespace) -> Figures:
    prompt = random.Random(1).choices(range(256, 20000), k=args.prompt)
    with serving(args.server, args.model, 0) as server:
        whole = server.generate("/v1/completions", args.tokens, prompt=prompt)
    with serving(f"{args.server} --memory {args.memory}", args.model, 0) as server:
        start = time.perf_counter()
        server.generate("/v1/completions", 8, prompt=prompt)
        prefill_s = time.perf_counter() - start
        before = status(server)["totals"]
        streamed = server.generate("/v1/completions", args.tokens, prompt=prompt)  # the prompt is cached by now
        after, resident = status(server), peak_resident_mib(server)
    if streamed.text != whole.text:
        sys.exit("streaming changed the reply")

    used, missed, read = (
        after["totals"][key] - before[key] for key in (f"expert_{kind}_bytes" for kind in ("used", "missed", "read"))
    )
    rate = disk_rate(args.model)
    return {
        "budget_mib": after["memory"]["budget"] / MIB,
        "peak_resident_mib": resident,
        "whole_decode_per_s": whole.tokens_per_s,
        "prefill_per_s": args.prompt / prefill_s,
        "decode_per_s": streamed.tokens_per_s,
        "hit_rate": 1 - missed / used,
        "read_in_vain": 1 - missed / read,
        "disk_mib_per_s": rate / MIB,
        "fraction_of_disk": streamed.tokens_per_s * missed / args.tokens / rate,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "--server", default="hone serve {model} --port {port} --threads 2 --tuning stored --disk-cache 0"
    )
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--prompt", type=int, default=2048, help="tokens")
    parser.add_argument("--tokens", type=int, default=512)
    print(json.dumps({name: round(value, 3) for name, value in measure(parser.parse_args()).items()}))
