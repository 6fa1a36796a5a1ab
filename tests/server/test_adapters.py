"""LoRA adapters, against PEFT."""

import copy
import json
import shutil

import numpy as np
import pytest
from harness import counts
from ollama_store import create

TOKENS = [*range(5, 205, 3)]


def make_adapter(model, folder, seed=0, **options):
    """Saves one, and returns the best log-probabilities that PEFT gives after TOKENS."""
    import peft
    import torch

    torch.manual_seed(seed)
    config = peft.LoraConfig(
        **{"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "init_lora_weights": False} | options
    )
    adapted = peft.get_peft_model(copy.deepcopy(model.module), config).eval()
    adapted.save_pretrained(folder, save_embedding_layers=False)
    with torch.no_grad():
        return adapted(torch.tensor([TOKENS])).logits[0, -1].log_softmax(-1).topk(5).values.numpy()


def complete(server, tokens=TOKENS):
    reply = server.http.post(
        "/v1/completions", json={"prompt": tokens, "max_tokens": 1, "logprobs": 5, "ignore_eos": True}
    ).json()
    assert "error" not in reply, reply
    return reply


def error_of(server, expected):
    """Tokens that are not whole characters have the same text, so some of the five may be missing."""
    best = list(complete(server)["choices"][0]["logprobs"]["top_logprobs"][0].values())
    assert len(best) > 1
    return np.abs(np.subtract.outer(best, expected)).min(1).max()


def assert_matches(server, expected):
    assert error_of(server, expected) < 1e-4


ATTENTION = {"target_modules": ["q_proj", "k_proj", "v_proj", "o_proj"]}
CASES = {
    "llama": {
        "target_modules": ["q_proj", "k_proj", "down_proj", "gate_proj"],
        "use_rslora": True,
        "alpha_pattern": {"k_proj": 3},
        "rank_pattern": {"down_proj": 9},
    },
    "qwen35": {},
    "gemma3": {},
    "qwen3moe": ATTENTION,
}


@pytest.mark.parametrize("family", CASES)
def test_peft_folders(family, tiny_model, serve_model, tmp_path):
    model = tiny_model(family)
    expected = make_adapter(model, tmp_path / "my tûne", **CASES[family])
    with serve_model(model.folder, "--kv", "f32") as server:
        assert error_of(server, expected) > 1e-2
    for base in [model.folder, model.gguf]:
        with serve_model(base, "--lora", tmp_path / "my tûne", "--kv", "f32") as server:
            assert_matches(server, expected)


@pytest.mark.full
@pytest.mark.parametrize("family", ["llama", "qwen35", "gemma3"])
def test_llama_cpps_files(family, tiny_model, convert_adapter, serve_model, tmp_path):
    model = tiny_model(family)
    # Its converter cannot reorder the columns of the one matrix that is left out.
    expected = make_adapter(model, tmp_path / "peft", exclude_modules=["out_proj"] if family == "qwen35" else None)
    config = json.loads((model.folder / "config.json").read_text()) | {"mtp_num_hidden_layers": 1}  # which it expects
    (tmp_path / "config.json").write_text(json.dumps(config))
    adapter = convert_adapter(tmp_path / "peft", tmp_path, tmp_path / "adapter.gguf")
    for base in [model.folder, model.gguf]:
        with serve_model(base, "--lora", adapter, "--kv", "f32") as server:
            assert_matches(server, expected)
    with serve_model(
        create(tmp_path / "store", "tuned", model.gguf, adapter=adapter.read_bytes()), "--kv", "f32"
    ) as server:
        assert_matches(server, expected)


@pytest.mark.full
@pytest.mark.parametrize("device", ["cuda", "vulkan"])
def test_on_a_gpu(device, tiny_model, serve_on, tmp_path):
    expected = make_adapter(tiny_model("qwen35"), tmp_path / "peft")
    with serve_on(device, tiny_model("qwen35").gguf, "--lora", tmp_path / "peft", "--kv", "f32") as server:
        assert_matches(server, expected)


def test_the_cache_never_mixes_adapters(tiny_model, serve_model, tmp_path):
    model = tiny_model("llama", max_position_embeddings=2048)
    for seed in (0, 1):
        make_adapter(model, tmp_path / str(seed), seed)

    def cached(*options):
        with serve_model(model.gguf, *options) as server:
            return counts(complete(server, TOKENS * 20))[1] > 0

    assert [cached(), cached("--lora", tmp_path / "0"), cached("--lora", tmp_path / "0")] == [False, False, True]
    shutil.copy(tmp_path / "1/adapter_model.safetensors", tmp_path / "0")
    assert not cached("--lora", tmp_path / "0")
    config = tmp_path / "0/adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lora_alpha": 7}))
    assert not cached("--lora", tmp_path / "0")


@pytest.mark.parametrize(
    ("trained_on", "options", "cause"),
    [
        ({}, {"use_dora": True}, "use_dora"),
        ({}, {"target_modules": ["embed_tokens"]}, "cannot apply its tensor"),
        ({}, {"modules_to_save": ["norm"]}, "cannot apply its tensor"),
        ({"intermediate_size": 32}, {}, "for another model"),
    ],
)
def test_what_cannot_be_applied_is_refused(trained_on, options, cause, tiny_model, home, tmp_path):
    make_adapter(tiny_model("llama", **trained_on), tmp_path / "peft", **options)
    assert cause in home.run("run", tiny_model("llama").gguf, "-p", "Hi", "--lora", tmp_path / "peft").stderr


def test_a_scale_multiplies_an_adapters_effect(tiny_model, serve_model, tmp_path):
    model = tiny_model("llama")
    make_adapter(model, tmp_path / "weak", lora_alpha=6)
    expected = make_adapter(model, tmp_path / "strong", lora_alpha=15)
    with serve_model(model.folder, "--kv", "f32", "--lora-scaled", f"{tmp_path / 'weak'}:2.5") as server:
        assert_matches(server, expected)
        assert server.http.get("/lora-adapters").json()[0]["scale"] == 2.5
