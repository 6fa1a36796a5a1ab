"""Every family, and every way to store one, gives Transformers' logits."""

import itertools
import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tiny_gguf import write_gguf

FAMILIES = ["llama", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"]
FAMILIES += ["gemma3", "gemma4", "gemma4moe", "gemma4e", "gpt-oss"]  # whose window is 50
RUNNERS = ["reference", "f32"]  # the real one is named by its cache type
TOKENS = np.random.default_rng(0).integers(263, size=140).tolist()  # into a third page
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 1024}


def assert_match(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-4 * np.ptp(expected)


def read_folder(folder):
    return json.loads((folder / "config.json").read_text()), load_file(folder / "model.safetensors")


def write_folder(folder, config, tensors):
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family(tiny_model, logits, family, form, runner):
    model = tiny_model(family)
    assert_match(logits(getattr(model, form), TOKENS, runner), model.logits(TOKENS))


def test_gemma4_unified(tiny_model, logits):
    model = tiny_model("gemma4unified")
    assert_match(logits(model.folder, TOKENS), model.logits(TOKENS))


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_mxfp4_experts(tiny_model, logits, form):
    model = tiny_model("gpt-oss-mxfp4")
    assert_match(logits(getattr(model, form), TOKENS, "reference"), model.logits(TOKENS))


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("family", ["llama", "qwen35moe", "gemma4e", "gpt-oss"])
def test_steps_and_outputs_change_no_bit(tiny_model, logits, family, runner):
    path = tiny_model(family).gguf
    one_by_one = logits(path, TOKENS, runner, step=1)
    assert np.array_equal(logits(path, TOKENS, runner, step=len(TOKENS), outputs=3), one_by_one[-3:])


@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0}}),
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("qwen2", {"rope_parameters": YARN}),
        ("qwen35", {"rope_parameters": YARN | {"partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]}}),
    ],
    ids=["linear", "biases", "yarn", "yarn on part of a head"],
)
def test_settings(tiny_model, logits, family, config, form):
    model = tiny_model(family, **config)
    assert_match(logits(getattr(model, form), TOKENS), model.logits(TOKENS))


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("qwen3moe", {"mlp_only_layers": [0]}),
        ("qwen3moe", {"norm_topk_prob": False}),
        ("qwen3", {"rope_parameters": YARN | {"attention_factor": 1.3, "beta_fast": 8.0, "truncate": False}}),
        ("qwen35", {"layer_types": ["full_attention", "linear_attention"] * 2, "linear_value_head_dim": 64}),
    ],
    ids=["a dense layer", "no renormalising", "yarn in detail", "other layers"],
)
def test_settings_of_transformers_alone(tiny_model, logits, family, config):
    model = tiny_model(family, **config)
    assert_match(logits(model.folder, TOKENS), model.logits(TOKENS))


def test_older_rotary_settings(tiny_model, logits, tmp_path):
    model = tiny_model("qwen2", rope_parameters=YARN | {"rope_theta": 300.0})
    config, tensors = read_folder(model.folder)
    scaling = config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"], scaling["type"] = scaling.pop("rope_theta"), scaling.pop("rope_type")
    config |= {"sliding_window": 16, "use_sliding_window": False}
    tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(16, np.float32)
    assert_match(logits(write_folder(tmp_path, config, tensors), TOKENS), model.logits(TOKENS))


def test_multimodal_checkpoint_with_fused_experts_and_a_draft_layer(tiny_model, logits, tmp_path):
    model = tiny_model("qwen35moe")
    config = {"model_type": "qwen3_5_moe", "text_config": read_folder(model.folder)[0], "vision_config": {"depth": 1}}
    tensors = {n.replace("model.", "model.language_model."): t.numpy() for n, t in model.module.state_dict().items()}
    assert "model.language_model.layers.0.mlp.experts.gate_up_proj" in tensors
    tensors |= {name: np.ones((8, 8), np.float32) for name in ("model.visual.pos_embed.weight", "mtp.fc.weight")}
    assert_match(logits(write_folder(tmp_path, config, tensors), TOKENS), model.logits(TOKENS))


def test_a_tensor_for_each_expert(tiny_model):
    assert "model.layers.0.mlp.experts.11.up_proj.weight" in read_folder(tiny_model("qwen3moe").folder)[1]


def fuse(tensors, layer, parts, whole, suffix, axis=0):
    pieces = [tensors.pop(f"blk.{layer}.{part}.{suffix}") for part in parts]
    tensors[f"blk.{layer}.{whole}.{suffix}"] = np.concatenate(pieces, axis)


def test_gguf_with_fused_tensors_and_a_draft_layer(tiny_model, logits, tmp_path):
    model = tiny_model("qwen35moe")
    keys, tensors = model.gguf_contents()
    tensors |= {name.replace("blk.3.", "blk.4."): tensor for name, tensor in tensors.items()}
    keys |= {"block_count": 5, "nextn_predict_layers": 1, "attention.recurrent_layers": [True] * 3 + [False] * 2}
    fuse(tensors, 3, ["attn_q", "attn_k", "attn_v"], "attn_qkv", "weight")
    fuse(tensors, 1, ["ffn_gate_exps", "ffn_up_exps"], "ffn_gate_up_exps", "weight", axis=1)
    assert_match(logits(write_gguf(tmp_path / "m.gguf", "qwen35moe", keys, tensors), TOKENS), model.logits(TOKENS))


@pytest.mark.parametrize(
    ("family", "form"), [*itertools.product(["qwen35", "qwen35moe"], ["folder", "gguf"]), ("qwen3next", "folder")]
)
def test_prediction_layer(tiny_model, logits, family, form, tmp_path):
    from tiny_predictor import TinyPredictor, torch

    model, tokens, step, guesses = tiny_model(family), TOKENS[:78], 11, 3
    predictor = TinyPredictor(model)
    expected = []
    with torch.no_grad():
        trunk = model.module.model(torch.tensor([tokens]), use_cache=False).last_hidden_state[0]
        for end in range(step, len(tokens), step):
            hidden, following = trunk[:end], tokens[1 : end + 1]
            for _ in range(guesses):
                row = predictor(hidden, following)[-1:]
                expected.append(model.module.lm_head(row)[0].numpy())
                hidden, following = torch.cat([hidden, row]), [*following, int(expected[-1].argmax())]
    actual = logits(getattr(predictor, form)(tmp_path), tokens, "predictor", step, guesses)
    assert_match(actual.reshape(len(expected), -1), np.array(expected))


def test_gguf_with_fused_biases(tiny_model, logits, tmp_path):
    model = tiny_model("qwen2")
    keys, tensors = model.gguf_contents()
    for suffix in ("weight", "bias"):
        fuse(tensors, 0, ["attn_q", "attn_k", "attn_v"], "attn_qkv", suffix)
    assert_match(logits(write_gguf(tmp_path / "m.gguf", "qwen2", keys, tensors), TOKENS), model.logits(TOKENS))


@pytest.mark.full
@pytest.mark.parametrize("runner", RUNNERS)
def test_real_model(real_model, logits, runner):
    import torch
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(real_model).encode(
        "The capital of France is Paris, and that of"
    )
    module = transformers.AutoModelForCausalLM.from_pretrained(real_model, dtype=torch.float32)
    assert_match(logits(real_model, tokens, runner), module(torch.tensor([tokens])).logits[0].detach().numpy())
