"""A chat from its first reply to its deletion: what is saved when the server stops, and what is left afterwards."""

import random
import sqlite3
import struct
from contextlib import closing

import pytest
from harness import CHAT, CONTEXT, counts, filler, say, user, wait_for
from routes import answered, ask, begin, events, get, post, stored

SECRET = "Xyzzyplugh"


def files_with(folder, needle):
    return [path for path in folder.rglob("*") if path.is_file() and needle in path.read_bytes()]


def secret_tokens(server):
    """As the files of state hold them."""
    tokens = server.http.post("/tokenize", json={"content": SECRET}).json()["tokens"]
    return struct.pack(f"{len(tokens)}i", *tokens)


@pytest.mark.parametrize(("drain", "tokens", "ending"), [(600, 5000, "length"), (0, 100_000, None)])
def test_a_reply_that_runs_at_sigterm_is_saved(serve, drain, tokens, ending):
    writing = ("--max-tokens", tokens, "--ignore-eos", "--reasoning", "off", "--temperature", 0)
    with serve("--drain", drain, "--threads", 1, *writing) as server:
        with events(server) as until:
            begin(server, "chat", "Hello")
            [seen] = until("replies", lambda replies: replies and replies[0]["message"]["content"])
            server.process.terminate()
        assert server.process.wait(120) == 0
    [[_, message]] = stored(server.folder)
    assert message.get("ending") == ending and message["content"].startswith(seen["message"]["content"])


def test_a_reply_can_be_stopped_while_the_server_drains(serve):
    with serve("--drain", 600, "--threads", 1, "--max-tokens", 100_000, "--ignore-eos") as server:
        begin(server, "chat", "Hello")
        wait_for(lambda: server.http.get("/status").json()["sessions"])
        server.process.terminate()
        wait_for(lambda: server.http.get("/health").status_code == 503)
        post(server, "stop", id="chat")
        assert server.process.wait(120) == 0
    assert stored(server.folder)[0][1]["ending"] == "cancelled"


def test_a_stream_gets_each_piece_of_a_reply_once_however_late_it_joins(scripted):
    answer = "la\u2028" + "la " * 60 + "é𝄞"
    with scripted("--step-ms", 10) as server:
        begin(server, "chat", server.play(say(answer)))
        wait_for(lambda: server.totals()["completion_tokens"] > 60)
        assert "being answered" in begin(server, "chat", "Again", 400, parent=1)
        with events(server) as until:
            with server.held():
                pieces = until("replies")
            while more := until("replies"):
                pieces += more
        assert [piece["fresh"] for piece in pieces] == [True] + [False] * (len(pieces) - 1)
        streamed = "".join(piece["message"]["content"] for piece in pieces)
        assert len(streamed) > len(pieces[0]["message"]["content"]) > 0 and answer.startswith(streamed)
        assert answered(server, "chat")["messages"][1]["content"] == answer


def test_an_edit_or_another_reply_is_a_version_and_the_prompt_has_one_branch(scripted):
    with scripted() as server:
        ask(server, "chat", server.play(say("One."), say("Two.")))
        ask(server, "chat", "Left", parent=1)
        assert ask(server, "chat", "Right", parent=1)["content"] == "Two."
        assert "Right" in server.prompts()[-1]["text"] and "Left" not in server.prompts()[-1]["text"]
        post(server, "ask", id="chat", model="", parent=0)
        chat = answered(server, "chat")
        assert [message.get("parent") for message in chat["messages"]] == [None, None, None, None, 1, None, 0]
        assert chat["shown"] == 6
        for message, end in [(1, 5), (2, 3), (0, 6)]:
            post(server, "show-version", id="chat", message=message)
            assert get(server, "chats/chat")["shown"] == end


def test_a_chat_that_outgrows_the_context_loses_its_oldest_messages_seldom(scripted):
    with scripted() as server:
        script = server.play(say("Yes."))
        post(server, "settings", instructions="Always here.")
        replies = [
            ask(server, "chat", f"<{turn}> {filler(CONTEXT // 8)} {script}", title="Long", parent=2 * turn - 1)
            for turn in range(9)
        ]
        assert [reply["content"] for reply in replies] == ["Yes."] * 9
        [cut] = {reply["left_out"] for reply in replies if "left_out" in reply}
        prompt = server.prompts()[-1]["text"]
        assert "Always here." in prompt and f"<{cut // 2}>" in prompt and f"<{cut // 2 - 1}>" not in prompt

        assert ask(server, "chat", filler(2 * CONTEXT), parent=17)["too_long"]
        assert ask(server, "chat", script, parent=19)["content"] == "Yes."
        assert "<8>" in server.prompts()[-1]["text"]


def test_a_search_takes_words_in_any_order_and_letter_case(machine):
    def found(words):
        return {chat["id"]: chat.get("message") for chat in post(server, "search-chats", words=words)}

    with machine.serve() as server:
        ask(server, "a", "Nothing yet", title="Über 100%")
        ask(server, "a", "é" * 100 + " ПРИВЕТ, мир", parent=1)
        ask(server, "b", "role content привет")
        assert found("привет") == {"a": 2, "b": 0} and found(" МИР  über ") == {"a": 2}
        assert found("%") == {"a": None} and found("role") == {"b": 0} and found("_") == found(" ") == {}
        excerpt = post(server, "search-chats", words="мир")[0]["excerpt"]
        assert excerpt.startswith("…é") and excerpt.endswith("ПРИВЕТ, мир")


def test_a_deleted_chat_stays_deleted(machine):
    with machine.serve() as server:
        ask(server, "chat", "Hello")
        post(server, "delete-chat", id="chat")
        assert "deleted" in begin(server, "chat", "Again", 400, parent=1)
        assert "deleted" in post(server, "rename-chat", 400, id="chat", title="Back")
        assert get(server, "chats") == []


def test_a_deleted_chat_leaves_every_models_cache_and_others_stay(machine, model):
    for name in ("loaded", "unloaded"):
        copy = machine.put(f".lmstudio/models/maker/{name}", model) / "model.safetensors"
        copy.write_bytes(copy.read_bytes()[:-4] + struct.pack("f", len(name)))
    first, edited = (f"{SECRET} {filler(80)}" for _ in range(2))
    agents = {"messages": [user(filler(160))], "max_tokens": 2, "model": "maker/loaded"}
    state = machine.folder / "home/cache/state"
    with machine.serve("--tuning", "off", "--max-tokens", 2) as server:
        for name in ("maker/unloaded", "maker/loaded"):
            assert ask(server, "chat", first, model=name)["tokens"] == 2
        server.http.post(CHAT, json=agents)
        needle = secret_tokens(server)
    assert len({path.parent for path in files_with(state, needle)}) == 2

    with machine.serve("--tuning", "off", "--max-tokens", 2) as server:
        ask(server, "chat", edited, model="maker/loaded")
        assert len(get(server, "trees")[0]["prefixes"]) > 2
        post(server, "delete-chat", id="chat")
        assert len(get(server, "trees")[0]["prefixes"]) == 1
        assert files_with(state, needle) == []
        assert counts(server.http.post(CHAT, json=agents).json())[1] > 128
    assert files_with(state, needle) == []


def test_a_chat_that_is_deleted_while_it_is_answered_leaves_nothing(scripted):
    with scripted("--step-ms", 10) as server:
        begin(server, "chat", f"{SECRET} {filler(200)} {server.play(say('Endless ' * 900))}")
        wait_for(lambda: server.totals()["completion_tokens"] > 0)
        post(server, "delete-chat", id="chat")
        assert get(server, "chats") == get(server, "replies") == get(server, "trees")[0]["prefixes"] == []


def test_a_chat_whose_state_has_no_tag_takes_the_whole_cache_with_it(serve):
    content = f"{SECRET} {filler(80)}"
    with serve("--max-tokens", 2) as server:
        server.ask(CHAT, content, 2)
        ask(server, "chat", "Hello")
        needle = secret_tokens(server)
    with closing(sqlite3.connect(server.folder / "home/data/app.sqlite")) as database, database:
        database.execute("UPDATE chats SET tagged = 0")  # as the first release left it
    assert files_with(server.folder / "home/cache/state", needle)
    with serve() as server:
        assert SECRET in server.http.get("/app/trees").text
        post(server, "delete-chat", id="chat")
        assert get(server, "trees")[0]["prefixes"] == []
    assert files_with(server.folder / "home/cache/state", needle) == []


def test_a_deleted_chat_leaves_the_database_file(machine):
    """Rows that grow are moved between SQLite's pages, which can leave copies behind."""
    draw = random.Random(98)
    ids = set()
    with machine.serve() as server:
        for _ in range(120):
            ids.add(id := str(draw.randrange(20)))
            ask(server, id, f"<{id} {SECRET}>" * draw.choice([2, 10, 30, 60, 400]))
        for id in ids:
            post(server, "delete-chat", id=id)
            assert files_with(machine.database.parent, f"<{id} {SECRET}>".encode()) == []
