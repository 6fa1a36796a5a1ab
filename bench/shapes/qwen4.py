"""Qwen3.8-Flash-Next: Qwen3.5's layers on four streams, with sparse attention and a short table of n-grams."""

from shapes import Family, Keys, Tensor, Words, feed_forward, in_layer, matrix, norm, qwen

HIDDEN, EXPERT_WIDTH, STREAMS, RANK = 2560, 640, 4, 320
HEADS, KV_HEADS, HEAD, INDEX_HEADS, INDEX_HEAD = 24, 2, 256, 4, 128
DELTA_HEADS, DELTA_CHANNELS, DELTA_INNER = 48, 10240, 6144
NGRAM_HEADS, NGRAM_ROWS, NGRAM_LAYER = 16, 20011, 1


def keys(layers: int, experts: int) -> Keys:
    return qwen.keys(layers, experts) | {
        "embedding_length": HIDDEN,
        "attention.head_count": HEADS,
        "expert_used_count": 10,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "expert_shared_feed_forward_length": EXPERT_WIDTH,
        "ssm.time_step_rank": DELTA_HEADS,
        "ssm.inner_size": DELTA_INNER,
        "hyper_connection.count": STREAMS,
        "hyper_connection.low_rank": RANK,
        "attention.indexer.head_count": INDEX_HEADS,
        "attention.indexer.key_length": INDEX_HEAD,
        "attention.indexer.top_k": 2048,
        "attention.compress_ratios": [4 if index % 4 == 3 else 0 for index in range(layers)],
        "ple.layers": [NGRAM_LAYER],
        "ple.ngram_size": 3,
        "ple.heads_per_ngram": NGRAM_HEADS // 2,
        "ple.conv_kernel": 4,
        "ple.eos_token_id": 0,
        "embedding_length_per_layer_input": HIDDEN // NGRAM_HEADS,
        "ple.layer_multipliers": Words([25254877307, 22577404035, 38052629989]),
        "ple.head_offsets": Words(range(0, NGRAM_HEADS * NGRAM_ROWS, NGRAM_ROWS)),
        "ple.head_vocab_sizes": Words(NGRAM_HEADS * [NGRAM_ROWS]),
    }


def mixing(name: str, down: str, injects: int) -> list[Tensor]:
    return [
        norm(f"{name}_norm", STREAMS * HIDDEN),
        matrix(f"{name}_{down}", (STREAMS * HIDDEN, RANK + injects)),
        matrix(f"{name}_up", (RANK, STREAMS * HIDDEN)),
    ]


def layer_tensors(index: int, experts: int) -> list[Tensor]:
    attention = [
        matrix("attn_q", (HIDDEN, 2 * HEADS * HEAD)),
        *(matrix(f"attn_{part}", (HIDDEN, KV_HEADS * HEAD)) for part in "kv"),
        *(norm(f"attn_{part}_norm", HEAD) for part in "qk"),
        matrix("attn_output", (HEADS * HEAD, HIDDEN)),
        matrix("indexer.q_proj", (HIDDEN, INDEX_HEADS * INDEX_HEAD)),
        matrix("indexer.k_proj", (HIDDEN, INDEX_HEAD)),
        *(norm(f"indexer.{part}_norm", INDEX_HEAD) for part in "qk"),
    ]
    delta = [
        matrix("attn_qkv_gate", (HIDDEN, DELTA_CHANNELS + DELTA_INNER)),
        matrix("ssm_beta_alpha", (HIDDEN, 2 * DELTA_HEADS)),
        matrix("ssm_conv1d", (4, DELTA_CHANNELS), quantised=False),
        Tensor("ssm_dt.bias", (DELTA_HEADS,), -2.0, 1.0),
        Tensor("ssm_a", (DELTA_HEADS,), -0.5, 0.1),
        norm("ssm_norm", 128),
        matrix("ssm_out", (DELTA_INNER, HIDDEN), gain=0.5),
    ]
    ngrams = [
        matrix("ple_key", (HIDDEN, STREAMS * HIDDEN)),
        matrix("ple_value", (HIDDEN, HIDDEN)),
        matrix("ple_conv1d", (4, STREAMS * HIDDEN), quantised=False),
        *(norm(f"ple_norm_{part}", STREAMS * HIDDEN) for part in ("conv", "key", "query")),
    ]
    return [
        *(ngrams if index == NGRAM_LAYER else []),
        *mixing("hc_attn", "down_inject", STREAMS),
        *(attention if index % 4 == 3 else delta),
        *mixing("hc_ffn", "down_inject", STREAMS),
        matrix("ffn_gate_inp", (HIDDEN, experts), quantised=False),
        *feed_forward(HIDDEN, EXPERT_WIDTH, "_exps", experts),
        matrix("ffn_gate_inp_shexp", (HIDDEN,), quantised=False),
        *feed_forward(HIDDEN, EXPERT_WIDTH, "_shexp"),
    ]


def tensors(layers: int, experts: int, vocab: int) -> list[Tensor]:
    return [
        Tensor("token_embd.weight", (HIDDEN, vocab), 0.0, 1.0, quantised=True),
        Tensor("per_layer_token_embd.weight", (HIDDEN // NGRAM_HEADS, NGRAM_HEADS * NGRAM_ROWS), 0.0, 1.0, True),
        *(t for index in range(layers) for t in in_layer(index, layer_tensors(index, experts))),
        *mixing("output_hc", "down", 0),
        matrix("output", (HIDDEN, vocab), gain=3.0),
    ]


FAMILY = Family(
    "Qwen3.8-Flash-Next", "qwen4exp", range(8, 49, 4), 512, 248320, {"q4_k_m": qwen.stock_type}, keys, tensors
)
