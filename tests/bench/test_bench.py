import json
import math
from collections import Counter
from xml.etree import ElementTree

import chart
import gguf
import make_model
import numpy as np
import pytest
import race
from agreement import RawScores, compare
from random_weights import TYPES, random_weights


# The gguf package cannot read Q1_0.
@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind.name != "Q1_0"], ids=lambda kind: kind.name)
def test_random_weights_have_the_deviation_asked_for(kind):
    weights = gguf.dequantize(random_weights(kind, 1 << 18, 0.0, 0.02, np.random.default_rng(1)), kind)
    assert weights.std() == pytest.approx(0.02, rel=0.3)
    assert abs(weights.mean()) < 0.0005


def at_real_size(name, mix):
    family = make_model.FAMILIES[name]
    tensors = family.tensors(family.layers[-1], family.experts, family.vocabulary)
    return [(make_model.choose_type(family, t, mix, family.layers[-1]), math.prod(t.shape)) for t in tensors]


@pytest.mark.parametrize(
    ("family", "mix", "counts"),
    [
        ("qwen35moe", "ud", {"F32": 361, "Q8_0": 251, "Q4_K": 80, "Q5_K": 37, "Q6_K": 4}),
        ("gemma4moe", "q4_k_m", {"F32": 392, "Q5_0": 32, "Q8_0": 28, "Q4_K": 192, "Q6_K": 14}),
        ("gpt-oss", "mxfp4_moe", {"F32": 289, "Q8_0": 98, "MXFP4": 72}),
    ],
)
def test_a_mix_has_the_published_numbers_of_each_type(family, mix, counts):
    assert Counter(kind.name for kind, _ in at_real_size(family, mix)) == counts


@pytest.mark.parametrize(
    ("family", "mix", "size"),
    [("gemma4", "q4_k_m", 18.69e9), ("gemma4moe", "q4_k_m", 16.80e9), ("gpt-oss", "mxfp4_moe", 12.11e9)],
)
def test_the_real_size_is_the_published_file_s(family, mix, size):
    blocks = [(gguf.GGML_QUANT_SIZES[kind], count) for kind, count in at_real_size(family, mix)]
    assert sum(count // length * stored for (length, stored), count in blocks) == pytest.approx(size, rel=0.002)


@pytest.mark.parametrize("option", [["--layers", "4"], ["--mix", "ud"], ["--experts", "8"]])
def test_another_family_s_options_are_refused(option, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["make_model.py", str(tmp_path / "model.gguf"), "--family", "gemma4", *option])
    with pytest.raises(SystemExit):
        make_model.main()
    assert option[0] in capsys.readouterr().err.splitlines()[-1]


def speeds(prefill, decode):
    return {"prefill_per_s": prefill, "decode_per_s": decode}


FIGURES = {"us": speeds(600, 120), "a/f16": speeds(200, 30), "a/q8": speeds(100, 40), "b": speeds(150, 60)}


def test_each_peer_is_taken_at_its_better_setting(capsys):
    race.report({"figures": FIGURES}, {})
    summary = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert summary["advantage_over"] == {"a": speeds(3, 3), "b": speeds(4, 2)}
    assert summary["advantage"] == speeds(3, 2)


def test_less_time_is_an_advantage():
    assert race.advantage({"wall_s": 2}, [{"wall_s": 8}, {"wall_s": 6}]) == {"wall_s": 3}


def draw(monkeypatch, kind, data):
    monkeypatch.setattr("sys.argv", ["chart.py", kind, str(data.with_suffix(".svg")), str(data)])
    chart.main()
    return {text.strip() for text in ElementTree.parse(data.with_suffix(".svg")).getroot().itertext()}


def test_the_depth_chart_reads_a_race_s_output(tmp_path, capsys, monkeypatch):
    for depth in (0, 65536):
        race.report({"figures": FIGURES}, {"workload": "depth", "depth": depth})
    (tmp_path / "races").write_text(capsys.readouterr().out)
    assert chart.speeds_by_depth([tmp_path / "races"], "decode_per_s")["a"] == {0: 40, 65536: 40}
    assert {"us", "a", "b", "64k"} <= draw(monkeypatch, "depth", tmp_path / "races")


def test_the_kernel_chart(tmp_path, monkeypatch):
    kernel = {"name": "matmul <q4>", "workload": "decode", "default_us": 9, "tuned_us": 6, "share_of_limit": 0.87}
    (tmp_path / "tune").write_text(json.dumps({"kernels": [kernel]}))
    assert {"matmul <q4> (decode)", "87%"} <= draw(monkeypatch, "kernels", tmp_path / "tune")


def test_divergence_is_from_the_base(tmp_path):
    def scores(name, probabilities):
        np.log(np.array(probabilities, np.float32)).tofile(tmp_path / name)
        return RawScores(tmp_path / name, 2)

    figures = compare(scores("q", [[0.25, 0.75], [0.9, 0.1]]), scores("p", [[0.6, 0.4], [0.9, 0.1]]))
    assert figures["mean_kl"] == pytest.approx((0.6 * np.log(0.6 / 0.25) + 0.4 * np.log(0.4 / 0.75)) / 2)
    assert figures["top_differs"] == 0.5
