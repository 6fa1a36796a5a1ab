"""One model of each family whose layers are all alike: attention, then a dense or routed feed-forward."""

from typing import NamedTuple

from gguf import GGMLQuantizationType as Type

from shapes import Family, Keys, Tensor, decoder, feed_forward, is_raised, matrix, norm


class Shape(NamedTuple):
    hidden: int
    feed_forward: int  # of one expert, if there are experts
    heads: int
    kv_heads: int
    head: int = 128
    biases: bool = False
    head_norms: bool = False
    window: int = 0  # Gemma 3's; it also norms each sublayer's output

    def keys(self, layers: int, experts: int) -> Keys:
        routing = {"expert_count": experts, "expert_used_count": 8, "expert_feed_forward_length": self.feed_forward}
        return {
            "block_count": layers,
            "context_length": 131072,
            "embedding_length": self.hidden,
            "feed_forward_length": self.feed_forward,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head,
            "attention.value_length": self.head,
            "attention.layer_norm_rms_epsilon": 1e-6,
            "rope.freq_base": 1e6,
            **({"attention.sliding_window": self.window} if self.window else {}),
            **(routing if experts else {}),
        }

    def layer_tensors(self, experts: int) -> list[Tensor]:
        widths = {"q": self.heads * self.head, "k": self.kv_heads * self.head, "v": self.kv_heads * self.head}
        return [
            norm("attn_norm", self.hidden),
            *(matrix(f"attn_{part}", (self.hidden, width)) for part, width in widths.items()),
            *(Tensor(f"attn_{part}.bias", (width,), 0.0, 0.02) for part, width in widths.items() if self.biases),
            *(norm(f"attn_{part}_norm", self.head) for part in "qk" if self.head_norms),
            matrix("attn_output", (widths["q"], self.hidden)),
            norm("ffn_norm", self.hidden),
            *([matrix("ffn_gate_inp", (self.hidden, experts), quantised=False)] if experts else []),
            *feed_forward(self.hidden, self.feed_forward, "_exps" if experts else "", experts),
            *(norm(f"post_{part}_norm", self.hidden) for part in ("attention", "ffw") if self.window),
        ]

    def tensors(self, layers: int, experts: int, vocab: int) -> list[Tensor]:
        return decoder(self.hidden, vocab, [self.layer_tensors(experts) for _ in range(layers)])


def stock_type(role: str, layer: int, layers: int) -> Type:
    raised = role.startswith(("attn_v", "ffn_down")) and is_raised(layer, layers)
    return Type.Q6_K if raised or role == "output" else Type.Q4_K


def family(title: str, architecture: str, shape: Shape, layers: range, vocabulary: int, experts: int = 0) -> Family:
    return Family(title, architecture, layers, experts, vocabulary, {"q4_k_m": stock_type}, shape.keys, shape.tensors)


FAMILIES = [
    family(
        "Gemma 3 12B", "gemma3", Shape(3840, 15360, 16, 8, 256, head_norms=True, window=1024), range(6, 49, 6), 262208
    ),
    family("Llama 3.1 8B", "llama", Shape(4096, 14336, 32, 8), range(8, 33), 128256),
    family("Qwen2.5-7B", "qwen2", Shape(3584, 18944, 28, 4, biases=True), range(7, 29), 152064),
    family("Qwen3-8B", "qwen3", Shape(4096, 12288, 32, 8, head_norms=True), range(6, 37), 151936),
    family("Qwen3-30B-A3B", "qwen3moe", Shape(2048, 768, 32, 4, head_norms=True), range(8, 49), 151936, experts=128),
]
