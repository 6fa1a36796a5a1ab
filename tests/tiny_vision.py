"""Tiny random models that see, with Transformers' own processors, which together are the oracle of their replies."""

import base64
import copy
import io
import json
import re
import shutil
from unittest import mock

import numpy as np
import published
import torch
import transformers
from PIL import Image, ImageFilter
from safetensors.torch import load_file, save_file
from tiny_configs import COMMON, FAMILIES, QWEN3
from tiny_models import adjust_gemma4, randomise
from transformers.models.gemma4_unified import modeling_gemma4_unified as unified

TEMPLATE = (
    "{% for m in messages %}OPEN{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}{% endif %}CLOSE\n"
    "{% endfor %}{% if add_generation_prompt %}OPENassistant\n{% endif %}"
)
# As in the real towers, a head is not a power of two, and the feed-forward width is not a multiple of 32.
VIT = {"hidden_size": 96, "intermediate_size": 112, "num_attention_heads": 4, "num_hidden_layers": 2}
QWEN_TOKENS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
GEMMA4_TOKENS = {
    "image_token": "<|image|>",
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "audio_token": "<|audio|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
}


def picture(width, height, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return Image.fromarray(noise).filter(ImageFilter.GaussianBlur(0.6))


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def encoded(image):
    return base64.b64encode(image if isinstance(image, bytes) else file_of(image)).decode()


def image_part(image):
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + encoded(image)}}


def chat_messages(*parts):
    """One user message of texts and pictures, for Chat Completions."""
    content = [{"type": "text", "text": part} if isinstance(part, str) else image_part(part) for part in parts]
    return [{"role": "user", "content": content}]


def text_settings(family, tokenizer, **more):
    sizes = {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    return copy.deepcopy(COMMON | FAMILIES[family][1] | sizes | more)


def template(opening, closing, image):
    return TEMPLATE.replace("OPEN", opening).replace("CLOSE", closing).replace("IMAGE", image)


def save_with_tower(text_config, tokenizer, folder):
    """A Qwen3.5 of that text model's shape, whose tower takes patches of the real size."""
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_heads": 1, "depth": 1, "num_position_embeddings": 36}
    config = transformers.Qwen3_5Config(
        text_config=text_config.to_dict(),
        vision_config=tower | {"out_hidden_size": text_config.hidden_size},
        tie_word_embeddings=text_config.tie_word_embeddings,
    )
    module = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    randomise(module)
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    size = {"shortest_edge": 1 << 12, "longest_edge": 1 << 24}
    transformers.Qwen2VLImageProcessor(patch_size=16, size=size).save_pretrained(folder)
    return folder


def qwen(kind, family, folder, deepstack=(), **more):
    tokenizer = published.byte_level_tokenizer("qwen35" if "5" in kind else "qwen2", published.CHATML)
    tokenizer.add_tokens(QWEN_TOKENS, special_tokens=True)
    start, end, image, video = tokenizer.convert_tokens_to_ids(QWEN_TOKENS)
    tower = {"hidden_size": 96, "intermediate_size": 112, "num_heads": 4, "depth": 3, "num_position_embeddings": 36}
    tower |= {"patch_size": 4, "out_hidden_size": COMMON["hidden_size"], "deepstack_visual_indexes": list(deepstack)}
    text = text_settings(family, tokenizer, **more)
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=text,
        vision_config=tower,
        vision_start_token_id=start,
        vision_end_token_id=end,
        image_token_id=image,
        video_token_id=video,
        tie_word_embeddings=text.get("tie_word_embeddings", False),
    )
    # A GGUF does not record these, so they are the real models'.
    size = {"shortest_edge": 1 << 16, "longest_edge": 1 << 24} if folder.name == "real-sizes" else None
    images = transformers.Qwen2VLImageProcessor(
        patch_size=4,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
        size=size or {"shortest_edge": 256, "longest_edge": 9216},
    )
    own = template("<|im_start|>", "<|im_end|>", "<|vision_start|><|image_pad|><|vision_end|>")
    return config, transformers.Qwen3VLProcessor(images, tokenizer, transformers.Qwen3VLVideoProcessor(), own)


def qwen3_vl(kind, family, folder):
    rope = QWEN3["rope_parameters"] | {"mrope_section": [12, 10, 10], "mrope_interleaved": True}
    return qwen(kind, family, folder, [0, 2], rope_parameters=rope, num_hidden_layers=3)


def gemma3(kind, family, folder):
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
    tokenizer = published.gemma3_tokenizer(folder, ["<start_of_turn>", "<end_of_turn>", *marks.values()])
    text = text_settings(family, tokenizer, rms_norm_eps=1e-6, max_position_embeddings=131072)
    tokenizer._set_model_specific_special_tokens(marks | {"image_token": "<image_soft_token>"})
    tokenizer.add_tokens(["<image_soft_token>"], special_tokens=True)  # which, as in the real one, has no embedding
    config = transformers.Gemma3Config(
        text_config=text,
        vision_config=VIT | {"image_size": 108, "patch_size": 6, "vision_use_head": False},
        mm_tokens_per_image=81,  # more than a page of the KV cache, and than the window
        image_token_index=tokenizer.convert_tokens_to_ids("<image_soft_token>"),
    )
    images = transformers.Gemma3ImageProcessor(size={"height": 108, "width": 108}, image_seq_length=81)
    own = "{{ bos_token }}" + template("<start_of_turn>", "<end_of_turn>", "<start_of_image>")
    return config, transformers.Gemma3Processor(images, tokenizer, own, image_seq_length=81)


def gemma4(kind, family, folder):
    tokenizer = published.gemma4_tokenizer(["<|turn>", "<turn|>", *GEMMA4_TOKENS.values(), "<|video|>"])
    tokenizer._set_model_specific_special_tokens(GEMMA4_TOKENS)
    small, no_layers = family == "gemma4e", kind == "gemma4_unified"
    more = {"vocab_size_per_layer_input": len(tokenizer)} if small else {"use_bidirectional_attention": "vision"}
    tower = VIT | {"head_dim": 24, "num_key_value_heads": 4, "position_embedding_size": 1024}
    tower |= {"use_clipped_linears": small, "standardize": not small}
    if no_layers:
        tower = {"mm_embed_dim": 96, "output_proj_dims": 96, "mm_posemb_size": 300}
    config = transformers.AutoConfig.for_model(
        kind,
        text_config=text_settings(family, tokenizer, **more),
        vision_config=tower | {"patch_size": 4},
        audio_config={"audio_embed_dim": 32} if no_layers else None,  # which llama.cpp's converter insists on
        image_token_id=tokenizer.convert_tokens_to_ids("<|image|>"),
    )
    name = "Gemma4Unified" if no_layers else "Gemma4"
    images = getattr(transformers, name + "ImageProcessor")(
        patch_size=4, max_soft_tokens=280 if "real" in folder.name else 70
    )
    processor = getattr(transformers, name + "Processor")(
        feature_extractor=getattr(transformers, name + "AudioFeatureExtractor")(),
        image_processor=images,
        tokenizer=tokenizer,
        video_processor=getattr(transformers, name + "VideoProcessor")(),
        chat_template="{{ bos_token }}" + template("<|turn>", "<turn|>", "<|image|>"),
    )
    return config, processor


SEEING = {
    "qwen35": (qwen, "qwen3_5", "qwen35"),
    "qwen35moe": (qwen, "qwen3_5_moe", "qwen35moe"),
    "qwen3vl": (qwen3_vl, "qwen3_vl", "qwen3"),
    "qwen3vlmoe": (qwen3_vl, "qwen3_vl_moe", "qwen3moe"),
    "gemma3": (gemma3, "gemma3", "gemma3"),
    "gemma4": (gemma4, "gemma4", "gemma4"),
    "gemma4e": (gemma4, "gemma4", "gemma4e"),
    "gemma4unified": (gemma4, "gemma4_unified", "gemma4unified"),
}


class Oracle:
    def __init__(self, module, processor):
        self.module, self.processor = module.eval(), processor

    @torch.no_grad()
    def reply(self, parts, tokens):
        """The prompt's length, the greedy reply's tokens, and the log-probabilities that gave each."""
        content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image", "image": p} for p in parts]
        inputs = self.processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        # The unified Gemma's forward pass lets an image's tokens see ahead in every layer. That is against its own
        # documentation, its function for that mask, and llama.cpp.
        with mock.patch.object(unified, "create_masks_for_generate", unified.create_masks_for_vision_model):
            result = self.module.generate(**inputs, max_new_tokens=tokens, **options)
        length = inputs["input_ids"].shape[1]
        return length, result.sequences[0, length:].tolist(), torch.cat(result.logits).log_softmax(-1).numpy()


class TinyVision(Oracle):
    """Its weights are all bfloat16 numbers. In a folder named real-sizes, it sizes images as the real model does."""

    def __init__(self, name, folder):
        torch.set_num_threads(1)
        describe, kind, family = SEEING[name]
        folder.mkdir(parents=True)
        config, processor = describe(kind, family, folder)
        super().__init__(transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.float32), processor)
        self.folder = folder
        self.vary_weights(kind)
        self.module.generation_config.eos_token_id = None
        self.module.save_pretrained(folder)
        processor.save_pretrained(folder)
        processor.image_processor.save_pretrained(folder)
        settings = folder / "tokenizer_config.json"
        added = processor.tokenizer.added_tokens_decoder.items()
        listed = {token: {"content": each.content, "special": each.special} for token, each in added}
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"added_tokens_decoder": listed}))

    def as_published(self, folder):
        """With the older configuration and names that Ollama's converter expects."""
        shutil.copytree(self.folder, folder)
        config = json.loads((folder / "config.json").read_text())
        text = config["text_config"] = published.older_config(config["text_config"]) | {"mtp_num_hidden_layers": 0}
        if config["model_type"] == "gemma3":
            config |= {key: text[key] for key in ["num_attention_heads", "num_key_value_heads"]}
        (folder / "config.json").write_text(json.dumps(config))
        save_file({name: t.bfloat16() for name, t in self.published_tensors().items()}, folder / "model.safetensors")
        return folder

    def with_published_tensors(self, folder):
        shutil.copytree(self.folder, folder)
        save_file(self.published_tensors(), folder / "model.safetensors")
        return folder

    def published_tensors(self):
        """Transformers now saves these two families in another way than their makers did."""
        tensors = load_file(self.folder / "model.safetensors")
        if self.module.config.model_type == "gemma3":
            return {re.sub(r"^vision_tower\.", "vision_tower.vision_model.", name): t for name, t in tensors.items()}
        if self.module.config.model_type == "qwen3_vl_moe":
            experts = {n: t.transpose(1, 2).contiguous() for n, t in self.module.state_dict().items() if "experts" in n}
            return {name: t for name, t in tensors.items() if "experts" not in name} | experts
        return tensors

    @torch.no_grad()
    def vary_weights(self, kind):
        randomise(self.module)
        if kind.startswith("gemma4"):
            adjust_gemma4(self.module)
        for name, weight in self.module.state_dict().items():
            if "patch_embed" in name and weight.ndim > 3:
                weight.normal_(0, weight[0].numel() ** -0.5 * 4)
            elif "pos" in name and weight.ndim > 1:
                weight.normal_(0, 0.5)
            elif name.endswith(("put_min", "put_max")):
                weight.uniform_(1, 2).mul_(-1 if name.endswith("min") else 1)
            elif name.endswith(("std_bias", "std_scale")):
                weight.normal_(1, 0.3)
            weight.copy_(weight.bfloat16())
