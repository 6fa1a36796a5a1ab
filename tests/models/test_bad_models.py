"""A model that Hone cannot compute rightly gets one line that names the file and the cause."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from tiny_gguf import write_gguf


@pytest.fixture
def refusal(build):
    def run(path):
        command = [build / "bin/hone_logits", path, "reference", "1", "1"]
        done = subprocess.run(command, input="1", capture_output=True, check=False, text=True)
        assert done.returncode == 1, done.stderr
        (line,) = done.stderr.splitlines()
        assert str(path) in line
        return line

    return run


def edited(dictionary, changes):
    return {name: value for name, value in (dictionary | changes).items() if value is not None}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"block_count": None}, "block_count is missing"),
        ({"block_count": 0}, "block_count is 0"),
        ({"block_count": 2**32 - 1}, "block_count is 4294967295"),
        ({"block_count": 5}, "blk.4.attn_norm.weight is missing"),
        ({"block_count": "four"}, 'block_count is "four"'),
        ({"nextn_predict_layers": 4}, "nextn_predict_layers is 4"),
        ({"embedding_length": 128}, "token_embd.weight has the shape [263, 192]"),
        ({"attention.head_count": 0}, "attention.head_count is 0"),
        ({"attention.head_count": [0, 0]}, "attention.head_count"),
        ({"attention.head_count_kv": 1024, "attention.key_length": 1024}, "has the shape"),
        ({"attention.layer_norm_rms_epsilon": float("nan")}, "layer_norm_rms_epsilon is"),
        ({"attention.sliding_window": 128}, "sliding-window attention"),
        ({"attention.recurrent_layers": [True]}, "an entry for each layer"),
        ({"full_attention_interval": 0}, "full_attention_interval is 0"),
        ({"full_attention_interval": 2}, "blk.1.attn_qkv.weight has the shape"),
        ({"rope.dimension_count": 15}, "whole pairs"),
        ({"rope.dimension_count": 128}, "whole pairs"),
        ({"rope.freq_base": -1.0}, "rope.freq_base is -1"),
        ({"rope.scaling.type": "dynamic"}, "RoPE scaling"),
        ({"expert_used_count": 13}, "experts used is 13"),
        ({"ssm.conv_kernel": 3}, "ssm_conv1d.weight has the shape"),
        ({"ssm.group_count": 0}, "ssm.group_count is 0"),
        ({"/prism.hadamard.version": 1}, "that transform"),
        ({"/someone.weight_rotation.seed": 7}, 'the key "someone.weight_rotation.seed"'),
        ({"residual_scale": 0.5}, 'the key "qwen35moe.residual_scale"'),
        ({"expert_gating_func": 2}, 'the key "qwen35moe.expert_gating_func"'),
        ({"attention.rope_pattern": [True, True, True, False]}, 'the key "qwen35moe.attention.rope_pattern"'),
        ({"attention.novelty\n": True}, r'the key "qwen35moe.attention.novelty\n"'),
        ({"attention.causal": False}, "attention to later tokens"),
        ({"hidden_activation": "relu2"}, "that activation"),
    ],
)
def test_gguf_keys(tiny_model, refusal, tmp_path, changes, cause):
    keys, tensors = tiny_model("qwen35moe").gguf_contents()
    assert cause in refusal(write_gguf(tmp_path / "m.gguf", "qwen35moe", edited(keys, changes), tensors))


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("blk.2.ffn_up_exps.weight", None, "blk.2.ffn_up_exps.weight is missing"),
        ("blk.3.attn_k.weight", np.ones((192, 128), np.float32), "[192, 128], where the hyper-parameters call for"),
        ("token_embd.weight", np.ones(192, np.float32), "not that of a matrix"),
        ("output.weight", np.ones((200, 192), np.float32), "output.weight has the shape"),
        ("output_norm.weight", np.full(192, np.nan, np.float32), "NaN"),
        ("blk.0.ssm_a", np.ones(6, np.float32), "cannot be above 0, is 1"),
        ("blk.3.attn_sinks\n.weight", np.ones(6, np.float32), r'what the tensor "blk.3.attn_sinks\n.weight" is for'),
    ],
)
def test_gguf_tensors(tiny_model, refusal, tmp_path, name, tensor, cause):
    keys, tensors = tiny_model("qwen35moe").gguf_contents()
    assert cause in refusal(write_gguf(tmp_path / "m.gguf", "qwen35moe", keys, edited(tensors, {name: tensor})))


def test_unknown_family(tiny_model, refusal, tmp_path):
    line = refusal(write_gguf(tmp_path / "m.gguf", "mamba", *tiny_model("llama").gguf_contents()))
    assert '"mamba"' in line and "qwen35moe" in line


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": None}, "model_type"),
        ({"model_type": "gpt2\x1b[2J"}, r'"gpt2\x1b[2J"'),
        ({"hidden_size": 1e30}, "hidden_size is 1e+30"),
        ({"num_attention_heads": 6.5}, "num_attention_heads is 6.5"),
        ({"num_hidden_layers": -1}, "num_hidden_layers is -1"),
        ({"hidden_act": "gelu"}, "that activation"),
        ({"tie_word_embeddings": False}, "lm_head.weight is missing"),
        ({"use_sliding_window": True, "sliding_window": 64}, "sliding-window attention"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, 'rope_type is "dynamic"'),
        ({"rope_scaling": {"rope_type": "yarn"}}, "factor is missing"),
        ({"rope_scaling": "yarn"}, "not an object"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 5.0}}}, "RoPE settings by layer"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised"),
        ({"use_bidirectional_attention": "all"}, "attention to later tokens"),
    ],
)
def test_config(tiny_model, refusal, tmp_path, changes, cause):
    folder = shutil.copytree(tiny_model("qwen2").folder, tmp_path / "m")
    config = folder / "config.json"
    config.write_text(json.dumps(edited(json.loads(config.read_text()), changes)))
    assert cause in refusal(folder)


def test_folder_of_rotated_weights(tiny_model, refusal, tmp_path):
    folder = shutil.copytree(tiny_model("qwen2").folder, tmp_path / "m")
    (folder / "hadamard_packing.json").write_text("{}")
    assert "its weights are rotated" in refusal(folder)
