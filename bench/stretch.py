"""Puts a llama.cpp or ik_llama.cpp server at a depth of context without the hours that it would take to read one.

The server reads a short prompt and saves its slot. The saved keys and values are repeated to the depth and restored.
They mean nothing, but cost the same to attend to. The layouts are those of llama.cpp f5e6915c2 and ik_llama.cpp
8337e4c, with flash attention.
"""

import io
import json
import struct
from pathlib import Path

SEED_TOKENS = 1280  # more than any window
CHECKPOINTS = b"SCKP\1\0\0\0"  # llama.cpp appends them, for positions that the stretched slot has left behind


def read_words(file: io.BytesIO, count: int) -> list[int]:
    return list(struct.unpack(f"<{count}i", file.read(4 * count)))


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def peek(file: io.BytesIO, count: int) -> list[int]:
    values = read_words(file, count)
    file.seek(-4 * count, io.SEEK_CUR)
    return values


class Cells:
    """Describes a cell at any position, given a cache whose first cells are at 0, 1, 2 and 3."""

    def __init__(self, file: io.BytesIO) -> None:
        head = peek(file, 33)[1:]
        self.size = next(size for size in range(2, 8) if head[: 4 * size : size] == [0, 1, 2, 3])
        self.first, self.second = head[: self.size], head[self.size : 2 * self.size]

    def at(self, position: int) -> bytes:
        return words(*(a + (b - a) * position for a, b in zip(self.first, self.second, strict=True)))


def stretch_cache(file: io.BytesIO, cells: Cells, positions: range, upstream: bool) -> bytes:
    (count,) = read_words(file, 1)
    read_words(file, count * cells.size)
    transposed, layers = read_words(file, 2)
    if transposed:
        raise SystemExit("a slot can be stretched only with flash attention")
    parts = [words(len(positions)), *map(cells.at, positions), words(transposed, layers)]
    if upstream:
        parts.append(file.read(8))  # the sizes of the keys' and values' rotations
    for index in range(2 * layers):  # the keys of each, then the values
        if index == layers and len(file.getbuffer()) - file.tell() < count:
            break  # latent attention has no values
        kind, row_bytes, high_half = read_words(file, 3)
        rows = file.read(count * row_bytes) * (len(positions) // count + 1)
        parts += [words(kind, row_bytes, high_half), rows[: len(positions) * row_bytes]]
    return b"".join(parts)


def stretch_slot(path: Path, prompt: list[int]) -> None:
    """Rewrites a slot that holds SEED_TOKENS tokens, so that it holds the prompt."""
    file, depth = io.BytesIO(path.read_bytes().partition(CHECKPOINTS)[0]), len(prompt)
    magic, version, count = read_words(file, 3)
    saved = read_words(file, count)
    upstream = saved[0] == -1  # llama.cpp wraps the tokens, and starts each cache with its number of streams
    tokens = [*saved[:2], depth, *prompt, 0] if upstream else prompt
    parts = [words(magic, version, len(tokens), *tokens), file.read(4 * upstream)]
    cells = Cells(file)
    parts.append(stretch_cache(file, cells, range(depth), upstream))

    if not upstream:
        listing = path.with_name(path.name + ".tokens.json")
        listing.write_text(json.dumps(json.loads(listing.read_text()) | {"tokens": prompt}))
        path.with_name(path.name + ".checkpoints").unlink(missing_ok=True)
    elif file.tell() < len(file.getbuffer()):
        second = peek(file, 2)[1]
        if second == SEED_TOKENS - 1:  # the position of a recurrent state
            parts.append(words(read_words(file, 2)[0], depth - 1))
        else:  # the cells of a window. With no more than that, the server would start again
            parts += [file.read(4), stretch_cache(file, cells, range(depth - second - 16, depth), upstream)]
    path.write_bytes(b"".join([*parts, file.read()]))
