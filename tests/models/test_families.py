"""The families whose GGUFs the tests take from other people's converters alone."""

import functools
import json
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from agreement import score_with_peer
from converters import PLAIN, convert_with_ollama
from test_logits import TOKENS, assert_match, read_folder, write_folder
from test_quantised import divergence
from tiny_configs import CONVERTED

# Between them, every operator that the other families lack.
QUICK = ["qwen4exp", "deepseek3", "nemotron_h_moe", "lfm2"]
EACH = [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in CONVERTED]
# Those that Ollama's converter knows. It drops two settings: groups of experts, and Phi's partial RoPE.
OLLAMAS = ["qwen3next", "glm4moelite", "deepseek3", "ministral3", "mixtral", "nemotron_h", "nemotron_h_moe"]
OLLAMAS += ["laguna", "lfm2", "lfm2moe", "phi3whole"]
# What llama.cpp takes for granted, or tells from the number of layers. It cannot read two of the tiny files.
ASSUMED = {"glm4moelite": {"scoring_func": "sigmoid"}, "qwen4exp": {"ple_embed_dim": 192}}
UNREAD = ["deepseek3lite", "nemotron_h"]


@pytest.fixture(scope="module")
def converted(tiny_model, converter, tmp_path_factory):
    @functools.cache
    def make(family, **config):
        options = ["--model-name", "tiny", *(["--no-mtp"] if family.startswith("qwen") else [])]
        path = converter(tiny_model(family, **config).folder, tmp_path_factory.mktemp(family) / "out", options, PLAIN)
        if family == "qwen4exp":  # With today's Transformers, the converter writes a 0 that llama.cpp refuses.
            gguf.GGUFReader(path, "r+").fields["qwen4exp.attention.compress_ratios"].parts[-1][0] = 4
        return path

    return make


@pytest.mark.parametrize("family", CONVERTED)
def test_folder(tiny_model, logits, family):
    model = tiny_model(family)
    assert_match(logits(model.folder, TOKENS), model.logits(TOKENS))


@pytest.mark.parametrize("family", EACH)
def test_compiled_kernels_in_any_steps(tiny_model, logits, family):
    model = tiny_model(family)
    one_by_one = logits(model.folder, TOKENS, "f32", step=1)
    assert_match(one_by_one, model.logits(TOKENS))
    assert np.array_equal(logits(model.folder, TOKENS, "f32", step=len(TOKENS), outputs=3), one_by_one[-3:])


@pytest.mark.parametrize("family", EACH)
def test_answers_depend_on_the_request_alone(build, tiny_model, family):
    subprocess.run([build / "bin/hone_one_answer", tiny_model(family).folder, "6"], check=True)


def test_a_window_in_every_layer(build, tiny_model, logits):
    model = tiny_model("mistral", sliding_window=50)
    assert_match(logits(model.folder, TOKENS, "f32"), model.logits(TOKENS))
    subprocess.run([build / "bin/hone_one_answer", model.folder, "6"], check=True)


def test_the_text_model_of_mistral3(tiny_model, logits, tmp_path):
    model = tiny_model("ministral3")
    config, tensors = read_folder(model.folder)
    config = {"model_type": "mistral3", "text_config": config, "vision_config": {"model_type": "pixtral"}}
    tensors = {f"language_model.{name}": tensor for name, tensor in tensors.items()}
    tensors |= dict.fromkeys(
        ["vision_tower.ln_pre.weight", "multi_modal_projector.norm.weight"], np.ones(8, np.float32)
    )
    assert_match(logits(write_folder(tmp_path, config, tensors), TOKENS), model.logits(TOKENS))


def test_longropes_short_factors(tiny_model, logits, tmp_path):
    model = tiny_model("phi3whole")
    folder = shutil.copytree(model.folder, tmp_path / "short")
    config = json.loads((folder / "config.json").read_text())
    short = config["original_max_position_embeddings"]
    assert_match(logits(folder, TOKENS[:short], context=short), model.logits(TOKENS[:short]))


@pytest.mark.full
@pytest.mark.parametrize("family", CONVERTED)
def test_todays_converter(tiny_model, converted, logits, family):
    assert_match(logits(converted(family), TOKENS, "f32"), tiny_model(family).logits(TOKENS))


@pytest.mark.full
@pytest.mark.parametrize("family", OLLAMAS)
def test_ollamas_converter(tiny_model, ollama_program, logits, tmp_path, family):
    model = tiny_model(family, **({"n_group": 1, "topk_group": 1} if family == "deepseek3" else {}))
    expected = model.logits(TOKENS)
    actual = logits(convert_with_ollama(ollama_program, model.folder, tmp_path / "home"), TOKENS)
    # It writes 16 bits, which flips a random router's choice now and then.
    assert np.median(np.abs(actual - expected).max(axis=1)) <= 2e-3 * np.ptp(expected)


@pytest.mark.full
@pytest.mark.parametrize("family", [name for name in CONVERTED if name not in UNREAD])
def test_quantised_by_llama_cpp(converted, llama_cpp, logits, tmp_path, family):
    """Both engines round activations to 8 bits, so llama.cpp's divergence says how much to expect."""
    path = tmp_path / "m.gguf"
    subprocess.run(
        [llama_cpp / "llama-quantize", converted(family, **ASSUMED.get(family, {})), path, "Q4_K_M"],
        capture_output=True,
        check=True,
    )
    theirs = score_with_peer(llama_cpp, path, Path(__file__), 256, 1, ["-t", "1"], tmp_path)
    tokens = theirs.tokens[0, :-1].tolist()
    exact, ours = (logits(path, tokens, runner, outputs=theirs.scored) for runner in ("reference", "auto"))
    expected = divergence(theirs.rows(), exact)
    assert expected < 0.05
    assert divergence(ours, exact) <= max(2 * expected, 1e-3)


@pytest.mark.full
@pytest.mark.parametrize("device", ["vulkan", "cuda"])
@pytest.mark.parametrize("family", CONVERTED)
def test_on_lavapipe_and_the_emulator(tiny_model, build, logits, lavapipe_variables, family, device):
    model, tokens = tiny_model(family), TOKENS if "phi" in family else TOKENS[:80]  # past LongRoPE's short context
    variables = {"LD_LIBRARY_PATH": str(build / "emulator")} if device == "cuda" else lavapipe_variables
    actual = logits(model.folder, tokens, "f16", device=f"{device}:0", variables=variables | {"GALLIVM_PERF": "nopt"})
    assert divergence(actual, model.logits(tokens)) <= 1e-3


@pytest.mark.full
@pytest.mark.parametrize(
    ("repository", "precision", "limit"),
    [("ibm-granite/granite-4.0-350m", "float32", 1e-3), ("HuggingFaceTB/SmolLM3-3B", "bfloat16", 2e-3)],
)
def test_trained_models(hub_model, probe, logits, repository, precision, limit):
    import torch
    import transformers

    folder, chat = hub_model(repository), [{"role": "user", "content": "Why is the sky blue? It's 1234 nm."}]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.encode(
        tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False), add_special_tokens=False
    )
    assert probe(folder, [{"messages": chat}])[0]["tokens"] == tokens
    actual = logits(folder, tokens, "f32", step=512, outputs=20, context=4096)
    module = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, precision))
    with torch.no_grad():
        expected = module(torch.tensor([tokens])).logits[0, -20:].float().numpy()
    assert divergence(actual, expected) <= limit
