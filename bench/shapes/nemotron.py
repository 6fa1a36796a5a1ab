"""Nemotron 3 Nano: each layer is one of Mamba-2, experts without gates, and attention."""

from shapes import Family, Keys, Tensor, decoder, feed_forward, matrix, norm, plain, sigmoid_router

PATTERN = "MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEMEMEME"
HIDDEN, EXPERT_WIDTH = 2688, 1856
HEADS, KV_HEADS, HEAD = 32, 2, 128
MAMBA_HEADS, INNER, GROUPS, STATE = 64, 4096, 8, 128


def keys(layers: int, experts: int) -> Keys:
    return {
        "block_count": layers,
        "context_length": 1048576,
        "embedding_length": HIDDEN,
        "feed_forward_length": [EXPERT_WIDTH if kind == "E" else 0 for kind in PATTERN[:layers]],
        "attention.head_count": HEADS,
        "attention.head_count_kv": [KV_HEADS if kind == "*" else 0 for kind in PATTERN[:layers]],
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "ssm.conv_kernel": 4,
        "ssm.state_size": STATE,
        "ssm.group_count": GROUPS,
        "ssm.inner_size": INNER,
        "ssm.time_step_rank": MAMBA_HEADS,
        "expert_count": experts,
        "expert_used_count": 6,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "expert_shared_feed_forward_length": 2 * EXPERT_WIDTH,
        "expert_shared_count": 1,
        "expert_weights_norm": True,
        "expert_weights_scale": 2.5,
    }


def layer_tensors(kind: str, experts: int) -> list[Tensor]:
    channels = INNER + 2 * GROUPS * STATE
    mixers = {
        "M": [
            matrix("ssm_in", (HIDDEN, INNER + channels + MAMBA_HEADS)),
            matrix("ssm_conv1d", (4, channels), quantised=False),
            Tensor("ssm_conv1d.bias", (channels,), 0.0, 0.02),
            Tensor("ssm_dt.bias", (MAMBA_HEADS,), -2.0, 1.0),
            Tensor("ssm_a", (1, MAMBA_HEADS), -0.5, 0.1),
            Tensor("ssm_d", (1, MAMBA_HEADS), 1.0, 0.1),
            Tensor("ssm_norm.weight", (INNER // GROUPS, GROUPS), 1.0, 0.1),
            matrix("ssm_out", (INNER, HIDDEN), gain=0.5),
        ],
        "E": [
            *sigmoid_router(HIDDEN, experts),
            *feed_forward(HIDDEN, EXPERT_WIDTH, "_exps", experts)[1:],
            *feed_forward(HIDDEN, 2 * EXPERT_WIDTH, "_shexp")[1:],
        ],
        "*": [
            matrix("attn_q", (HIDDEN, HEADS * HEAD)),
            matrix("attn_k", (HIDDEN, KV_HEADS * HEAD)),
            matrix("attn_v", (HIDDEN, KV_HEADS * HEAD)),
            matrix("attn_output", (HEADS * HEAD, HIDDEN)),
        ],
    }
    return [norm("attn_norm", HIDDEN), *mixers[kind]]


def tensors(layers: int, experts: int, vocab: int) -> list[Tensor]:
    return decoder(HIDDEN, vocab, [layer_tensors(PATTERN[index], experts) for index in range(layers)])


FAMILY = Family(
    "Nemotron 3 Nano", "nemotron_h_moe", range(10, 53), 128, 131072, {"q4_k_m": plain.stock_type}, keys, tensors
)
