"""Tiny random models of each family, made by Transformers, which is then the oracle of their logits."""

import copy
import functools
import json
import re

import tiny_mxfp4
import tokenizers
import torch
import transformers
from tiny_configs import COMMON, CONVERTED, FAMILIES
from tiny_gguf import convert, write_gguf

MERGES = [("t", "h"), ("th", "e"), ("i", "n"), ("e", "r")]
PLAIN_TOKENS = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()) + [a + b for a, b in MERGES]
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GGUF_TOKENIZER = {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.tokens": PLAIN_TOKENS + CONTROL_TOKENS,
    "tokenizer.ggml.token_type": [1] * len(PLAIN_TOKENS) + [3] * len(CONTROL_TOKENS),
    "tokenizer.ggml.merges": [" ".join(merge) for merge in MERGES],
    "tokenizer.ggml.bos_token_id": COMMON["bos_token_id"],
    "tokenizer.ggml.eos_token_id": COMMON["eos_token_id"],
    "tokenizer.ggml.add_bos_token": False,
    "tokenizer.chat_template": TEMPLATE,
}


def make_tokenizer():
    core = tokenizers.Tokenizer(tokenizers.models.BPE({token: i for i, token in enumerate(PLAIN_TOKENS)}, MERGES))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(CONTROL_TOKENS)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|im_end|>", chat_template=TEMPLATE)


@torch.no_grad()
def randomise(model):
    """Transformers starts with unit norms, zero biases and faint matrices, under which most mistakes vanish."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            weight.uniform_(-5, 0)  # from heads that remember hundreds of tokens to those that remember one
        elif weight.ndim == 1:
            weight.add_(0.3 * torch.randn_like(weight))
        else:
            weight.normal_(0, weight.shape[-1] ** -0.5)
    for name, buffer in model.named_buffers():
        if name.endswith(("e_score_correction_bias", "expert_bias")):
            buffer.normal_(0, 0.2)


@torch.no_grad()
def adjust_gemma4(model):
    for name, weight in model.state_dict().items():
        if name.endswith("layer_scalar"):
            weight.uniform_(0.5, 0.9)
        elif name.endswith("k_norm.weight"):
            weight.mul_(len(weight) ** -0.5)  # its attention does not scale the scores
        elif name.endswith("router.scale"):
            weight.mul_(len(weight) ** 0.5)  # which the router divides by


@torch.no_grad()
def adjust_gpt_oss(model):
    for layer in model.model.layers:
        experts = layer.mlp.experts
        layer.self_attn.sinks.uniform_(1, 5)  # enough to compete with a window of keys
        experts.gate_up_proj.normal_(0, 3.5 * experts.hidden_size**-0.5)  # one sum in twenty is beyond 7, the clamp
        experts.gate_up_proj_bias.normal_(0, 1)
        experts.down_proj.normal_(0, 0.1 * experts.intermediate_size**-0.5)
        experts.down_proj_bias.normal_(0, 0.3)


def make_module(config):
    if config.model_type != "muse_glimmer_text":
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    whole = transformers.AutoConfig.for_model(
        "muse_glimmer", text_config=config.to_dict(), vision_config=tower, out_hidden_size=128, projector_hidden_size=32
    )
    return transformers.AutoModelForImageTextToText.from_config(whole, dtype=torch.float32)


OLDER_ROPE = ["deepseek_v3", "glm4_moe", "glm4_moe_lite", "granite", "lfm2", "mistral", "mixtral", "phi3", "smollm3"]


def use_published_names(path):
    """The kinds of layers and RoPE's settings, as the hub's files name them. Converters misread the newer names."""
    config = json.loads(path.read_text())
    older = {"qwen_sparse_attention": "full_attention"}
    if config["model_type"] == "granitemoehybrid":
        older = {"linear_attention": "mamba", "full_attention": "attention"}
    if config.get("layer_types"):
        config["layer_types"] = [older.get(kind, kind) for kind in config["layer_types"]]
    if config["model_type"] == "nemotron_h":
        letters = {"linear_attention": "M", "full_attention": "*", "mlp": "-", "moe": "E"}
        pattern = "".join(letters[kind] for kind in config.pop("layers_block_type"))
        config |= {"hybrid_override_pattern": pattern, "num_hidden_layers": len(pattern)}
        config["time_step_limit"] = [0.0, float("inf")]
        config = {key: value for key, value in config.items() if "E" in pattern or not re.search("expert|moe", key)}
    if config["model_type"] in OLDER_ROPE:
        rope = config.pop("rope_parameters")
        config |= {key: rope.pop(key) for key in ["rope_theta", "partial_rotary_factor"] if key in rope}
        config["rope_scaling"] = rope | {"type": rope["rope_type"]} if len(rope) > 1 else None
    path.write_text(json.dumps(config))


class TinyModel:
    def __init__(self, family, overrides, directory):
        torch.set_num_threads(1)
        model_type, settings = (FAMILIES | CONVERTED)[family]
        config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(COMMON | settings | overrides))
        self.family, self.directory = family, directory
        self.module = make_module(config).eval()
        randomise(self.module)
        if adjust := {"gemma4": adjust_gemma4, "gpt": adjust_gpt_oss}.get(model_type.split("_")[0]):
            adjust(self.module)
        self.mxfp4 = family.endswith("-mxfp4")
        if self.mxfp4:
            tiny_mxfp4.round_experts(self.module)

    @functools.cached_property
    def folder(self):
        self.module.save_pretrained(self.directory / self.family)
        make_tokenizer().save_pretrained(self.directory / self.family)
        use_published_names(self.directory / self.family / "config.json")
        if self.mxfp4:
            tiny_mxfp4.pack_folder(self.directory / self.family)
        return self.directory / self.family

    @functools.cached_property
    def gguf(self):
        return write_gguf(self.directory / f"{self.family}.gguf", self.family, *self.gguf_contents())

    def gguf_contents(self):
        """Fresh dictionaries of keys and of tensors, for a test to edit and pass to write_gguf."""
        keys, tensors = convert(self.family, self.module)
        return keys | GGUF_TOKENIZER, tiny_mxfp4.pack_gguf(tensors) if self.mxfp4 else tensors

    @torch.no_grad()
    def logits(self, tokens):
        return self.module(torch.tensor([tokens]), use_cache=False).logits[0].numpy()
