"""Whoever converts a model, and however, Hone gives Transformers' prompt, tokens and logits."""

import functools
from contextlib import closing

import gguf
import llama_cpp_sources
import numpy as np
import pytest
from converters import LlamaCppConverter, convert_with_ollama
from tiny_configs import FAMILIES
from tiny_tokenizers import AWKWARD

pytestmark = pytest.mark.full

CHAT = [
    {"role": "system", "content": "Answer in French."},
    {"role": "user", "content": "I'm sure THEY'LL say it's 1234567.89, camelCase."},
    {"role": "assistant", "content": "Peut-être."},
    {"role": "user", "content": "def f(x):\n    return x  # नमस्ते"},
]
EXPERTS = ["qwen35moe", "gemma4moe"]  # the converter fails on fusing those of the others
LAYOUTS = [
    *((family, "") for family in FAMILIES),
    *((family, "--fuse-qkv") for family in FAMILIES),
    *((family, "--fuse-gate-up-exps --fuse-qkv") for family in EXPERTS),
    *((family, "--no-mtp") for family in ["qwen35", "qwen35moe"]),
    *((family, "--outtype bf16 --split-max-tensors 20") for family in FAMILIES),
    *((family, "--outtype f16 --split-max-size 2M --no-tensor-first-split") for family in FAMILIES),
]
# Ollama publishes llama.cpp's files of Qwen3, and has no converter for them. Its gpt-oss must be in MXFP4.
OLLAMAS = ["llama", "qwen2", "qwen35", "qwen35moe", "gemma3", "gemma4", "gemma4moe", "gemma4e", "gpt-oss-mxfp4"]


@pytest.fixture(scope="module")
def publish(tmp_path_factory, llama_cpp_source):
    from published import PublishedModel

    templates = llama_cpp_source / "models/templates"
    return functools.cache(lambda family: PublishedModel(family, tmp_path_factory.mktemp(family), templates))


@pytest.fixture(scope="module")
def older_converter(request):
    source = request.config.getoption("--older-llama-cpp") or llama_cpp_sources.sources(llama_cpp_sources.OLDER)
    with closing(LlamaCppConverter(source)) as converter:
        yield converter


@pytest.fixture
def check(probe, logits):
    def run(published, path, tolerance=1e-4):
        tokenizer = published.tokenizer
        texts = [text for text in AWKWARD if "<|" not in text]
        chat, *encoded = probe(path, [{"messages": CHAT}, *({"encode": text} for text in texts)])
        assert encoded == [tokenizer.encode(text, add_special_tokens=False) for text in texts]
        prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)
        assert chat["text"] == prompt
        assert chat["tokens"] == tokenizer.encode(prompt, add_special_tokens=False)
        tokens = chat["tokens"][-80:]
        expected = published.model.logits(tokens)
        assert np.abs(logits(path, tokens) - expected).max() <= tolerance * np.ptp(expected)

    return run


def check_predictor(logits, published, path):
    guesses = [logits(model, list(range(30)), "predictor", 11, 2) for model in (published.folder, path)]
    assert np.abs(guesses[1] - guesses[0]).max() <= 1e-2 * np.ptp(guesses[0])  # 16-bit kernels round their inputs


@pytest.mark.parametrize("family", FAMILIES)
def test_folder(publish, check, family):
    check(publish(family), publish(family).folder)


@pytest.mark.parametrize(("family", "options"), LAYOUTS)
def test_todays_converter(publish, converter, check, logits, tmp_path, family, options):
    published = publish(family)
    path = converter(published.folder, tmp_path / "out", options.split(), published.pre)
    check(published, path)
    if published.predictor and not options:
        check_predictor(logits, published, path)


def test_todays_converter_with_per_layer_embeddings_apart(publish, converter, check, logits, tmp_path):
    published = publish("gemma4e")
    path = converter(published.folder, tmp_path / "out", ["--no-ple"]).rename(tmp_path / "out/no-ple-m.gguf")
    with pytest.raises(AssertionError, match=r"put the file that holds them at .*/ple-m\.gguf"):
        logits(path, [1])
    converter(published.folder, tmp_path / "table", ["--ple-only"]).rename(tmp_path / "out/ple-m.gguf")
    check(published, path.parent)


@pytest.mark.parametrize("family", ["qwen2", "qwen35", "gemma3"])
def test_todays_converter_in_8_bits(publish, converter, check, tmp_path, family):
    published = publish(family)
    check(published, converter(published.folder, tmp_path / "out", ["--outtype", "q8_0"], published.pre), 0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_older_converter(publish, older_converter, check, tmp_path, family):
    published = publish(family)
    check(published, older_converter(published.folder, tmp_path / "out", [], published.pre))


@pytest.mark.parametrize("family", OLLAMAS)
def test_ollamas_converter(publish, ollama_program, check, logits, tmp_path, family):
    published = publish(family)
    path = convert_with_ollama(ollama_program, published.folder, tmp_path / "home")
    assert "tokenizer.chat_template" not in gguf.GGUFReader(path).fields  # so the family's own is checked too
    check(published, path)
    if published.predictor:
        check_predictor(logits, published, path)
