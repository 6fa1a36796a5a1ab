"""LFM2-8B-A1B: short convolutions, with attention in every fourth layer or so, and experts from the third on."""

from shapes import Family, Keys, Tensor, feed_forward, in_layer, matrix, norm, plain, sigmoid_router

ATTENDING = [2, 6, 10, 14, 18, 21]
HIDDEN, DENSE_WIDTH, EXPERT_WIDTH, DENSE_LAYERS = 2048, 7168, 1792, 2
HEADS, KV_HEADS, HEAD = 32, 8, 64


def keys(layers: int, experts: int) -> Keys:
    return {
        "block_count": layers,
        "context_length": 128000,
        "embedding_length": HIDDEN,
        "feed_forward_length": DENSE_WIDTH,
        "leading_dense_block_count": DENSE_LAYERS,
        "attention.head_count": HEADS,
        "attention.head_count_kv": [KV_HEADS if index in ATTENDING else 0 for index in range(layers)],
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1e6,
        "shortconv.l_cache": 3,
        "expert_count": experts,
        "expert_used_count": 4,
        "expert_gating_func": 2,
        "expert_feed_forward_length": EXPERT_WIDTH,
    }


def layer_tensors(index: int, experts: int) -> list[Tensor]:
    attention = [
        *(matrix(f"attn_{part}", (HIDDEN, HIDDEN)) for part in ("q", "output")),
        *(matrix(f"attn_{part}", (HIDDEN, KV_HEADS * HEAD)) for part in "kv"),
        *(norm(f"attn_{part}_norm", HEAD) for part in "qk"),
    ]
    convolution = [
        matrix("shortconv.in_proj", (HIDDEN, 3 * HIDDEN)),
        matrix("shortconv.conv", (3, HIDDEN), quantised=False),
        matrix("shortconv.out_proj", (HIDDEN, HIDDEN)),
    ]
    routed = [*sigmoid_router(HIDDEN, experts), *feed_forward(HIDDEN, EXPERT_WIDTH, "_exps", experts)]
    return [
        norm("attn_norm", HIDDEN),
        *(attention if index in ATTENDING else convolution),
        norm("ffn_norm", HIDDEN),
        *(feed_forward(HIDDEN, DENSE_WIDTH) if index < DENSE_LAYERS else routed),
    ]


def tensors(layers: int, experts: int, vocab: int) -> list[Tensor]:
    return [
        matrix("token_embd", (HIDDEN, vocab), gain=3.0),  # the output matrix too
        *(t for index in range(layers) for t in in_layer(index, layer_tensors(index, experts))),
        norm("token_embd_norm", HIDDEN),
    ]


FAMILY = Family("LFM2-8B-A1B", "lfm2moe", range(9, 25), 32, 65536, {"q4_k_m": plain.stock_type}, keys, tensors)
