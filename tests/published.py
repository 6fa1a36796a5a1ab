"""Tiny models laid out as their makers publish the real ones, which is what other people's converters expect."""

import io
import json
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers
from markers import MARKERS
from safetensors.torch import load_file, save_file
from tiny_configs import FAMILIES
from tiny_models import TinyModel
from tiny_predictor import TinyPredictor
from tiny_tokenizers import BYTES, CORPUS, published, train
from tokenizers import pre_tokenizers

TESTS = Path(__file__).parent
VOCABULARY = 1024
CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LLAMA3 = [f"<|{name}|>" for name in ["begin_of_text", "start_header_id", "end_header_id", "eom_id", "eot_id"]]

# By the beginning of a family's name: GGUF's name for its pre-tokenizer, its control tokens, and its template.
TEXT = {
    "llama": ("llama-bpe", LLAMA3, "meta-llama-Llama-3.1-8B-Instruct"),
    "qwen2": ("qwen2", CHATML, "Qwen-Qwen2.5-7B-Instruct"),
    "qwen35": ("qwen35", CHATML, "Qwen3.5-4B"),
    "qwen3": ("qwen2", CHATML, "Qwen-Qwen3-0.6B"),
    "gemma3": (None, MARKERS["gemma3"], None),
    "gemma4": (None, MARKERS["gemma4"], "google-gemma-4-31B-it"),
    "gpt-oss": ("gpt-4o", ["<|startoftext|>", *MARKERS["harmony"]], "openai-gpt-oss-120b"),
}
# The families that come with a vision tower: their model_type, their class, and the prefix of their text model.
WRAPPED = {
    "qwen3_5_text": ("qwen3_5", "Qwen3_5ForConditionalGeneration", "model.language_model."),
    "qwen3_5_moe_text": ("qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", "model.language_model."),
    "gemma3_text": ("gemma3", "Gemma3ForConditionalGeneration", "language_model.model."),
    "gemma4_text": ("gemma4", "Gemma4ForConditionalGeneration", "model.language_model."),
    "gemma4_unified_text": ("gemma4_unified", "Gemma4UnifiedForConditionalGeneration", "model.language_model."),
}


def byte_level_tokenizer(pre, control):
    whole_text = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    pieces = train(whole_text, vocab_size=VOCABULARY - 24, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    core = published(pre, *pieces, control)
    core.decoder = tokenizers.decoders.ByteLevel()
    if control == CHATML:
        core.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    first = {} if control == CHATML else {"bos_token": control[0]}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token=control[-1], **first)


def gemma3_tokenizer(folder, control):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=VOCABULARY,
        byte_fallback=True,
        add_dummy_prefix=False,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        user_defined_symbols=control,
        minloglevel=2,
        **{f"{name}_id": token for token, name in enumerate(["pad", "eos", "bos", "unk"])},
        **{f"{name}_piece": f"<{name}>" for name in ["pad", "eos", "bos", "unk"]},
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    tokenizer = transformers.GemmaTokenizer.from_pretrained(folder, add_bos_token=True)
    tokenizer.add_tokens([tokenizers.AddedToken(token, special=True) for token in control], special_tokens=True)
    return tokenizer


def gemma4_tokenizer(control):
    specials = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *control, *BYTES]
    spaces = pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
    pieces = train(spaces, vocab_size=VOCABULARY, special_tokens=specials, limit_alphabet=70)
    tokenizer = transformers.GemmaTokenizer(*pieces, add_bos_token=True)
    tokenizer.add_tokens([tokenizers.AddedToken(token, special=True) for token in control], special_tokens=True)
    return tokenizer


def older_config(config):
    """The hub's files were written before Transformers gathered the rotary settings, or had settings by layer."""
    kind, layers = config["model_type"], config.pop("per_layer_config", {})
    for layer in layers.values():
        config["global_head_dim"] = layer["head_dim"]
        config["num_global_key_value_heads"] = layer.get("num_key_value_heads")
    if kind == "gpt_oss":
        config |= {"experts_per_token": config["num_experts_per_tok"], "initial_context_length": 4096}
    if kind.startswith("qwen3_5"):
        return config | {"mtp_num_hidden_layers": 1, "full_attention_interval": 4}
    if kind.startswith("gemma4"):
        return {"moe_intermediate_size": None} | config
    rope = config.pop("rope_parameters")
    rope = rope.get("full_attention", rope)
    return config | {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope if len(rope) > 1 else None}


class PublishedModel:
    """Its weights are all bfloat16 numbers, so that a converter loses nothing by writing 16 bits."""

    def __init__(self, family, directory, templates):
        self.pre, control, template = next(text for name, text in TEXT.items() if family.startswith(name))
        settings = {"vocab_size": VOCABULARY, "bos_token_id": None, "eos_token_id": None}
        if family == "gemma3":
            settings |= {"max_position_embeddings": 131072, "rms_norm_eps": 1e-6}  # as Ollama assumes
        if "vocab_size_per_layer_input" in FAMILIES[family][1]:
            settings["vocab_size_per_layer_input"] = VOCABULARY
        self.model = TinyModel(family, settings, directory)
        self.predictor = TinyPredictor(self.model) if family.startswith("qwen35") else None
        for module in filter(None, [self.model.module, self.predictor]):
            for weight in module.state_dict().values():
                weight.copy_(weight.bfloat16())

        self.folder = directory / "published"
        self.folder.mkdir()
        self.write_weights(self.predictor.folder(directory) if self.predictor else self.model.folder)
        if self.pre:
            self.tokenizer = byte_level_tokenizer(self.pre, control)
        else:
            self.tokenizer = gemma3_tokenizer(self.folder, control) if family == "gemma3" else gemma4_tokenizer(control)
        own = templates / f"{template}.jinja" if template else TESTS / "templates/gemma3.jinja"
        self.tokenizer.chat_template = own.read_text()
        if family == "gemma4e":  # whose own template does not begin a reply with an empty thought
            self.tokenizer.chat_template = own.read_text().replace(r"<|channel>thought\n<channel|>", "")
        self.tokenizer.save_pretrained(self.folder)
        self.list_added_tokens()

    def write_weights(self, source):
        config = older_config(json.loads((source / "config.json").read_text()))
        tensors = load_file(source / "model.safetensors")
        if wrapped := WRAPPED.get(config["model_type"]):
            kind, name, prefix = wrapped
            heads = {key: config[key] for key in ["num_attention_heads", "num_key_value_heads"]}  # where Ollama looks
            del config["architectures"]
            config = {"model_type": kind, "architectures": [name], "text_config": config}
            config |= heads if kind == "gemma3" else {}
            if kind.startswith("qwen3_5"):  # whose experts are published in one tensor
                tensors = {n: t for n, t in tensors.items() if n.startswith("mtp.")} | self.model.module.state_dict()
                if config["text_config"]["tie_word_embeddings"]:
                    del tensors["lm_head.weight"]
            tensors = {n.replace("model.", prefix, 1) if n.startswith("model.") else n: t for n, t in tensors.items()}
        tensors = {n: t.bfloat16() if t.dtype == torch.float32 else t for n, t in tensors.items()}
        (self.folder / "config.json").write_text(json.dumps(config))
        save_file(tensors, self.folder / "model.safetensors", {"format": "pt"})

    def list_added_tokens(self):
        """As Transformers 4 did."""
        path = self.folder / "tokenizer_config.json"
        added = self.tokenizer.added_tokens_decoder.items()
        listed = {token: {"content": each.content, "special": each.special} for token, each in added}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"added_tokens_decoder": listed}))
