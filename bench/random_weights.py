"""Random weights of any GGUF type. Blocks are drawn as bytes and given scales, far faster than quantising."""

import functools

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
FLOATS = [Type.F32, Type.F16, Type.BF16]
# The byte at which a block's scale starts. In the types WITH_MINIMUM, the minimum's scale comes next.
SCALE_AT = {
    **dict.fromkeys([Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0, Type.Q4_K, Type.Q5_K, Type.MXFP4], 0),
    **dict.fromkeys([Type.IQ1_S, Type.IQ2_XXS, Type.IQ2_XS, Type.IQ2_S, Type.IQ3_XXS, Type.IQ3_S], 0),
    Type.Q1_0: 0,
    Type.NVFP4: 0,
    Type.TQ1_0: 52,
    Type.TQ2_0: 64,
    Type.IQ4_NL: 0,
    Type.IQ4_XS: 0,
    Type.IQ1_M: 48,
    Type.Q2_K: 80,
    Type.Q3_K: 108,
    Type.Q6_K: 208,
}
WITH_MINIMUM = [Type.Q4_1, Type.Q5_1, Type.Q2_K, Type.Q4_K, Type.Q5_K]
TYPES = [*FLOATS, *SCALE_AT]


def random_blocks(kind: Type, count: int, rng: np.random.Generator) -> Bytes:
    blocks = rng.integers(0, 256, (count, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    if kind in (Type.Q4_K, Type.Q5_K):
        # Each 6-bit minimum shares its scale's top two bits, which keeps a sub-block near zero mean.
        blocks[:, 4:8] |= 0xA0
        blocks[:, 8:12] = blocks[:, 4:8] & 0xF0 | blocks[:, 8:12] & 0x0F
    elif kind == Type.Q8_0:
        np.maximum(blocks.view(np.int8), -127, out=blocks.view(np.int8))  # as quantisers leave it
    elif kind == Type.TQ2_0:
        blocks &= ~(blocks >> 1 & 0x55)  # no code is 3
    return blocks


def set_scales(kind: Type, blocks: Bytes, scales: NDArray[np.float64], minimum_ratio: float) -> Bytes:
    at = SCALE_AT[kind]
    halves = scales.astype("<f2").view("<u2")[:, None]
    if kind == Type.MXFP4:  # a power of two
        blocks[:, at] = np.round(np.log2(scales)) + 127
    elif kind == Type.NVFP4:  # four E4M3 numbers, which no file's scale for the whole matrix makes smaller here
        blocks[:, :4] = gguf.quants.NVFP4.fp32_to_ue4m3(np.maximum(scales, 2**-9))[:, None]
    elif kind == Type.IQ1_M:  # a nibble at the top of each of four words
        words = blocks[:, at:].view("<u2")
        words[:] = words & 0x0FFF | halves >> np.arange(0, 16, 4, dtype=np.uint16) << 12
    else:
        blocks[:, at : at + 2] = halves.view(np.uint8)
    if kind in WITH_MINIMUM:
        blocks[:, at + 2 : at + 4] = (minimum_ratio * scales).astype("<f2")[:, None].view(np.uint8)
    return blocks


@functools.cache
def calibrate(kind: Type) -> tuple[float, float]:
    """The deviation of random blocks whose scale is 1, and the minimum's scale that centres them."""
    if fixed := {Type.Q4_K: (5.0 * 48, 7.5), Type.Q6_K: (18.5 * 74, 0.0), Type.Q1_0: (1.0, 0.0)}.get(kind):
        return fixed  # the first two define the benchmark model
    blocks = random_blocks(kind, 4096, np.random.default_rng(0))

    def sample(ratio: float) -> NDArray[np.float32]:
        return gguf.dequantize(set_scales(kind, blocks, np.ones(len(blocks)), ratio), kind)

    ratio = float(sample(0).mean() / (sample(0) - sample(1)).mean()) if kind in WITH_MINIMUM else 0.0
    return float(sample(ratio).std()), ratio


def random_weights(kind: Type, count: int, mean: float, std: float, rng: np.random.Generator) -> Bytes:
    """`count` stored weights of about that deviation. Only the float types can have a mean other than 0."""
    if kind in FLOATS:
        return gguf.quantize(rng.normal(mean, std, count).astype(np.float32), kind).view(np.uint8)
    blocks = random_blocks(kind, count // gguf.GGML_QUANT_SIZES[kind][0], rng)
    deviation, minimum_ratio = calibrate(kind)
    scales = std * rng.uniform(0.8, 1.2, len(blocks)) / deviation
    if kind in (Type.Q4_0, Type.Q5_0, Type.IQ4_NL, Type.TQ2_0):  # their levels are lopsided, and their scales signed
        scales *= rng.choice([-1, 1], len(blocks))
    return set_scales(kind, blocks, scales, minimum_ratio)
