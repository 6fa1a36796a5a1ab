"""The log's line for each request, and who is let in."""

import json

import pytest
from harness import CHAT, Server, assistant, body, filler, left_open, message_of, say, system, user, wait_for


def last_line(server):
    return server.log.read_text().splitlines()[-1]


def test_a_line_explains_each_miss_and_holds_no_text(scripted):
    with scripted() as server:
        opening = [system("Secret " + filler(600)), user(server.play(say("Secret " + filler(100)), say("No.")))]
        first = server.ask(CHAT, opening)
        line = last_line(server)
        assert f"POST {CHAT} 200" in line and "python-httpx" in line and "at 127.0.0.1 | tiny | waited 0." in line
        assert (
            "cache miss: the prompt is new" in line and f"{first['usage']['completion_tokens']} generated at " in line
        )

        server.ask(CHAT, [*opening, message_of(first), user("Sure?")])
        assert "cache miss" not in last_line(server)
        server.ask(CHAT, [*opening, assistant(message_of(first)["content"][:50] + "…"), user("Sure?")])
        assert "differs from a cached one" in last_line(server) and "in message 2" in last_line(server)

        asked = [user(filler(100) + server.play(say("Secret " + filler(100)), say("No.")))]
        server.ask(CHAT, [*asked, assistant(message_of(server.ask(CHAT, asked))["content"][:50] + "…"), user("Sure?")])
        assert "an earlier reply came back changed at token" in last_line(server)

        with left_open(server, body(CHAT, "Secret.", 8000, ignore_eos=True)):
            wait_for(lambda: server.http.get("/slots").json()[0]["is_processing"])
        wait_for(lambda: "cancelled" in last_line(server))
        server.http.post(CHAT, content=b'{"messages": "Secret')
        assert " 400 " in last_line(server) and "error: the body is not valid JSON" in last_line(server)
        server.http.post("/a%0A%1B[2Jb", json={})
        log = server.log.read_text()
    assert "Secret" not in log and "\x1b" not in log and len(log.splitlines()) == 9


def test_json_has_the_replys_own_figures_and_prompts_only_if_asked(hone, model, tmp_path):
    flags = ["--log-format", "json", "--log-prompts", "--log-file", tmp_path / "copy", "--mlock", "--tuning", "off"]
    with Server([hone, "serve", model, "--port", 0, *flags], tmp_path) as server:
        reply = server.ask(CHAT, "Tide\n" * 50, 60, logit_bias={70: 100})
        server.http.get("/v1/models", headers={"origin": "https://example.org"})
    assert server.log.read_text() == (tmp_path / "copy").read_text()
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    answered, refused = (line for line in lines if "path" in line)
    timings = reply["timings"]
    assert answered["prefill_per_s"] == pytest.approx(timings["prompt_per_second"], abs=0.01)
    assert (answered["model"], answered["read_tokens"], answered["finish"]) == ("tiny", timings["prompt_n"], "length")
    assert (answered["drafted_tokens"], answered["accepted_tokens"]) == (
        timings["draft_n"],
        timings["draft_n_accepted"],
    )
    assert 0 < answered["accepted_tokens"] <= answered["drafted_tokens"] and "Tide\nTide" in answered["prompt"]
    assert (refused["level"], refused["status"]) == ("warning", 403)
    assert "--allow-origin https://example.org" in refused["error"]


@pytest.mark.parametrize(
    ("headers", "api", "interface"),
    [
        ({"host": "host.docker.internal:8080"}, 200, 403),
        ({"host": "Host.Containers.Internal"}, 200, 403),
        ({"host": "hone.localhost"}, 200, 200),
        ({"host": "host.docker.internal", "origin": "http://host.docker.internal"}, 403, 403),
        ({"host": "host.docker.internal.example.org"}, 403, 403),
        ({"origin": "vscode-webview://1a2b"}, 200, 403),
        ({"origin": "app://obsidian.md"}, 200, 403),
        ({"origin": "tauri://localhost"}, 200, 403),
        ({"origin": "http://tauri.localhost"}, 200, 403),
        ({"origin": "http://tauri.localhost.example.org"}, 403, 403),
        ({"origin": "http://localhost:3000"}, 403, 403),
        ({"origin": "chrome-extension://abc"}, 403, 403),
        ({"origin": "null"}, 403, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, 403, 403),
    ],
)
def test_containers_and_apps_are_let_in_but_no_web_page(headers, api, interface, server):
    response = server.http.get("/v1/models", headers=headers)
    assert (response.status_code, server.http.get("/app/agents", headers=headers).status_code) == (api, interface)
    assert response.headers.get("access-control-allow-origin") == (headers.get("origin") if api == 200 else None)
    assert api == 200 or "--allow-" in response.json()["error"]["message"]
