"""gpt-oss-20b: every other layer attends within a window, and every matrix of a layer has a bias."""

from gguf import GGMLQuantizationType as Type

from shapes import Family, Keys, Tensor, decoder, matrix, norm

HIDDEN, EXPERT_WIDTH = 2880, 2880
HEADS, KV_HEADS, HEAD = 64, 8, 64


def published_type(role: str, layer: int, layers: int) -> Type:
    return Type.MXFP4 if role.endswith("_exps") else Type.Q8_0


def keys(layers: int, experts: int) -> Keys:
    return {
        "block_count": layers,
        "context_length": 131072,
        "embedding_length": HIDDEN,
        "feed_forward_length": EXPERT_WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.sliding_window": 128,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1.5e5,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 32.0,
        "rope.scaling.original_context_length": 4096,
        "expert_count": experts,
        "expert_used_count": 4,
        "expert_feed_forward_length": EXPERT_WIDTH,
    }


def biased(name: str, shape: tuple[int, ...], gain: float = 1.0, quantised: bool = True) -> list[Tensor]:
    return [matrix(name, shape, gain, quantised), Tensor(f"{name}.bias", shape[1:], 0.0, 0.02)]


def layer_tensors(experts: int) -> list[Tensor]:
    return [
        norm("attn_norm", HIDDEN),
        *biased("attn_q", (HIDDEN, HEADS * HEAD)),
        *biased("attn_k", (HIDDEN, KV_HEADS * HEAD)),
        *biased("attn_v", (HIDDEN, KV_HEADS * HEAD)),
        *biased("attn_output", (HEADS * HEAD, HIDDEN)),
        Tensor("attn_sinks.weight", (HEADS,), 2.0, 1.0),
        norm("post_attention_norm", HIDDEN),
        *biased("ffn_gate_inp", (HIDDEN, experts), quantised=False),
        *biased("ffn_gate_exps", (HIDDEN, EXPERT_WIDTH, experts)),
        *biased("ffn_up_exps", (HIDDEN, EXPERT_WIDTH, experts)),
        *biased("ffn_down_exps", (EXPERT_WIDTH, HIDDEN, experts)),
    ]


def tensors(layers: int, experts: int, vocab: int) -> list[Tensor]:
    return decoder(HIDDEN, vocab, [layer_tensors(experts) for _ in range(layers)])


FAMILY = Family(
    title="gpt-oss-20b",
    architecture="gpt-oss",
    layers=range(4, 25, 2),  # two would have fewer tokens than race.py's prompts use
    experts=32,
    vocabulary=201088,
    mixes={"mxfp4_moe": published_type},
    keys=keys,
    tensors=tensors,
)
