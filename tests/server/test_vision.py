"""Models that see, against Transformers."""

import numpy as np
import pytest
from converters import convert_with_ollama
from harness import CHAT, message_of
from ollama_store import create
from PIL import Image, ImageDraw
from tiny_vision import SEEING, Oracle, chat_messages, picture

# The tiny Qwens take the first two as they are.
PARTS = ["Compare ", picture(64, 40), " with", picture(24, 88, 1), picture(301, 97, 2), "and be brief."]


def assert_matches(server, oracle, parts, tolerance):
    length, tokens, expected = oracle.reply(parts, 4)
    reply = server.ask(CHAT, chat_messages(*parts), limit=len(tokens), ignore_eos=True, logprobs=True, top_logprobs=20)
    assert reply["usage"]["prompt_tokens"] == length
    actual = [[one["logprob"] for one in token["top_logprobs"]] for token in reply["choices"][0]["logprobs"]["content"]]
    assert np.abs(actual + np.sort(-expected)[:, :20]).max() < tolerance * np.ptp(expected)


@pytest.mark.parametrize("family", SEEING)
def test_safetensors(family, tiny_vision, serve_model):
    model = tiny_vision(family)
    with serve_model(model.folder) as server:
        assert_matches(server, model, PARTS, 1e-4)
        assert_matches(server, model, [picture(7, 5), "?"], 1e-4)


@pytest.mark.parametrize("family", ["qwen3vlmoe", "gemma3"])
def test_safetensors_as_published(family, tiny_vision, serve_model, tmp_path):
    model = tiny_vision(family)
    with serve_model(model.with_published_tensors(tmp_path / "model")) as server:
        assert_matches(server, model, PARTS, 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("family", SEEING)
def test_llama_cpps_files(family, tiny_vision, convert, serve_model, tmp_path):
    model = tiny_vision(family, "real-sizes")
    pre = "qwen35" if "35" in family else "qwen2"
    folder = model.with_published_tensors(tmp_path / "published")
    text = convert(folder, tmp_path / "text", ["--no-mtp"] if "35" in family else [], pre)
    projector = convert(folder, tmp_path / "tower", ["--mmproj"], pre)
    projector = projector.rename(text.with_name("mmproj-F32.gguf"))
    with serve_model(text, "--kv", "f32") as server:
        assert_matches(server, model, PARTS[3:], 1e-4)
    with serve_model(
        create(tmp_path / "store", "tiny", text, projector=projector.read_bytes()), "--kv", "f32"
    ) as server:
        assert_matches(server, model, PARTS[3:], 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("family", ["qwen35", "qwen3vl", "gemma3", "gemma4", "gemma4e"])
def test_ollamas_files(family, tiny_vision, ollama_program, serve_model, tmp_path):
    model = tiny_vision(family, "real-sizes")
    path = convert_with_ollama(ollama_program, model.as_published(tmp_path / "published"), tmp_path / "ollama")
    with serve_model(path, "--kv", "f32", "--chat-template-file", model.folder / "chat_template.jinja") as server:
        assert_matches(server, model, PARTS[3:], 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("device", ["cuda", "vulkan"])
@pytest.mark.parametrize("family", ["qwen3vl", "gemma3", "gemma4"])
@pytest.mark.parametrize(("cache", "tolerance"), [("f32", 1e-4), ("f16", 0.01)])
def test_on_a_gpu(family, device, cache, tolerance, tiny_vision, serve_on):
    model = tiny_vision(family)
    with serve_on(device, model.folder, "--kv", cache) as server:
        assert_matches(server, model, PARTS[3:], tolerance)
    assert "CPU runs" not in server.log.read_text()


@pytest.mark.full
@pytest.mark.parametrize("family", ["qwen35", "gemma3"])
def test_on_two_gpus(family, tiny_vision, serve_model, build):
    model = tiny_vision(family)
    variables = {"LD_LIBRARY_PATH": str(build / "emulator"), "HONE_EMULATOR_DEVICES": "2"}
    with serve_model(model.folder, "--device", "cuda:0,cuda:1", variables=variables) as server:
        assert_matches(server, model, PARTS[3:], 1e-4)
    assert "on cuda:1" in server.log.read_text()


def drawing(size, shape, colour):
    image = Image.new("RGB", size, "white")
    side = min(size)
    getattr(ImageDraw.Draw(image), shape)([side // 4, side // 4, 3 * side // 4, 3 * side // 4], fill=colour)
    return image


@pytest.mark.full
def test_smolvlm_gives_transformers_greedy_reply(hub_model, convert, serve_model, tmp_path):
    import torch
    import transformers

    torch.set_num_threads(2)
    folder = hub_model("HuggingFaceTB/SmolVLM-256M-Instruct")
    module = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    oracle = Oracle(module, transformers.AutoProcessor.from_pretrained(folder))
    images = [drawing((900, 200), "ellipse", "red"), drawing((301, 777), "rectangle", "blue")]
    questions = [[image, "Describe the image."] for image in [*images, drawing((640, 480), "ellipse", "green")]]
    replies = [oracle.reply(parts, 24) for parts in questions]
    text = convert(folder, tmp_path / "text", ["--outtype", "bf16"])
    projector = convert(folder, tmp_path / "tower", ["--mmproj", "--outtype", "f16"])

    for model, options in [(folder, ["--kv", "f32"]), (text, ["--kv", "f32", "--mmproj", projector]), (folder, [])]:
        with serve_model(model, *options) as server:
            for parts, (length, tokens, _) in zip(questions, replies, strict=True):
                reply = server.ask(CHAT, chat_messages(*parts), limit=24)
                assert reply["usage"]["prompt_tokens"] == length
                expected = oracle.processor.decode(tokens, skip_special_tokens=True)
                assert message_of(reply)["content"].strip() == expected.strip()
