"""The keys, tensors and weight types of published models, from which make_model.py writes files."""

import math
from collections.abc import Callable
from typing import NamedTuple

from gguf import GGMLQuantizationType as Type

Keys = dict[str, object]
Mix = Callable[[str, int, int], Type]  # from a matrix's role, its layer and the number of layers


class Words(list[int]):
    """A key's value that is stored in 64 bits each."""


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]  # first dimension contiguous
    mean: float
    std: float
    quantised: bool = False
    values: tuple[float, ...] = ()  # in place of random ones


class Family(NamedTuple):
    title: str
    architecture: str
    layers: range  # from the default to the real number, by whole periods of the pattern
    experts: int
    vocabulary: int  # at the real size
    mixes: dict[str, Mix]  # the default first
    keys: Callable[[int, int], Keys]  # from the numbers of layers and experts
    tensors: Callable[[int, int, int], list[Tensor]]  # from those and the vocabulary's size


def is_raised(index: int, count: int) -> bool:
    """llama.cpp gives half of the matrices more bits. Its rule would reach only a third of a few."""
    if count < 16:
        return index % 2 == 0
    return not count // 8 <= index < 7 * count // 8 or (index - count // 8) % 3 == 2


def matrix(name: str, shape: tuple[int, ...], gain: float = 1.0, quantised: bool = True) -> Tensor:
    return Tensor(f"{name}.weight", shape, 0.0, gain / math.sqrt(shape[0]), quantised)


def norm(name: str, width: int, gain: float = 1.0) -> Tensor:
    return Tensor(f"{name}.weight", (width,), gain, 0.1 * gain)


def feed_forward(hidden: int, width: int, suffix: str = "", experts: int = 0) -> list[Tensor]:
    """The gate, up and down matrices."""
    stack = (experts,) if experts else ()
    shapes = {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    return [matrix(f"ffn_{part}{suffix}", (*shape, *stack)) for part, shape in shapes.items()]


def sigmoid_router(hidden: int, experts: int) -> list[Tensor]:
    return [
        matrix("ffn_gate_inp", (hidden, experts), quantised=False),
        Tensor("exp_probs_b.bias", (experts,), 0.0, 0.01),
    ]


def decoder(hidden: int, vocab: int, layers: list[list[Tensor]]) -> list[Tensor]:
    """The layers, between an embedding and an output matrix of its own."""
    return [
        Tensor("token_embd.weight", (hidden, vocab), 0.0, 1.0, quantised=True),
        *(t for index, tensors in enumerate(layers) for t in in_layer(index, tensors)),
        norm("output_norm", hidden),
        matrix("output", (hidden, vocab), gain=3.0),
    ]


def in_layer(index: int, tensors: list[Tensor]) -> list[Tensor]:
    return [t._replace(name=f"blk.{index}.{t.name}") for t in tensors]
