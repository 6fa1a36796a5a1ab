"""Races servers at embedding passages, or at the first token after a new image. They take turns.

    encoders.py embed MODEL --server 'hone=hone serve {model} --port {port}' ... [--sentence-transformers FOLDER]
    encoders.py image MODEL --server 'hone=hone serve {model} --port {port} --ctx {ctx}' --server ...

Passages are runs of 8 to 160 words from Python's own reference manual. Images are made-up screenshots of that text.
"""

import argparse
import base64
import contextlib
import io
import json
import random
import re
import statistics
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from pydoc_data import topics
from typing import Any

from PIL import Image, ImageDraw
from race import OPENER, Server, Table, report, serving, turn_of

WORDS = re.findall(r"[A-Za-z]+[.,]?", " ".join(topics.topics.values()))


def passages(count: int, seed: int) -> list[str]:
    chance = random.Random(seed)
    lengths = [round(8 * 20 ** chance.random()) for _ in range(count)]
    starts = [chance.randrange(len(WORDS) - length) for length in lengths]
    return [" ".join(WORDS[start : start + length]) for start, length in zip(starts, lengths, strict=True)]


def screenshot(size: tuple[int, int], seed: int) -> str:
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).multiline_text((8, 8), "\n".join(passages(size[1] // 20, seed)), "black", font_size=16)
    file = io.BytesIO()
    image.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def ask(server: Server, route: str, **fields: object) -> Any:
    body = json.dumps({"model": server.model_id, **fields}).encode()
    request = urllib.request.Request(server.url + route, body, {"Content-Type": "application/json"})
    with OPENER.open(request, timeout=7200) as response:
        return json.load(response)


def embed(server: Server, args: argparse.Namespace, seed: int) -> int:
    texts = passages(args.passages, seed)
    batches = [texts[first : first + args.batch] for first in range(0, len(texts), args.batch)]
    return sum(ask(server, "/v1/embeddings", input=batch)["usage"]["prompt_tokens"] for batch in batches)


def look(server: Server, url: str) -> int:
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What does it say?"}]
    reply = ask(server, "/v1/chat/completions", messages=[{"role": "user", "content": content}], max_tokens=1)
    return int(reply["usage"]["prompt_tokens"])


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def library_turn(args: argparse.Namespace) -> Callable[[int], object]:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(args.threads)
    model = SentenceTransformer(str(args.sentence_transformers), device="cpu")
    return lambda seed: model.encode(passages(args.passages, seed))


def race(commands: dict[str, str], args: argparse.Namespace) -> dict[str, Table]:
    """The first round loads what is loaded on first use, and is reported apart."""
    seconds: dict[str, list[float]] = {}
    tokens: Table = {}
    library = library_turn(args) if args.sentence_transformers else None
    with contextlib.ExitStack() as stack:
        servers = {name: stack.enter_context(serving(line, args.model, args.ctx)) for name, line in commands.items()}
        for seed in range(args.rounds + 1):
            url = screenshot(args.size, seed) if args.workload == "image" else ""
            for name in [*servers, *(["sentence-transformers"] if library else [])]:
                with turn_of(name, servers):
                    start = time.perf_counter()
                    if name in servers:
                        count = look(servers[name], url) if url else embed(servers[name], args, seed)
                        tokens[name] = {"tokens": count}
                    elif library:
                        library(seed)
                    seconds.setdefault(name, []).append(time.perf_counter() - start)
        figures: Table = {name: {"seconds": statistics.median(times[1:])} for name, times in seconds.items()}
        for name, server in servers.items():
            figures[name]["peak_mib"] = peak_mib(server.pid)
    return {"figures": figures, "first": {name: {"seconds": t[0]} for name, t in seconds.items()}, "last": tokens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=["embed", "image"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--server", action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--rounds", type=int, default=5, help="turns")
    parser.add_argument("--passages", type=int, default=1000, help="embed: in a turn")
    parser.add_argument("--batch", type=int, default=50, help="embed: passages in a request")
    parser.add_argument("--sentence-transformers", type=Path, metavar="FOLDER", help="embed: time that library too")
    parser.add_argument("--threads", type=int, default=2, help="embed: for that library")
    parser.add_argument("--size", type=int, nargs=2, default=[1280, 720], help="image: its width and height")
    parser.add_argument("--ctx", type=int, default=8192)
    args = parser.parse_args()
    commands = {name: command for name, _, command in (server.partition("=") for server in args.server)}
    paths = {"model": args.model.name, "sentence_transformers": bool(args.sentence_transformers)}
    report(race(commands, args), vars(args) | paths | {"server": commands})


if __name__ == "__main__":
    main()
