"""The real server on an emulated card that fails."""

import json

import pytest
from harness import CHAT, Server, body, counts, deltas, message_of, wait_for


@pytest.fixture
def fault(build, tmp_path, monkeypatch):
    """Gives servers a card. It has whichever fault is written to this file."""
    if not (build / "emulator").exists():
        pytest.skip("the emulator is for x86-64 Linux")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "emulator"))
    monkeypatch.setenv("HONE_EMULATOR_MEMORY", "512")
    monkeypatch.setenv("HONE_EMULATOR_FAULT", str(tmp_path / "fault"))
    return tmp_path / "fault"


def log_lines(server, part):
    return [line for line in server.log.read_text().splitlines() if part in line]


def reply_across(server, fault, kind):
    """The text of a reply, during which the card gets this fault."""
    request = body(CHAT, "Hello", 48, stream=True, ignore_eos=True, stream_options={"include_usage": True})
    chunks = []
    with server.http.stream("POST", CHAT, json=request) as response:
        for line in response.iter_lines():
            if line.startswith("data: {"):
                chunks.append(json.loads(line[6:]))
            if kind and deltas(chunks, "content"):
                fault.write_text(kind)
                kind = None
    assert counts(chunks[-1])[2] == 48
    return "".join(deltas(chunks, "content"))


def test_a_request_without_memory_fails_and_the_server_lives(serve, fault):
    with serve("--device", "cuda:0") as server:
        fault.write_text("memory")
        response = server.http.post(CHAT, json=body(CHAT, "Hello", 2))
        assert response.status_code >= 500
        assert "out of memory" in response.json()["error"]["message"]
        fault.unlink()
        wait_for(lambda: server.http.get("/health").is_success)
        assert message_of(server.ask(CHAT, "Hello", 2))["role"] == "assistant"


@pytest.mark.parametrize(
    ("kind", "cause", "stays"),
    [
        ("lost-once", "fallen off the bus", True),
        ("lost", "fallen off the bus", False),
        pytest.param("hang", "did not finish", False, marks=pytest.mark.full),
    ],
)
def test_a_reply_goes_on_when_its_card_is_lost(serve, fault, kind, cause, stays):
    with serve("--device", "cuda:0", "--speculate", "off") as server:
        assert reply_across(server, fault, kind) == reply_across(server, fault, None)
        assert cause in log_lines(server, "loaded again")[0]
        assert bool(log_lines(server, "left out") + log_lines(server, "cannot be")) != stays
        assert server.http.get("/health").is_success
        assert server.http.get("/status").json()["totals"]["failed"] == 0


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "feature"),
    [
        ("overlap", "overlapped launches"),
        ("recordings", "recordings"),
        ("matrices", "its matrix unit"),
        ("split", "split attention"),
    ],
)
def test_a_feature_that_fails_is_done_without_and_that_is_remembered(serve, fault, tmp_path, kind, feature):
    (tmp_path / "home/cache").mkdir(parents=True)  # with no checked kernels in it
    fault.write_text(kind)
    for _ in range(2):
        with serve("--device", "cuda:0", "--kv", "q8") as server:
            assert message_of(server.ask(CHAT, "Hello", 4))["role"] == "assistant"
            (line,) = log_lines(server, "used")
            assert f"cuda:0 (Emulated card) is used without {feature}, since" in line
        fault.write_text("")


@pytest.mark.full
@pytest.mark.parametrize("proposer", ["MTP layer", "draft model"])
def test_a_gpu_drafts_and_goes_on_drafting_after_it_is_lost(hone, fault, tmp_path, proposer):
    from tiny_predictor import counting_predictor

    predictor = counting_predictor("token", tmp_path)
    path = predictor.gguf(tmp_path)
    draft = ["--draft", path] if proposer == "draft model" else []

    with Server([hone, "serve", path, "--port", 0, "--tuning", "off", "--device", "cuda", *draft], tmp_path) as server:

        def accepted():
            return server.http.get("/status").json()["totals"]["accepted_tokens"]

        assert log_lines(server, "drafts tokens on the GPU")
        reply = reply_across(server, fault, None)
        assert accepted() == server.http.get("/status").json()["totals"]["drafted_tokens"] > 0
        assert reply_across(server, fault, "lost-once") == reply
        before = accepted()
        assert reply_across(server, fault, None) == reply
        assert not log_lines(server, "will not draft")
        assert accepted() > before or draft  # one as large as the model may be found too slow


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("compile", "could not compile"),
        ("memory", "out of memory"),
        ("lost", "fallen off the bus"),
        pytest.param("wrong", "off by", marks=pytest.mark.full),
    ],
)
def test_a_card_that_fails_at_the_start_gives_way_to_the_cpu(serve, fault, monkeypatch, kind, reason):
    monkeypatch.setenv("HONE_EMULATOR_DISGUISED", "1")
    fault.write_text(kind)
    with serve() as server:
        assert message_of(server.ask(CHAT, "Hello", 2))["role"] == "assistant"
        assert "cannot be used" in server.log.read_text()
        assert reason in server.log.read_text()
