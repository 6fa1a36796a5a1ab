"""`hone eval` gives the figures that Transformers' logits give."""

import json
import subprocess

import numpy as np
import pytest
from agreement import log_softmax
from tiny_gguf import write_gguf

TEXT = "The first line is in English,\net la deuxième en français.\n" * 3


@pytest.fixture
def evaluate(hone, tmp_path):
    def run(model, *flags, text=None):
        path = tmp_path / "un texte é.txt"
        path.write_bytes(TEXT.encode() if text is None else text)
        command = [hone, "eval", model, "--text", path, "--kv", "f32", "--tuning", "off", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def report(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def predict(model, window, length=None):
    """Transformers' log-probabilities at each position, and the tokens that follow."""
    from tiny_models import make_tokenizer

    tokens = make_tokenizer().encode(TEXT)[:length]
    windows = [tokens[first : first + window] for first in range(0, len(tokens), window)]
    rows = [log_softmax(row) for tokens in windows for row in model.logits(tokens)[:-1]]
    return np.array(rows), [token for tokens in windows for token in tokens[1:]]


def perplexity(rows, targets):
    return np.exp(-rows[range(len(targets)), targets].mean())


@pytest.mark.parametrize(("window", "length"), [(4096, 1000), (50, 1000), (50, 101)])
def test_perplexity(evaluate, tiny_model, window, length):
    model = tiny_model("qwen35moe")
    figures = report(evaluate(model.gguf, "--json", "--ctx", str(window), "--max-tokens", str(length)))
    rows, targets = predict(model, window, length)
    assert figures["tokens"] == len(targets)
    assert figures["perplexity"] == pytest.approx(perplexity(rows, targets), rel=1e-4)


def test_divergence_from_another_model(evaluate, tiny_model):
    subject, base = tiny_model("llama", rms_norm_eps=0.01), tiny_model("llama")
    figures = report(evaluate(subject.gguf, "--base", base.folder, "--json"))
    (q, targets), (p, _) = predict(subject, 4096), predict(base, 4096)
    divergences = (np.exp(p) * (p - q)).sum(axis=1)
    assert figures["base_perplexity"] == pytest.approx(perplexity(p, targets), rel=1e-4)
    assert figures["divergence"] == pytest.approx(divergences.mean(), rel=1e-3)
    assert figures["divergence_error"] == pytest.approx(divergences.std() / len(targets) ** 0.5, rel=1e-3)
    assert figures["top_agreement"] == pytest.approx(np.mean(p.argmax(axis=1) == q.argmax(axis=1)))
    assert 0 < figures["top_agreement"] < 1


def test_divergence_from_another_cache_type(evaluate, tiny_model):
    model = tiny_model("llama").gguf
    assert report(evaluate(model, "--base-kv", "f32", "--json"))["divergence"] == 0
    assert 0 < report(evaluate(model, "--base-kv", "q8", "--json"))["divergence"] < 0.005


def test_a_byte_order_mark_and_crlf_change_nothing(evaluate, tiny_model):
    model = tiny_model("llama").gguf
    clean = evaluate(model).stdout
    assert "Perplexity" in clean
    assert evaluate(model, text=TEXT.replace("\n", "\r\n").encode("utf-8-sig")).stdout == clean


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (b"", [], "too short"),
        (b"a", [], "too short"),
        (TEXT.encode("utf-16"), [], "not UTF-8"),
        (TEXT.encode("latin-1"), [], "not UTF-8"),
        (None, ["--ctx", "1"], "raise --ctx"),
    ],
    ids=["empty", "one token", "utf-16", "latin-1", "no context"],
)
def test_bad_input(evaluate, tiny_model, text, flags, cause):
    done = evaluate(tiny_model("llama").gguf, *flags, text=text)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and cause in line


def test_another_vocabulary_is_refused(evaluate, tiny_model, tmp_path):
    model = tiny_model("llama")
    keys, tensors = model.gguf_contents()
    keys["tokenizer.ggml.merges"] = keys["tokenizer.ggml.merges"][:2]
    done = evaluate(model.gguf, "--base", write_gguf(tmp_path / "other.gguf", "llama", keys, tensors))
    assert done.returncode == 1 and "different vocabularies" in done.stderr


LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0}
YARN = LINEAR | {"rope_type": "yarn", "original_max_position_embeddings": 32}
PLAIN = {"rope_type": "default", "rope_theta": 1e4}


@pytest.mark.parametrize(
    ("own", "flags", "most"),
    [
        (PLAIN, [], 32),
        (LINEAR, [], 128),
        (YARN, [], 128),
        (YARN, ["--rope-scaling", "none"], 32),
        (PLAIN, ["--rope-scale", "2"], 64),
        (YARN, ["--rope-scale", "8"], 256),
    ],
)
def test_a_context_past_the_trained_one_needs_scaling(evaluate, tiny_model, own, flags, most):
    path = tiny_model("qwen2", max_position_embeddings=32, rope_parameters=own).gguf
    assert report(evaluate(path, "--json", "--ctx", str(most), *flags))["tokens"] > 0
    refused = evaluate(path, "--ctx", str(most + 1), *flags)
    assert refused.returncode == 1 and f"--ctx {most} or less" in refused.stderr


def test_gemma3_counts_its_scaling_in_its_context(evaluate, tiny_model):
    assert "--ctx 4096 or less" in evaluate(tiny_model("gemma3").gguf, "--ctx", "4097").stderr


@pytest.mark.parametrize(
    ("own", "flags", "like"),
    [
        (PLAIN, "--rope-scale 4", LINEAR),
        (PLAIN, "--rope-scaling YaRN --rope-scale 4", YARN),
        (LINEAR, "--rope-scaling yarn --yarn-orig-ctx 32", YARN),
        (YARN | {"factor": 2.0}, "--rope-scale 4", YARN),
    ],
)
def test_flags_scale_as_transformers_does(evaluate, tiny_model, own, flags, like):
    given, oracle = (tiny_model("qwen2", max_position_embeddings=32, rope_parameters=rope) for rope in (own, like))
    figures = report(evaluate(given.gguf, "--json", *flags.split()))
    assert figures["perplexity"] == pytest.approx(perplexity(*predict(oracle, 128)), rel=1e-4)


def test_scaling_with_no_factor_is_pointed_out(evaluate, tiny_model):
    assert "--rope-scale" in evaluate(tiny_model("qwen2").gguf, "--rope-scaling", "yarn").stderr
