"""Hone's readers, on files that the `gguf` and `safetensors` packages write."""

import json
import struct
import subprocess

import gguf
import numpy as np
import pytest
import safetensors.numpy

Quant = gguf.GGMLQuantizationType
SUPPORTED = """F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS
IQ3_S IQ4_NL IQ4_XS MXFP4 NVFP4 TQ1_0 TQ2_0""".split()  # noqa: SIM905
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
TENSORS = {name: np.arange(24, dtype=np.float32).reshape(2, 3, 4) + i for i, name in enumerate("abc")}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "mes modèles"
    path.mkdir()
    return path


@pytest.fixture
def run(build):
    return lambda path: subprocess.run([build / "bin/inspect_model", path], capture_output=True, text=True, timeout=60)


@pytest.fixture
def inspect(run):
    def inspect(path):
        result = run(path)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return inspect


@pytest.fixture
def refusal(run):
    def refusal(path):
        result = run(path)
        assert result.returncode == 1, result.stderr
        assert result.stderr[:-1].isprintable()
        return result.stderr

    return refusal


def weights(model):
    return {name: np.reshape(tensor["weights"], tensor["shape"]) for name, tensor in model["tensors"].items()}


def write_gguf(path, fill=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if fill:
        fill(writer)
    for name, tensor in TENSORS.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def string(text):
    return struct.pack("<Q", len(text)) + text


def raw_gguf(keys=(), tensors=(), version=3):
    """keys: (name, type, value's bytes). tensors: (name, shape innermost first, type, offset)."""
    header = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys))
    for name, kind, value in keys:
        header += string(name) + struct.pack("<I", kind) + value
    for name, shape, kind, offset in tensors:
        header += string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
    return header + bytes(1024)


@pytest.mark.parametrize("name", SUPPORTED)
def test_dequantises_exactly_as_gguf_does(name, folder, inspect):
    # 1,024 random blocks reach each of the largest grid's 2,048 points about 16 times.
    kind = Quant[name]
    stored = np.random.default_rng(1).integers(0, 256, (1024, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    path = write_gguf(folder / "m.gguf", lambda writer: writer.add_tensor("w", stored, raw_dtype=kind))
    tensor = inspect(path)["tensors"]["w"]
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(stored, kind)
    assert (tensor["type"], tuple(tensor["shape"])) == (name, expected.shape)
    actual = np.array(tensor["weights"], np.float32)  # JSON has one null for infinities and NaN
    assert np.array_equal(actual, np.where(np.isfinite(expected), expected, np.nan).ravel(), equal_nan=True)


@pytest.mark.parametrize(
    "kind", [kind for kind in Quant if kind.name not in [*SUPPORTED, "Q1_0"]], ids=lambda kind: kind.name
)
def test_names_each_unsupported_type(kind, folder, refusal):
    (folder / "m.gguf").write_bytes(raw_gguf(tensors=[(b"w", [256], kind, 0)]))
    assert f'tensor "w" as {kind.name},' in refusal(folder / "m.gguf")


def test_reads_every_kind_of_metadata(folder, inspect):
    scalars = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -32768, "uint32": 2**32 - 1, "int32": -(2**31)}
    scalars |= {"uint64": 2**64 - 1, "int64": -(2**63), "float32": 0.25, "float64": 0.1, "bool": True, "string": "é\0"}
    arrays = {"nested": [[1, 2], [3]], "tokens": [f"token {i}" for i in range(250_000)]}

    def fill(writer):
        writer.add_custom_alignment(256)
        for kind, value in scalars.items():
            getattr(writer, f"add_{kind}")(kind, value)
        for key, value in arrays.items():
            writer.add_array(key, value)

    model = inspect(write_gguf(folder / "Tiny-Q8_0.GGUF", fill))
    assert model["metadata"] == {"general.architecture": "llama", "general.alignment": 256} | scalars | arrays
    assert model["name"] == "Tiny-Q8_0"
    np.testing.assert_equal(weights(model), TENSORS)


def test_reads_version_2_and_strings_that_are_not_utf8(folder, inspect):
    (folder / "blob").write_bytes(raw_gguf([(b"token", 8, string(b"a\xff"))], version=2))
    assert inspect(folder / "blob")["metadata"] == {"token": "a\ufffd"}


BAD_GGUF = {
    "is empty": b"",
    "Git LFS pointer": LFS_POINTER,
    "is a web page": b"<!DOCTYPE html><html>",
    "not a GGUF file": b"PK\x03\x04" + bytes(100),
    "version 1": raw_gguf(version=1),
    "version 4": raw_gguf(version=4),
    "limit of 1048576 tensors": b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
    "header is past the limit": raw_gguf([(b"k", 8, struct.pack("<Q", 2**64 - 1))]),
    "limit of 8388608 values": raw_gguf([(b"k", 9, struct.pack("<IQ", 0, 2**40))]),
    "needs at least 1000049": raw_gguf([(b"k", 9, struct.pack("<IQ", 0, 10**6))]),
    "nested past the limit": raw_gguf([(b"k", 9, struct.pack("<IQ", 9, 1) * 100_000)]),
    "unknown type 13": raw_gguf([(b"k", 13, b"")]),
    r'key "\n\x1b[2J" appears twice': raw_gguf([(b"\n\x1b[2J", 0, b"1")] * 2),
    "general.alignment": raw_gguf([(b"general.alignment", 4, bytes(4))]),
    "has 5 dimensions": raw_gguf(tensors=[(b"w", [1] * 5, 0, 0)]),
    "impossible shape": raw_gguf(tensors=[(b"w", [2**32, 2**32], 0, 0)]),
    "impossible offset": raw_gguf(tensors=[(b"w", [8], 0, 2**64 - 32)]),
    "rows of 100 weights": raw_gguf(tensors=[(b"w", [100, 64], Quant.Q4_K, 0)]),
    "as type 140": raw_gguf(tensors=[(b"w", [256], 140, 0)]),
    "not aligned": raw_gguf(tensors=[(b"w", [8], 0, 4)]),
    "overlaps": raw_gguf(tensors=[(b"v", [16], 0, 0), (b"w", [16], 0, 32)]),
    "repeats tensor": raw_gguf(tensors=[(b"w", [8], 0, 0), (b"w", [8], 0, 32)]),
    "is truncated": raw_gguf(tensors=[(b"w", [1024], 0, 0)]),
}


@pytest.mark.parametrize("cause", BAD_GGUF)
def test_refuses_a_bad_gguf(cause, folder, refusal):
    (folder / "m.gguf").write_bytes(BAD_GGUF[cause])
    assert cause in refusal(folder / "m.gguf")


def test_refuses_big_endian(folder, refusal):
    assert "is big-endian" in refusal(write_gguf(folder / "m.gguf", endianess=gguf.GGUFEndian.BIG))


@pytest.fixture
def shards(folder):
    write_gguf(folder / "m.gguf", split_max_tensors=1)
    return [folder / f"m-0000{i}-of-00003.gguf" for i in (1, 2, 3)]


def test_opens_a_set_from_any_shard_or_its_folder(shards, folder, inspect):
    for clutter in ("mmproj-F16.gguf", "._m-00001-of-00003.gguf", "README.md"):
        (folder / clutter).write_text("not a model")
    first = inspect(shards[0])
    np.testing.assert_equal(weights(first), TENSORS)
    assert (first["name"], first["path"], first["metadata"]["general.architecture"]) == ("m", str(shards[0]), "llama")
    assert [inspect(path) for path in (*shards[1:], folder)] == [first] * 3


def test_refuses_a_broken_set(shards, folder, refusal):
    shards[1].write_bytes(shards[2].read_bytes())
    assert "is not shard 2" in refusal(shards[0])
    shards[1].unlink()
    assert f"{shards[1]} is missing (shard 2 of 3)" in refusal(shards[2])
    assert "give them back their names" in refusal(shards[0].rename(folder / "renamed.gguf"))


def test_a_folder_must_hold_one_model(folder, refusal):
    assert "holds no .gguf or .safetensors" in refusal(folder)
    write_gguf(folder / "a.gguf")
    write_gguf(folder / "b.gguf")
    assert "name one of a.gguf, b.gguf" in refusal(folder)


@pytest.fixture
def checkpoint(folder):
    (folder / "config.json").write_text('{\n  "model_type": "llama"\n}\n')
    safetensors.numpy.save_file(TENSORS, folder / "model.safetensors", {"format": "pt"})
    return folder


def split_checkpoint(folder, indexed):
    (folder / "model.safetensors").unlink()
    files = {name: f"model-{name}.safetensors" for name in TENSORS}
    for name, file in files.items():
        safetensors.numpy.save_file({name: TENSORS[name].astype(np.float16)}, folder / file)
    if indexed:
        safetensors.numpy.save_file(TENSORS, folder / "consolidated.safetensors")
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


def test_opens_safetensors_by_folder_or_file(checkpoint, inspect):
    model = inspect(checkpoint)
    np.testing.assert_equal(weights(model), TENSORS)
    assert (model["name"], model["metadata"]) == (checkpoint.name, {"model_type": "llama"})
    assert inspect(checkpoint / "model.safetensors") == model
    assert inspect(f"{checkpoint}/")["name"] == checkpoint.name


@pytest.mark.parametrize("indexed", [False, True])
def test_opens_several_safetensors(indexed, checkpoint, inspect):
    split_checkpoint(checkpoint, indexed)
    np.testing.assert_equal(weights(inspect(checkpoint)), TENSORS)


def test_a_config_saved_on_windows_reads_the_same(checkpoint, inspect):
    clean = inspect(checkpoint)
    config = checkpoint / "config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert inspect(checkpoint) == clean


def test_refuses_a_broken_index(checkpoint, refusal):
    split_checkpoint(checkpoint, indexed=True)
    (checkpoint / "model-b.safetensors").unlink()
    assert "model-b.safetensors is missing (shard 2 of 3)" in refusal(checkpoint)
    for file in ("../x.safetensors", str(checkpoint / "model-a.safetensors"), 5):
        (checkpoint / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": file}}))
        assert "no file of its own folder" in refusal(checkpoint)


def raw_safetensors(**changes):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes}).encode()
    return string(header) + bytes(8)


BAD_CHECKPOINTS = {
    "Git LFS pointer": ("model.safetensors", LFS_POINTER),
    "claims a header": ("model.safetensors", b"\xff" * 16),
    "is truncated": ("model.safetensors", raw_safetensors()[:-1]),
    "not valid JSON": ("model.safetensors", string(b'{"w\xff')),
    'as "F8_E5M2"': ("model.safetensors", raw_safetensors(dtype="F8_E5M2")),
    "valid dtype, shape": ("model.safetensors", raw_safetensors(shape=[-2])),
    "impossible shape": ("model.safetensors", raw_safetensors(shape=[2**63, 2])),
    "disagrees with its shape": ("model.safetensors", raw_safetensors(shape=[3])),
    "config.json is not valid JSON (line 3": ("config.json", b'{\n"a": 1,\n}'),
    "not a JSON object": ("config.json", b"[]"),
    "number that is too large": ("config.json", b'{"a": 1e999}'),
    "nested past the limit": ("config.json", b"[" * 10**6),
}


@pytest.mark.parametrize("cause", BAD_CHECKPOINTS)
def test_refuses_a_bad_checkpoint(cause, checkpoint, refusal):
    name, contents = BAD_CHECKPOINTS[cause]
    (checkpoint / name).write_bytes(contents)
    assert cause in refusal(checkpoint)


def test_refuses_safetensors_without_a_config(checkpoint, refusal):
    (checkpoint / "config.json").unlink()
    assert "no config.json" in refusal(checkpoint)
