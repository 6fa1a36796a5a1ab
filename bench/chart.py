#!/usr/bin/env python3
"""Draws measurements as SVG.

chart.py depth   OUT.svg FILE...   speed against depth, from the output of `race.py depth` at several depths
chart.py kernels OUT.svg FILE      each kernel against the machine's limit, from `hone tune --json`
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

ACCENT, MUTED = "#d9480f", "#adb5bd"
PEER_COLOURS = ["#1971c2", "#2f9e44", "#7048e8", "#495057"]
STYLE: dict[Any, object] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hone",  # the same data gives the same file
    "text.parse_math": False,
}


def speeds_by_depth(files: list[Path], figure: str) -> dict[str, dict[int, float]]:
    """Each peer at its better setting. A later race at one depth replaces an earlier one."""
    lines = [line for file in files for line in file.read_text("utf-8-sig").splitlines() if line.startswith("{")]
    races = {race["depth"]: race for race in map(json.loads, lines) if race.get("workload") == "depth"}
    if not races:
        sys.exit("the files hold no JSON line from race.py depth")
    speeds: dict[str, dict[int, float]] = {}
    for depth, race in sorted(races.items()):
        for name, row in race["figures"].items():
            points = speeds.setdefault(name.partition("/")[0], {})
            points[depth] = max(points.get(depth, 0.0), row[figure])
    return speeds


def draw_depth(files: list[Path]) -> Figure:
    chart = Figure(figsize=(10, 4), layout="constrained")
    for axes, phase in zip(chart.subplots(1, 2), ["decode", "prefill"], strict=True):
        axes.set_prop_cycle(color=[ACCENT, *PEER_COLOURS])
        speeds = speeds_by_depth(files, f"{phase}_per_s")
        for name, points in speeds.items():
            axes.plot(list(points), list(points.values()), marker="o", label=name)
            depth, speed = list(points.items())[-1]
            axes.annotate(f"{speed:.0f}", (depth, speed), xytext=(7, -3), textcoords="offset points")
        depths = sorted({depth for points in speeds.values() for depth in points})
        axes.set_xticks(depths, [f"{depth / 1024:g}k" if depth else "0" for depth in depths])
        axes.set(title=phase.capitalize(), xlabel="tokens in the context", ylabel="tokens a second", ylim=(0, None))
        axes.grid(axis="y")
        axes.legend()
    return chart


def draw_kernels(files: list[Path]) -> Figure:
    kernels = [kernel for file in files for kernel in json.loads(file.read_bytes())["kernels"]]
    kernels = [kernel for kernel in kernels if kernel["share_of_limit"]]  # some have no limit to compare with
    if not kernels:
        sys.exit("the files hold no kernel with a limit to compare with")
    chart = Figure(figsize=(10, 1.2 + 0.3 * len(kernels)), layout="constrained")
    axes, rows = chart.subplots(), range(len(kernels))
    tuned = axes.barh(rows, [k["share_of_limit"] for k in kernels], 0.75, color=ACCENT, label="tuned")
    default = [k["share_of_limit"] * k["tuned_us"] / k["default_us"] for k in kernels]
    axes.barh(rows, default, 0.3, color=MUTED, label="default")
    axes.bar_label(tuned, fmt="{:.0%}", padding=3)
    axes.axvline(1, color="black", linewidth=1, linestyle="dashed")
    axes.set_yticks(rows, [f"{k['name']} ({k['workload']})" for k in kernels])
    axes.set(xlabel="fraction of the machine's limit", ylim=(len(kernels) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")
    chart.legend(loc="outside upper right", ncols=2)
    return chart


def main() -> None:
    charts = {"depth": draw_depth, "kernels": draw_kernels}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("chart", choices=charts)
    parser.add_argument("out", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    with matplotlib.rc_context(STYLE):
        charts[args.chart](args.files).savefig(args.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
