#!/usr/bin/env python3
"""Writes a GGUF with the shapes of a published model and seeded random weights.

The text it generates is noise; its cost per token is the real model's. The vocabulary scales with --layers, so
a tenth of the layers costs a tenth of the real model in every part.
README.md lists each --family's model and its layers by default.

--mix chooses the weights' types:

  q4_k_m      llama.cpp's Q4_K_M; the default of all but gpt-oss
  ud          for qwen35moe, unsloth's UD-Q4_K_M, whose dense matrices are Q8_0
  mxfp4_moe   gpt-oss's default: MXFP4 experts, and Q8_0 for the rest
  a type      that type for every matrix but the routers; with --experts 32, a small file for racing one type

Rows that are not whole blocks of their type get the type that llama.cpp's quantiser falls back to.
"""

import argparse
import itertools
import math
import os
import string
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from random_weights import TYPES, Bytes, random_weights
from shapes import Family, Keys, Tensor, Words, gemma, glm, gpt_oss, lfm, nemotron, plain, qwen, qwen4

FAMILIES = {
    "qwen35moe": qwen.ROUTED,
    "qwen35": qwen.DENSE,
    "gemma4": gemma.DENSE,
    "gemma4moe": gemma.ROUTED,
    "gpt-oss": gpt_oss.FAMILY,
    **{
        family.architecture: family
        for family in [*plain.FAMILIES, glm.FAMILY, lfm.FAMILY, nemotron.FAMILY, qwen4.FAMILY]
    },
}
FILE_TYPES = {
    "q4_k_m": gguf.LlamaFileType.MOSTLY_Q4_K_M,
    "ud": gguf.LlamaFileType.MOSTLY_Q4_K_M,
    "mxfp4_moe": gguf.LlamaFileType.MOSTLY_MXFP4_MOE,
}
FALLBACKS = {
    Type.Q2_K: Type.Q4_0,
    Type.Q3_K: Type.Q4_0,
    Type.Q4_K: Type.Q5_0,
    Type.Q5_K: Type.Q5_1,
    Type.Q6_K: Type.Q8_0,
}
VOCAB_PER_LAYER = qwen.ROUTED.vocabulary // qwen.ROUTED.layers[-1]  # of the default family
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def choose_type(family: Family, tensor: Tensor, mix: str, layers: int) -> Type:
    if not tensor.quantised:
        return Type.F32
    *place, role, _ = tensor.name.split(".")
    kind = family.mixes[mix](role, int(place[1]) if place else 0, layers) if mix in FILE_TYPES else Type[mix.upper()]
    return FALLBACKS.get(kind, Type.IQ4_NL) if tensor.shape[0] % gguf.GGML_QUANT_SIZES[kind][0] else kind


def vocabulary(size: int) -> tuple[list[str], list[str]]:
    """Byte-level BPE: the 256 bytes, short runs of letters, then the control tokens."""
    printable = [b for b in range(256) if 33 <= b <= 126 or (b >= 161 and b != 173)]
    others = [b for b in range(256) if b not in printable]
    tokens = [chr(b) if b in printable else chr(256 + others.index(b)) for b in range(256)]
    letters, space = string.ascii_lowercase, tokens[32]
    runs = (
        "".join(run) for length in itertools.count(1) for run in itertools.product(space + letters, *[letters] * length)
    )
    merged = list(itertools.islice(runs, size - 256 - len(CONTROL_TOKENS)))
    return tokens + merged + CONTROL_TOKENS, [f"{run[:-1]} {run[-1]}" for run in merged]


def metadata(family: Family, layers: int, experts: int, vocab: int, mix: str) -> Keys:
    tokens, merges = vocabulary(vocab)
    return {
        "general.name": f"Random weights in the shape of {family.title}, {layers} layers",
        **({"general.file_type": int(FILE_TYPES[mix])} if mix in FILE_TYPES else {}),
        "general.quantization_version": 2,
        **{f"{family.architecture}.{key}": value for key, value in family.keys(layers, experts).items()},
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen35",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if t in CONTROL_TOKENS else 1 for t in tokens],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": vocab - 3,
        "tokenizer.ggml.eos_token_id": vocab - 1,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": TEMPLATE,
    }


def draw(tensors: list[Tensor], types: dict[str, Type], seed: int, parallel: bool) -> Iterator[Bytes]:
    def weights(t: Tensor, rng: np.random.Generator) -> Bytes:
        if t.values:
            return np.array(t.values, np.float32).view(np.uint8)
        return random_weights(types[t.name], math.prod(t.shape), t.mean, t.std, rng)

    rng = np.random.default_rng(seed)
    if not parallel:
        yield from (weights(t, rng) for t in tensors)
        return
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        ahead: deque[Future[Bytes]] = deque()  # about half a layer for each core
        for t, own in zip(tensors, rng.spawn(len(tensors)), strict=True):
            ahead.append(pool.submit(weights, t, own))
            if len(ahead) > 8 * min(os.cpu_count() or 1, 16):
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def write_model(
    path: Path,
    layers: int,
    experts: int,
    mix: str,
    seed: int,
    parallel: bool = False,
    skew: float = 0,
    family: Family = qwen.ROUTED,
) -> None:
    vocab = family.vocabulary * layers // family.layers[-1] // 64 * 64
    tensors = family.tensors(layers, experts, vocab)
    types = {t.name: choose_type(family, t, mix, layers) for t in tensors}
    head = "output.weight" if "output.weight" in types else "token_embd.weight"
    partial = path.with_name(path.name + ".part")
    writer = gguf.GGUFWriter(partial, family.architecture)
    for key, value in metadata(family, layers, experts, vocab, mix).items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind, gguf.GGUFValueType.UINT64 if isinstance(value, Words) else None)
    for t in tensors:
        shape = gguf.quant_shape_to_byte_shape(t.shape[::-1], types[t.name])
        writer.add_tensor_info(t.name, shape, np.dtype(np.uint8), math.prod(shape), types[t.name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    for t, data in zip(tensors, draw(tensors, types, seed, parallel), strict=True):
        if t.name == head:  # zero logits for bytes and control tokens: it writes only letters
            rows = data.reshape(vocab, -1)
            rows[:256] = rows[-len(CONTROL_TOKENS) :] = 0
        if t.name.endswith("ffn_gate_inp.weight") and skew:  # a longer row is more often among the highest
            router = data.view(np.float32).reshape(experts, -1)
            router *= np.random.default_rng(seed).lognormal(0, skew, (experts, 1))
        writer.write_tensor_data(data)
    writer.close()
    partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--family", default="qwen35moe", choices=FAMILIES)
    parser.add_argument("--layers", type=int)
    parser.add_argument(
        "--experts", type=int, choices=[8, 16, 32, 64, 128, 256, 512], help="by default, the real number"
    )
    parser.add_argument("--mix", type=str.lower, choices=[*FILE_TYPES, *(t.name.lower() for t in TYPES)])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parallel", action="store_true", help="use every core; a seed then gives other weights")
    parser.add_argument("--skew", type=float, default=0, help="makes some experts hot; 0.3 is strong")
    args = parser.parse_args()
    family = FAMILIES[args.family]
    layers = family.layers[0] if args.layers is None else args.layers
    mix = args.mix or next(iter(family.mixes))
    if layers not in family.layers:
        parser.error(f"--layers for {args.family} is one of {', '.join(map(str, family.layers))}")
    if mix in FILE_TYPES and mix not in family.mixes:
        parser.error(f"--mix for {args.family} is a type or {' or '.join(family.mixes)}")
    if args.experts and not family.experts:
        parser.error(f"{args.family} has no experts; leave out --experts")
    write_model(args.path, layers, args.experts or family.experts, mix, args.seed, args.parallel, args.skew, family)


if __name__ == "__main__":
    main()
