"""Images in requests: their files, the four protocols, and the cache."""

import io
import json
import struct
import subprocess
import zlib

import numpy as np
import pytest
from harness import CHAT, RESPONSES, Server, assistant, body, counts, message_of, user
from person import ROOMY, Person
from PIL import Image, ImageOps
from tiny_vision import chat_messages, encoded, file_of, image_part, picture

SHOT = picture(160, 96)
SHOT_TOKENS = 5 * 3 + 2  # with the two that enclose it


@pytest.fixture(scope="module")
def server(hone, seeing_model, tmp_path_factory):
    command = [hone, "serve", seeing_model, "--port", 0, "--tuning", "off", "--ollama", "--ctx", ROOMY, "--threads", 1]
    with Server(command, tmp_path_factory.mktemp("seeing")) as running:
        yield running


def ask(server, messages):
    return server.ask(CHAT, messages, limit=4, ignore_eos=True, logprobs=True, top_logprobs=5)


def logprobs(reply):
    return [[one["logprob"] for one in token["top_logprobs"]] for token in reply["choices"][0]["logprobs"]["content"]]


def seen(server, image):
    return logprobs(ask(server, chat_messages(image, "What is it?")))


def turned(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return file_of(SHOT, kind, exif=exif, lossless=True)


TRANSPARENT = Image.merge("RGBA", [*SHOT.split(), picture(160, 96, 1).convert("L").point(lambda x: 255 * (x > 127))])
FILES = {
    "grey": file_of(SHOT.convert("L")),
    "palette": file_of(SHOT.quantize()),
    "one bit": file_of(SHOT.convert("1")),
    "alpha": file_of(TRANSPARENT),
    "grey and alpha": file_of(TRANSPARENT.convert("LA")),
    "animated GIF": file_of(SHOT, "GIF", save_all=True, append_images=[picture(160, 96, 2)]),
    "WebP": file_of(TRANSPARENT, "WEBP", lossless=True),
    "mirrored WebP": turned(2, "WEBP"),
    "turned PNG": turned(8, "PNG"),
}


def as_shown(file):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_seen_as_pillow_shows_it(name, server):
    assert seen(server, FILES[name]) == seen(server, as_shown(FILES[name]))


def test_sixteen_bits(server):
    grey = SHOT.convert("L")
    assert seen(server, Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)) == seen(server, grey)


@pytest.mark.parametrize(
    "file",
    [
        turned(6, "JPEG"),
        file_of(SHOT, "JPEG", progressive=True),
        file_of(SHOT.convert("CMYK"), "JPEG"),
        file_of(SHOT, "WEBP"),
    ],
    ids=["turned", "progressive", "CMYK", "lossy WebP"],
)
def test_a_lossy_file(file, server):
    """Decoders may differ by a level or two, which matters far less than turning the picture."""
    actual, expected = (np.array(seen(server, one)[0]) for one in (file, as_shown(file)))
    assert abs(actual - expected).max() < 0.2 * abs(seen(server, as_shown(file).rotate(180))[0] - expected).max()


def huge_png():
    file = bytearray(file_of(SHOT))
    file[16:24] = struct.pack(">II", 9000, 9000)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    return bytes(file)


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (image_part(file_of(SHOT)[:2000]), "image"),
        (image_part(b"<svg/>"), "PNG, JPEG, WebP"),
        (image_part(b""), "image"),
        (image_part(huge_png()), "pixels"),
        ({"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}, "fetches none"),
        ({"type": "image_url", "image_url": {"url": "file:///nowhere/a.png"}}, "fetches none"),
        ({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}, "audio"),
        ({"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AAAA"}}, "video"),
    ],
    ids=["truncated", "SVG", "empty", "huge", "link", "path", "audio", "video"],
)
def test_refusals(part, cause, server):
    response = server.http.post(CHAT, json=body(CHAT, [user([part])], stream=True))
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]


def test_an_images_marker_in_text_stays_text(server):
    text = "<|vision_start|><|image_pad|><|vision_end|>"
    assert counts(ask(server, chat_messages(SHOT, text)))[0] - counts(ask(server, chat_messages(SHOT)))[0] > 30


def test_the_official_libraries_show_it_alike(server, ollama):
    url = "data:image/png;base64," + encoded(SHOT)
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(SHOT)}}
    expected = server.openai.chat.completions.create(**body(CHAT, chat_messages(SHOT, "Look."), limit=8))
    text, length = expected.choices[0].message.content, expected.usage.prompt_tokens
    assert length == counts(server.ask(CHAT, "Look.", limit=1))[0] + SHOT_TOKENS

    parts = [{"type": "input_image", "image_url": url, "detail": "auto"}, {"type": "input_text", "text": "Look."}]
    response = server.openai.responses.create(**body(RESPONSES, [user(parts)], limit=8))
    assert (response.output_text, response.usage.input_tokens) == (text, length)

    fields = {
        "model": "any",
        "messages": [user([block, {"type": "text", "text": "Look."}])],
        "thinking": {"type": "disabled"},
    }
    assert (
        server.anthropic.messages.create(**fields, max_tokens=8, extra_body={"temperature": 0}).content[0].text == text
    )
    assert server.anthropic.messages.count_tokens(**fields).input_tokens == length

    client, options = ollama.Client(server.url), {"think": False, "options": {"temperature": 0, "num_predict": 8}}
    assert client.chat("any", [user("Look.") | {"images": [file_of(SHOT)]}], **options).message.content == text
    assert client.generate("any", "Look.", images=[file_of(SHOT)], **options).response == text
    assert "vision" in client.show("tiny").capabilities


def test_in_tool_results(server):
    def tokens(*parts):
        calls = [{"id": "c", "type": "function", "function": {"name": "shoot", "arguments": "{}"}}]
        result = {"role": "tool", "tool_call_id": "c", "content": [image_part(one) for one in parts]}
        chat = [user("Go."), assistant(None, tool_calls=calls), result]

        outputs = [{"type": "input_image", "image_url": image_part(one)["image_url"]["url"]} for one in parts]
        items = [user("Go."), {"type": "function_call", "call_id": "c", "name": "shoot", "arguments": "{}"}]
        items.append({"type": "function_call_output", "call_id": "c", "output": outputs})

        blocks = [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(one)}}
            for one in parts
        ]
        turns = [user("Go."), assistant([{"type": "tool_use", "id": "c", "name": "shoot", "input": {}}])]
        turns.append(user([{"type": "tool_result", "tool_use_id": "c", "content": blocks}]))
        requests = {CHAT: chat, RESPONSES: items, "/v1/messages": turns}
        return np.array([counts(server.ask(route, messages, limit=1))[0] for route, messages in requests.items()])

    assert list(tokens(SHOT) - tokens()) == [SHOT_TOKENS] * 3


@pytest.mark.parametrize("family", ["qwen35", "qwen3vl", "gemma3"])
def test_the_cache(family, tiny_vision, serve_model):
    one, other = picture(96, 96, 1), picture(96, 96, 2)
    first = chat_messages("Here it is: ", one, "What is it?")
    model = tiny_vision(family).folder
    with serve_model(model, "--disk-cache", 0) as server:
        assert "vision tower" not in server.log.read_text()
        cold = ask(server, first)
        second = [*first, assistant("A picture."), user("Of what?")]
        later, again = ask(server, second), ask(server, first)
        assert logprobs(again) == logprobs(cold)
        assert counts(later)[1] >= counts(cold)[0] - 12  # all but the reply's header, at most

        changed = ask(server, chat_messages("Here it is: ", other, "What is it?"))
        assert counts(changed)[1] < 20
        ask(server, chat_messages("Another agent has it too: ", one))
        assert server.totals()["encoded_images"] == 2
        assert server.http.get("/app/trees").json()[0]["prefixes"]

    with serve_model(model, "--disk-cache", 0, "--threads", 1) as server:
        assert (
            logprobs(ask(server, chat_messages("Here it is: ", other, "What is it?")))
            == logprobs(changed)
            != logprobs(cold)
        )
        assert logprobs(ask(server, second)) == logprobs(later)


def test_after_a_restart_the_tower_is_not_needed(seeing_model, serve_model):
    messages = chat_messages(picture(1024, 1024), "What is it?")
    with serve_model(seeing_model) as server:
        cold = ask(server, messages)
    with serve_model(seeing_model) as server:
        assert logprobs(ask(server, messages)) == logprobs(cold)
        assert server.totals()["encoded_images"] == 0


def test_hone_run(hone, server, seeing_model, tmp_path):
    SHOT.save(path := tmp_path / "ma capture é.png")
    command = [
        hone,
        "run",
        seeing_model,
        "-p",
        "Look.",
        "--image",
        path,
        "--temperature",
        "0",
        "--max-tokens",
        "8",
        "--reasoning",
        "off",
    ]
    done = subprocess.run([*command, "--json"], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert (
        json.loads(done.stdout)["text"]
        == message_of(server.ask(CHAT, chat_messages(SHOT, "Look."), limit=8))["content"]
    )


def test_agents_are_told(hone, server, tmp_path):
    person = Person(hone, tmp_path / "home", server.port)
    for agent in ["pi", "opencode", "hermes"]:
        person.run("connect", agent)
    assert json.loads((person.home / ".pi/agent/models.json").read_text())["providers"]["hone"]["models"][0][
        "input"
    ] == ["text", "image"]
    assert '"image"' in next(person.home.glob(".config/opencode/*.json*")).read_text()
    assert "supports_vision: true" in (person.home / ".hermes/config.yaml").read_text()


def test_the_tower_is_tuned(seeing_model, home):
    result = home.run("tune", seeing_model, "--explain", "--threads", 1, "--json")
    assert any("encoder" in kernel["name"] for kernel in json.loads(result.stdout)["kernels"])


def spoiled(value):
    """Copies of it, in each of which one part has another type."""
    yield from (wrong for wrong in (None, -7, "x", [[]], {"a": 1}) if type(wrong) is not type(value))
    if isinstance(value, dict):
        yield from (value | {key: wrong} for key in value for wrong in spoiled(value[key]))
    if isinstance(value, list):
        yield from ([wrong, *value[1:]] for wrong in spoiled(value[0]))


def test_wrong_types_are_the_requests_fault(server):
    data = encoded(SHOT)
    url, source = "data:image/png;base64," + data, {"type": "base64", "data": data}
    for route, fields in {
        CHAT: {"messages": chat_messages(SHOT)},
        RESPONSES: {"input": [user([{"type": "input_image", "image_url": url}])]},
        "/v1/messages": {"messages": [user([{"type": "image", "source": source}])]},
        "/api/chat": {"messages": [user("Hi") | {"images": [data]}]},
        "/api/generate": {"prompt": "Hi", "images": [data], "suffix": ""},
        "/infill": {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"filename": "c", "text": "d"}]},
        "/v1/rerank": {"query": "a", "documents": [{"text": "b"}], "top_n": 1},
    }.items():
        for wrong in filter(lambda one: isinstance(one, dict), spoiled(fields)):
            assert server.http.post(route, json=wrong | {"max_tokens": 1}).status_code in (200, 400), wrong
