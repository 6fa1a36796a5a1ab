#!/usr/bin/env python3
"""Races Hone against llama.cpp on a GPU, through each API that drives it.

It runs race.py at --depth, and keeps each race's output in the folder --out, with report.json. It fails unless every
race ends with figures. Unless --model exists, the benchmark model is made there first: 21 GB at 40 layers.
`hone doctor --full` tests and measures a GPU by itself.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
APIS = ["cuda", "vulkan"]


def usable_apis(hone: Path, named: list[str] | None) -> list[str]:
    """Exits if there is none, or one that is named has no GPU. A software device counts only if its API is named."""
    listing = subprocess.run([hone, "hardware", "--json"], stdout=subprocess.PIPE, text=True, check=False)
    hardware = json.loads(listing.stdout) if listing.returncode == 0 else {"gpus": [], "unusable": {}}
    found = {gpu["device"].partition(":")[0] for gpu in hardware["gpus"] if named or not gpu["software"]}
    missing = [api for api in named or APIS if api not in found]
    if (named and missing) or missing == APIS:
        causes = (f"{api}: {hardware['unusable'].get(api, 'no GPU')}" for api in missing)
        sys.exit(f"nothing was raced; {'; '.join(causes)}")
    return [api for api in named or APIS if api in found]


def race(api: str, args: argparse.Namespace) -> dict[str, Any] | None:
    """race.py's figures, or None if it fails."""
    ours = f"{shlex.quote(str(args.hone))} serve {{model}} --port {{port}} --ctx {{ctx}} --device {api}"
    peer = f"{shlex.quote(str(args.llama_server))} -m {{model}} --host 127.0.0.1 --port {{port}} -c {{ctx}}"
    command = [sys.executable, HERE / "race.py", "depth", args.model, "--depth", args.depth]
    command += ["--step", args.prefill, "--generate", args.decode, "--rounds", args.rounds]
    command += ["--server", f"hone={ours} --tuning stored --disk-cache 0"]
    command += ["--server", f"llama.cpp={peer} {args.llama_options}"]

    print(f"== {api}", flush=True)
    log = args.out / f"{api}.log"
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, start_new_session=True)
        try:
            process.wait(args.timeout)
        except subprocess.TimeoutExpired:
            print(f"stopped after {args.timeout:.0f} s")
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with the servers that it started
    lines = log.read_text(errors="replace").splitlines()
    figures: dict[str, Any] | None = json.loads(lines.pop()) if process.wait() == 0 else None
    print(*lines[-30:], sep="\n", flush=True)
    return figures


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    programs = HERE.parent / ("bin" if (HERE.parent / "bin").exists() else "build/release/bin")
    parser.add_argument("--llama-server", type=Path, required=True, help="llama.cpp's server, built for this GPU")
    parser.add_argument("--llama-options", default="-ngl 999 -fa on -np 1 -b 2048 -ub 2048")
    parser.add_argument("--hone", type=Path, default=programs / "hone", help="the program")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--model", type=Path, default=Path("benchmark.gguf"))
    parser.add_argument("--layers", type=int, default=40, help="of the model, if it has to be made")
    parser.add_argument("--api", nargs="+", choices=APIS, help="default: each that finds a GPU")
    parser.add_argument("--depth", type=int, default=65536)
    parser.add_argument("--prefill", type=int, default=2048, help="tokens of prompt in a round")
    parser.add_argument("--decode", type=int, default=128, help="tokens decoded in a round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one race")
    args = parser.parse_args()
    for program in args.hone, args.llama_server:
        if not shutil.which(program):
            parser.error(f"cannot run {program}")
    return args


def main() -> None:
    args = parse_arguments()
    apis = usable_apis(args.hone, args.api)
    if not args.model.exists():
        make = [sys.executable, str(HERE / "make_model.py"), args.model, "--layers", str(args.layers), "--parallel"]
        subprocess.run(make, check=True)
    args.out.mkdir(parents=True, exist_ok=True)
    report = {}
    for api in apis:
        report[api] = race(api, args)
        (args.out / "report.json").write_text(json.dumps(report, indent=1))
    if failed := [api for api in apis if not report[api]]:
        sys.exit(f"nothing was raced through {' or '.join(failed)}; see {args.out}")


if __name__ == "__main__":
    main()
