"""Gemma 4 31B and 26B-A4B: five layers that attend within a window, then one that attends to everything."""

import functools
import math
from typing import NamedTuple

from gguf import GGMLQuantizationType as Type

from shapes import Family, Keys, Tensor, in_layer, is_raised, matrix, norm

LOCAL_HEAD, GLOBAL_HEAD, EXPERT_WIDTH = 256, 512, 704


class Size(NamedTuple):
    hidden: int
    feed_forward: int
    heads: int

    def kv_heads(self, index: int) -> int:
        return self.heads // (2 if is_windowed(index) else 8)


def is_windowed(index: int) -> bool:
    return index % 6 != 5


def stock_type(role: str, layer: int, layers: int) -> Type:
    if role == "attn_v":  # counted among the windowed layers, since only they have one
        raised = is_raised(layer - layer // 6, layers - layers // 6)
    else:
        raised = role == "token_embd" or (role.startswith("ffn_down") and is_raised(layer, layers))
    return Type.Q6_K if raised else Type.Q4_K


def keys(size: Size, layers: int, experts: int) -> Keys:
    routing = {"expert_count": experts, "expert_used_count": 8, "expert_feed_forward_length": EXPERT_WIDTH}
    return {
        "block_count": layers,
        "context_length": 262144,
        "embedding_length": size.hidden,
        "embedding_length_per_layer_input": 0,
        "feed_forward_length": size.feed_forward,
        "attention.head_count": size.heads,
        "attention.head_count_kv": [size.kv_heads(index) for index in range(layers)],
        "attention.key_length": GLOBAL_HEAD,
        "attention.value_length": GLOBAL_HEAD,
        "attention.key_length_swa": LOCAL_HEAD,
        "attention.value_length_swa": LOCAL_HEAD,
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": [is_windowed(index) for index in range(layers)],
        "attention.shared_kv_layers": 0,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.dimension_count": GLOBAL_HEAD,
        "rope.dimension_count_swa": LOCAL_HEAD,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "final_logit_softcapping": 30.0,
        **(routing if experts else {}),
    }


def layer_tensors(size: Size, index: int, experts: int) -> list[Tensor]:
    hidden, head = size.hidden, LOCAL_HEAD if is_windowed(index) else GLOBAL_HEAD
    kv_shape = (hidden, size.kv_heads(index) * head)
    dense = [
        norm("attn_norm", hidden),
        matrix("attn_q", (hidden, size.heads * head)),
        matrix("attn_k", kv_shape),
        *([matrix("attn_v", kv_shape)] if is_windowed(index) else []),
        matrix("attn_output", (size.heads * head, hidden)),
        norm("attn_q_norm", head),
        norm("attn_k_norm", head, gain=head**-0.5),  # nothing else scales the scores
        norm("post_attention_norm", hidden, gain=0.2),  # more would make all tokens, and their experts, alike
        norm("ffn_norm", hidden),
        matrix("ffn_gate", (hidden, size.feed_forward)),
        matrix("ffn_up", (hidden, size.feed_forward)),
        matrix("ffn_down", (size.feed_forward, hidden)),
        norm("post_ffw_norm", hidden),
        norm("layer_output_scale", 1, gain=0.9),
    ]
    routed = [
        matrix("ffn_gate_inp", (hidden, experts), quantised=False),
        Tensor("ffn_gate_inp.scale", (hidden,), math.sqrt(hidden), 1.0),
        norm("pre_ffw_norm_2", hidden),
        matrix("ffn_gate_up_exps", (hidden, 2 * EXPERT_WIDTH, experts)),
        matrix("ffn_down_exps", (EXPERT_WIDTH, hidden, experts)),
        Tensor("ffn_down_exps.scale", (experts,), 1.0, 0.1),
        norm("post_ffw_norm_1", hidden),
        norm("post_ffw_norm_2", hidden),
    ]
    return in_layer(index, dense + routed if experts else dense)


def tensors(size: Size, layers: int, experts: int, vocab: int) -> list[Tensor]:
    pairs = GLOBAL_HEAD // 2
    divisors = tuple(1.0 if pair < pairs // 4 else 1e30 for pair in range(pairs))  # RoPE on a quarter
    return [
        matrix("token_embd", (size.hidden, vocab)),
        Tensor("rope_freqs.weight", (pairs,), 0.0, 0.0, values=divisors),
        *(t for index in range(layers) for t in layer_tensors(size, index, experts)),
        # The embedding is also the output matrix: without mixed signs here, every token would predict itself.
        Tensor("output_norm.weight", (size.hidden,), 0.0, 3.0),
    ]


def family(title: str, size: Size, layers: int, experts: int) -> Family:
    return Family(
        title=title,
        architecture="gemma4",
        layers=range(6, layers + 1, 6),
        experts=experts,
        vocabulary=262144,
        mixes={"q4_k_m": stock_type},
        keys=functools.partial(keys, size),
        tensors=functools.partial(tensors, size),
    )


DENSE = family("Gemma 4 31B", Size(hidden=5376, feed_forward=21504, heads=32), layers=60, experts=0)
ROUTED = family("Gemma 4 26B-A4B", Size(hidden=2816, feed_forward=2112, heads=16), layers=30, experts=128)
