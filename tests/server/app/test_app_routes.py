"""The routes behind the interface, and what they store."""

import json
import re
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from harness import CHAT, say, system, user, wait_for
from routes import ask, begin, events, get, post

AWKWARD = 'Robert\'); DROP TABLE chats;-- <b>é</b> \0 "𝄞" ?1'
CHANGES = ["download", "tune", "cancel", "discard", "choose", "unload", "remove", "connect", "disconnect", "find"]
CHANGES += ["settings", "ask", "stop", "show-version", "rename-chat", "delete-chat", "search-chats"]
CHANGES += ["config", "preview", "browse", "add-place", "forget-place", "hub-token"]


def installed(server, name):
    post(server, "download", name=name)
    ended = ("done", "failed")
    return wait_for(lambda: next((i for i in get(server, "activity")["installations"] if i["stage"] in ended), None))


def test_the_page_is_whole_and_only_its_data_needs_the_key(machine):
    with machine.serve("--api-key", "secret") as server:
        page = server.http.get("/")
        assert "default-src 'self'" in page.headers["content-security-policy"]
        assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
        files = {path: server.http.get(path) for path in re.findall(r'(?:src|href)="([^"]+)"', page.text)}
        [style] = [file.text for path, file in files.items() if path.endswith(".css")]
        files |= {path: server.http.get(path) for path in re.findall(r"url\(([^)]+)\)", style)}
        assert all(path.startswith("/assets/") and file.status_code == 200 for path, file in files.items())
        fonts = [file.content for path, file in files.items() if path.endswith(".woff2")]
        assert fonts and all(int.from_bytes(font[8:12]) == len(font) for font in fonts)  # its header has its length

        assert [server.http.get(f"/app/{route}").status_code for route in ("chats", "events")] == [401, 401]
        assert server.http.get("/app/chats", headers={"Authorization": "Bearer secret"}).json() == []


def test_no_other_origin_can_read_or_change_anything(machine):
    with machine.serve("--allow-origin", "http://allowed.test") as server:
        for origin in ["http://allowed.test", "http://other.test", "null", "http://127.0.0.1:1"]:
            headers = {"Origin": origin, "Content-Type": "text/plain"}
            for route in CHANGES:
                assert server.http.post(f"/app/{route}", content='{"name":"pi"}', headers=headers).status_code == 403
            for route in ("chats", "events", "export"):
                assert server.http.get(f"/app/{route}", headers=headers).status_code == 403
        assert server.http.get("/app/chats", headers={"Host": "rebound.test"}).status_code == 403
        assert [server.http.get(f"/app/{route}").status_code for route in ("remove", "connect")] == [405, 405]
        assert server.http.post("/app/settings", json={}, headers={"Origin": server.url}).status_code == 200
    assert not machine.hub.requests and not list(machine.home.iterdir())


def test_a_model_is_downloaded_used_and_removed(machine, recommended):
    name = recommended["name"]
    with machine.serve("--tuning", "off", *recommended["options"]) as server:
        library = get(server, "library")
        assert [offer["name"] for offer in library["offers"] if offer["recommended"]] == [name]
        assert library["models"] == [] and "download one" in post(server, "connect", 400, name="claude")

        assert installed(server, name)["model"] == name
        assert get(server, "library")["served"] == [{"name": name, "context": 256, "vision": False}]
        server.ask(CHAT, "Hello", limit=2, model=name)
        [hosted] = get(server, "activity")["hosted"]
        assert hosted["name"] == name and hosted["status"]["totals"]["requests"] == 1 and hosted["step_bytes"] > 0

        post(server, "remove", name=name)
        assert get(server, "library")["models"] == [] and get(server, "activity")["installations"] == []
        assert not list(machine.home.rglob("*.gguf"))


def test_a_name_is_never_taken_for_a_path(machine, gguf):
    theirs = machine.home / ".lmstudio/models/maker/tiny/tiny-F32.gguf"
    loose = machine.home / "loose.gguf"
    theirs.parent.mkdir(parents=True)
    for file in (theirs, loose):
        file.write_bytes(gguf.read_bytes())
    with machine.serve() as server:
        for name in [str(loose), "~/loose.gguf", "../loose.gguf", "../../x/y", "--help", ""]:
            for route in ["download", "tune", "choose", "remove", "connect"]:
                post(server, route, 400, name=name)
        [found] = get(server, "library")["models"]
        assert not found["removable"] and "LM Studio" in post(server, "remove", 400, name=found["name"])
        assert get(server, "activity")["installations"] == []
    assert theirs.exists() and loose.exists() and not machine.hub.requests


def test_an_agent_is_connected_and_disconnected(machine, gguf):
    settings = machine.home / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text('{"theme": "dark"}\n')
    with machine.serve(gguf, "--tuning", "off") as server:

        def connected():
            return [agent["name"] for agent in get(server, "agents") if agent["connected"]]

        assert post(server, "connect", name="claude") == {"files": [str(settings)]}
        assert json.loads(settings.read_text())["env"]["ANTHROPIC_BASE_URL"] == server.url
        assert connected() == ["claude"]
        post(server, "disconnect", name="claude")
        assert connected() == [] and settings.read_text() == '{"theme": "dark"}\n'


@pytest.mark.parametrize("agent", ["claude", "cline", "codex", "hermes", "opencode", "pi"])
def test_an_agent_points_here_only_while_its_settings_do(machine, model, agent):
    def model_of(server):
        return next(one["model"] for one in get(server, "agents") if one["name"] == agent and one["connected"])

    machine.put(".lmstudio/models/maker/tiny", model)
    with machine.serve_plainly("--api-key", "secret") as server:
        server.http.headers["Authorization"] = "Bearer secret"
        files = [Path(file) for file in post(server, "connect", name=agent)["files"]]
        assert model_of(server) == "maker/tiny"
        texts = {file: file.read_text() for file in files}
        for edit, expected in [
            (("127.0.0.1", "localhost"), "maker/tiny"),
            (("3600", "1800"), "maker/tiny"),
            ((f":{server.port}", f":{server.port}1"), None),
            (("secret", "other"), None),
            (("maker/tiny", "maker/gone"), None),
        ]:
            for file, text in texts.items():
                file.write_text(text.replace(*edit))
            assert model_of(server) == expected, edit


def test_the_stream_begins_with_every_topic_and_goes_on_with_changes(machine):
    with machine.serve() as server:
        with server.http.stream("GET", "/app/events") as stream:
            lines, first = stream.iter_lines(), {}
            while len(first) < 10:
                event = json.loads(next(lines))
                first.setdefault(event["topic"], event["value"])
        assert all(first[topic] == get(server, topic) for topic in first.keys() - {"activity", "library"})
        with events(server) as until:
            until("settings")
            post(server, "settings", theme="dark")
            assert until("settings") == {"theme": "dark"}


def test_the_tree_shows_what_two_conversations_share(scripted):
    with scripted() as server:
        preamble = system("Shared words. " + "0123456789" * 50)
        for opening in ("Alpha", "Beta"):
            server.ask(CHAT, [preamble, user(f"{opening} {'9876543210' * 20} {server.play(say('Done.'))}")])
        [tree] = get(server, "trees")
    trunk, *branches = tree["prefixes"]
    assert "Shared" in trunk["opening"] and trunk["end"] >= 384 and trunk["memory_bytes"] > 0
    assert sorted(branch["opening"][:4] for branch in branches if branch["parent"] == 0) == ["Alph", "Beta"]


def test_chats_and_settings_outlast_the_server(machine):
    with machine.serve() as server:
        for id in ("first", "second", "third"):
            assert "no model" in ask(server, id, AWKWARD)["error"]
        post(server, "delete-chat", id="second")
        post(server, "settings", theme="dark", instructions=AWKWARD)
        post(server, "settings", temperature=0.5)
    with machine.serve() as server:
        assert [chat["id"] for chat in get(server, "chats")] == ["third", "first"]
        first = get(server, "chats/first")
        assert (first["title"], first["messages"][0]) == (AWKWARD, user(AWKWARD))
        assert get(server, "export") == [get(server, "chats/third"), first]
        assert get(server, "chats/second") is None
        assert get(server, "settings") == {"theme": "dark", "instructions": AWKWARD, "temperature": 0.5}
    assert machine.database.stat().st_mode & 0o077 == 0


def test_a_refused_write_changes_nothing(machine):
    with machine.serve() as server:
        ask(server, "chat", "Hello")
        before = get(server, "chats/chat")
        assert "16 MiB" in begin(server, "chat", "x" * (16 << 20), 400, parent=1)
        assert "title" in begin(server, "other", "Hello", 400, title="x" * 2000)
        assert "id must be" in begin(server, "../chat", "Hello", 400)
        assert "question.content" in post(server, "ask", 400, id="chat", model="", question={"content": 7})
        for parent in (0, 2):
            assert "parent" in begin(server, "chat", "Hello", 400, parent=parent)
        assert "parent" in post(server, "ask", 400, id="new", title="No question", model="")
        assert "message" in post(server, "show-version", 400, id="chat", message=2)
        assert get(server, "export") == [before]

        assert "temperature" in post(server, "settings", 400, theme="dark", temperature="hot")
        assert "not a setting" in post(server, "settings", 400, colour="red")
        assert get(server, "settings") == {}


def test_a_file_that_the_first_release_wrote_opens_whole(machine):
    machine.database.parent.mkdir(parents=True)
    with closing(sqlite3.connect(machine.database)) as database:
        database.executescript(Path(__file__).with_name("schema_1.sql").read_text())
        settings = {name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")}
        chats = database.execute("SELECT * FROM chats ORDER BY updated DESC").fetchall()
        [(model, updated, report)] = database.execute("SELECT * FROM tunings")
    assert len(settings) == 4 and len(chats) == 3
    for _ in ("before", "after the first write"):
        with machine.serve() as server:
            assert get(server, "settings") == settings
            assert get(server, "tunings") == [{"model": model, "updated": updated, "report": json.loads(report)}]
            assert [tuple(chat.values()) for chat in get(server, "chats")] == [chat[:4] for chat in chats]
            for id, *_, messages in chats:
                chat = get(server, f"chats/{id}")
                assert (chat["messages"], chat["shown"]) == (json.loads(messages), len(chat["messages"]) - 1)
            post(server, "settings", theme=settings["theme"])
    with machine.serve() as server:
        ask(server, id, "And then?", parent=chat["shown"])
        assert get(server, f"chats/{id}")["messages"][:-1] == [*chat["messages"], user("And then?")]


@pytest.mark.parametrize(("fault", "remedy"), [("newer", "update Hone"), ("damaged", "move it away")])
def test_a_file_that_cannot_be_read_is_refused_and_left_alone(machine, fault, remedy):
    with machine.serve() as server:
        ask(server, "chat", "Hello")
        if fault == "newer":
            with closing(sqlite3.connect(machine.database)) as database:
                database.execute("PRAGMA user_version = 1000")
        else:
            machine.database.write_bytes(b"Not a database. " * 100)
        before = machine.database.read_bytes()
        assert remedy in server.http.get("/app/chats").json()["error"]["message"]
        assert remedy in begin(server, "chat", "Again", 500, parent=1)
        with server.http.stream("GET", "/app/events") as stream:
            assert remedy in next(line for line in stream.iter_lines() if '"topic":"chats"' in line)
        assert server.http.get("/health").status_code == 200
    assert machine.database.read_bytes() == before


def test_a_kill_during_writes_loses_nothing_that_was_saved(machine):
    """Wherever the kill falls, each chat is whole, and has every question that was acknowledged."""
    saved = dict.fromkeys(["a", "b", "c"], 0)

    def content(id, turn):
        return f"{id}{turn} " * 30_000

    def write(server, id, enough):
        try:
            while True:
                begin(server, id, content(id, saved[id]), title=id, parent=2 * saved[id] - 1)
                saved[id] += 1
                enough.release()
                post(server, "stop", id=id)
        except httpx.TransportError:
            pass

    for kill in range(4):
        server = machine.serve().__enter__()
        try:
            for id in saved:
                questions = (get(server, f"chats/{id}") or {"messages": []})["messages"][::2]
                assert saved[id] <= len(questions) <= saved[id] + 1
                assert questions == [user(content(id, turn)) for turn in range(len(questions))]
                saved[id] = len(questions)
            enough = threading.Semaphore(0)
            writers = [threading.Thread(target=write, args=(server, id, enough)) for id in saved]
            for writer in writers:
                writer.start()
            assert all(enough.acquire(timeout=120) for _ in range(2 + kill))
        finally:
            server.process.kill()
            server.process.wait()
        for writer in writers:
            writer.join()
    with closing(sqlite3.connect(machine.database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_hone_app_starts_a_server_or_finds_one_and_opens_the_browser(machine):
    opener = machine.home / "bin/xdg-open"
    opener.parent.mkdir()
    opener.write_text('#!/bin/sh\necho "opened $1"\n')
    opener.chmod(0o755)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(machine.command("app", "--attached", "--port", "0"), **pipes) as first:
        url = first.stdout.readline().strip()
        assert "<title>Hone</title>" in httpx.get(url, trust_env=False, timeout=120).text
        second = subprocess.run(machine.command("app", "--browser", "--port", url.split(":")[-1]), timeout=120, **pipes)
        assert (second.returncode, second.stdout) == (0, f"{url}\nopened {url}\n")
        first.stdin.close()
        assert first.wait(120) == 0
