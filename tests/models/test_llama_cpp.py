"""The tiny GGUFs mean to llama.cpp what their sources mean to Transformers, so their conventions are not just ours."""

from pathlib import Path

import numpy as np
import pytest
from agreement import log_softmax, score_with_peer
from tiny_configs import GPT_OSS


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "config"),
    [
        *((family, {}) for family in ["llama", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"]),
        *((family, {}) for family in ["gemma3", "gemma4", "gemma4e"]),
        ("gemma4moe", {"top_k_experts": 12}),  # all, since llama.cpp's GELU is rough enough to flip a router's choice
        ("gpt-oss", {"rope_parameters": GPT_OSS["rope_parameters"] | {"truncate": True}}),  # llama.cpp always does
        ("qwen2", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}}),
    ],
)
def test_llama_cpp_reads_the_tiny_models_alike(llama_cpp, tiny_model, tmp_path, family, config):
    model = tiny_model(family, **config)
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "1"]
    scores = score_with_peer(llama_cpp, model.gguf, Path(__file__), 128, 1, exact, tmp_path)
    expected = model.logits(scores.tokens[0].tolist())[64:-1]
    actual = np.array(list(scores.rows()))
    tolerance = 1e-3 if family.startswith("gemma") else 1e-4  # its GELU is a table of halves
    assert np.abs(actual - [log_softmax(row) for row in expected]).max() <= tolerance * np.ptp(expected)
