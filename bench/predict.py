#!/usr/bin/env python3
"""Compares the decode speed that `hone models` expects with what `hone bench` measures.

The two alternate, since a shared machine's speed drifts. The exit status is 1 if any model is off by more than 25%.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

TOLERANCE = 0.25


def decode_speed(*command: str) -> float:
    return float(json.loads(subprocess.check_output([*command, "--json"]))["decode_per_s"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--hone", default=str(Path(__file__).resolve().parent.parent / "build/release/bin/hone"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    print("| Model | Expected, tokens/s | Measured | Error |\n|---|---:|---:|---:|")
    worst = 0.0
    for model in options.models:
        inspect = (options.hone, "models", "inspect", model, "--device", options.device)
        bench = (options.hone, "bench", model, "--device", options.device, "--prefill", "16", "--rounds", "3")
        rounds = [(decode_speed(*inspect), decode_speed(*bench)) for _ in range(options.rounds)]
        expected, measured = (statistics.median(speeds) for speeds in zip(*rounds, strict=True))
        error = expected / measured - 1
        worst = max(worst, abs(error))
        print(f"| {Path(model).name} | {expected:.1f} | {measured:.1f} | {error:+.0%} |", flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
