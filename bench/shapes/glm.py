"""GLM-4.7-Flash: latent attention, one dense layer, then experts chosen by sigmoids."""

from gguf import GGMLQuantizationType as Type

from shapes import Family, Keys, Tensor, decoder, feed_forward, matrix, norm, plain, sigmoid_router

HIDDEN, DENSE_WIDTH, EXPERT_WIDTH = 2048, 10240, 1536
HEADS, QUERY_RANK, LATENT, ROPE, KEY, VALUE = 20, 768, 512, 64, 192, 256


def stock_type(role: str, layer: int, layers: int) -> Type:
    return Type.Q4_K if role == "attn_v_b" else plain.stock_type(role, layer, layers)


def keys(layers: int, experts: int) -> Keys:
    return {
        "block_count": layers,
        "context_length": 202752,
        "embedding_length": HIDDEN,
        "feed_forward_length": DENSE_WIDTH,
        "leading_dense_block_count": 1,
        "attention.head_count": HEADS,
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": QUERY_RANK,
        "attention.kv_lora_rank": LATENT,
        "attention.key_length": LATENT + ROPE,
        "attention.value_length": LATENT,
        "attention.key_length_mla": KEY + ROPE,
        "attention.value_length_mla": VALUE,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1e6,
        "rope.dimension_count": ROPE,
        "expert_count": experts,
        "expert_used_count": 4,
        "expert_gating_func": 2,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "expert_shared_count": 1,
        "expert_weights_scale": 1.8,
        "expert_weights_norm": True,
    }


def layer_tensors(index: int, experts: int) -> list[Tensor]:
    routed = [
        *sigmoid_router(HIDDEN, experts),
        *feed_forward(HIDDEN, EXPERT_WIDTH, "_exps", experts),
        *feed_forward(HIDDEN, EXPERT_WIDTH, "_shexp"),
    ]
    return [
        norm("attn_norm", HIDDEN),
        matrix("attn_q_a", (HIDDEN, QUERY_RANK)),
        norm("attn_q_a_norm", QUERY_RANK),
        matrix("attn_q_b", (QUERY_RANK, HEADS * (KEY + ROPE))),
        matrix("attn_kv_a_mqa", (HIDDEN, LATENT + ROPE)),
        norm("attn_kv_a_norm", LATENT),
        matrix("attn_k_b", (KEY, LATENT, HEADS), gain=0.6),
        matrix("attn_v_b", (LATENT, VALUE, HEADS)),
        matrix("attn_output", (HEADS * VALUE, HIDDEN)),
        norm("ffn_norm", HIDDEN),
        *(routed if index else feed_forward(HIDDEN, DENSE_WIDTH)),
    ]


def tensors(layers: int, experts: int, vocab: int) -> list[Tensor]:
    return decoder(HIDDEN, vocab, [layer_tensors(index, experts) for index in range(layers)])


FAMILY = Family("GLM-4.7-Flash", "deepseek2", range(8, 48), 64, 154880, {"q4_k_m": stock_type}, keys, tensors)
