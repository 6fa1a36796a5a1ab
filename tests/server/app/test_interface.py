"""The interface in Chromium. Every state that a test looks at must pass axe, in both themes."""

import json
import re
import shutil
import site
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import CHAT, filler, say, system, user

pytestmark = pytest.mark.full

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PATIENCE_MS = 300_000


@pytest.fixture(scope="module")
def playwright(environment):
    site.addsitedir(next(environment(HERE / "environment.yml").glob("lib/python3.*/site-packages")))
    from playwright import sync_api

    sync_api.expect.set_options(timeout=PATIENCE_MS)
    return sync_api


@pytest.fixture(scope="module")
def expect(playwright):
    return playwright.expect


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails a test whose page throws, breaks its own policy or asks for anything from elsewhere."""
    faults = []
    with browser.new_context(reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield context.new_page()
    assert faults == []


def check_accessibility(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate((ROOT / "app/web/node_modules/axe-core/axe.min.js").read_text())
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        violations = page.evaluate("axe.run().then((results) => results.violations)")
        assert [(v["id"], node["html"], node["failureSummary"]) for v in violations for node in v["nodes"]] == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def visit(page, title):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()


def replies(page):
    return page.get_by_role("article", name="Reply")


def send(page, text):
    """Returns the reply, once it is complete."""
    before = replies(page).count()
    page.get_by_role("combobox", name="Model", disabled=False).wait_for()
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")
    reply = replies(page).nth(before)
    reply.and_(page.locator("[aria-busy=false]")).wait_for()
    return reply


def saved_messages(server):
    chats = server.http.get("/app/chats").json()
    return [server.http.get(f"/app/chats/{chat['id']}").json()["messages"] for chat in chats]


def wait_until(page, condition):
    for _ in range(PATIENCE_MS // 200):
        if condition():
            return
        page.wait_for_timeout(200)
    pytest.fail("timed out")


def test_from_the_first_start_to_a_restart(machine, recommended, page, expect):
    with machine.serve(*recommended["options"]) as server:
        page.goto(server.url)
        offer = page.get_by_role("region", name="Recommended model")
        expect(offer).to_contain_text(recommended["title"])
        check_accessibility(page)

        machine.hub.token = "one that Hone lacks"
        button(offer, "Download and tune").click()
        expect(page.get_by_role("alert")).to_contain_text("HF_TOKEN")
        check_accessibility(page)
        machine.hub.token = None
        button(page, "Try again").click()
        expect(page.get_by_text("Tuned for this machine, and ready.")).to_be_visible()
        check_accessibility(page)

        page.get_by_role("link", name="See the tuning").click()
        page.get_by_text("Each kernel", exact=False).last.click()
        [tuning] = server.http.get("/app/tunings").json()
        expect(page.get_by_role("rowheader")).to_have_count(len(tuning["report"]["kernels"]))
        expect(page.get_by_role("region", name="Hardware")).to_contain_text("GB/s")
        check_accessibility(page)

        visit(page, "Chat")
        button(page, "Chat options").click()
        page.get_by_label("Temperature").fill("0")
        check_accessibility(page)
        button(page, "Save").click()
        check_accessibility(page)
        expect(send(page, "Hello there")).to_contain_text("tokens/s")
        shown = replies(page).locator(".markdown").inner_text()
        direct = server.http.post(CHAT, json={"messages": [user("Hello there")], "temperature": 0}).json()
        wait_until(page, lambda: "ending" in saved_messages(server)[0][-1])
        assert saved_messages(server)[0][-1]["content"] == direct["choices"][0]["message"]["content"]

        visit(page, "Agents")
        button(page, "Connect Claude Code").click()
        expect(button(page, "Disconnect Claude Code")).to_be_visible()
        variables = json.loads((machine.home / ".claude/settings.json").read_text())["env"]
        assert (variables["ANTHROPIC_BASE_URL"], variables["ANTHROPIC_MODEL"]) == (server.url, recommended["name"])
        check_accessibility(page)
    expect(page.get_by_text("The server is starting, or has stopped.")).to_be_visible()

    with machine.serve(*recommended["options"]) as server:
        page.goto(server.url)
        page.get_by_role("link", name="Hello there").click()
        expect(replies(page).locator(".markdown")).to_have_text(shown, use_inner_text=True)
        visit(page, "Performance")
        expect(page.get_by_text("Writing a reply")).to_be_visible()
        visit(page, "Agents")
        button(page, "Disconnect Claude Code").click()
        expect(button(page, "Connect Claude Code")).to_be_visible()
        assert not (machine.home / ".claude/settings.json").exists()

        visit(page, "Models")
        button(page, f"Delete {recommended['name']}").click()
        button(page, "Delete").click()
        expect(offer).to_be_visible()


def test_markdown_is_shown_and_markup_stays_text(scripted, page, expect):
    markup = '<img src="/picture" onerror="document.title=1"> <script>document.title=1</script>'
    answer = (
        f"## Plan\n\n1. **Bold** and `a < b` &amp; more\n\n{markup}\n\n[run](javascript:document.title=1) "
        "![chart](/chart.png) [docs](https://docs.test/page)\n\n| A | B |\n|--:|---|\n| 1 | 2 |\n\n"
        f"```python\ndef f():\n    return '{markup}'\n```"
    )
    with scripted() as server:
        page.goto(server.url)
        reply = send(page, f"<i>Hi</i> {server.play(say(answer, thought='A private thought.'))}")
        expect(reply.locator("ol > li")).to_have_text("Bold and a < b & more")
        expect(reply.get_by_role("cell", name="1")).to_have_css("text-align", "right")
        expect(reply.locator("pre .hljs-keyword")).to_have_text(["def", "return"])
        expect(reply.get_by_text(markup, exact=True)).to_be_visible()
        expect(reply.get_by_role("link")).to_have_text(["docs"])
        expect(page.locator("main :is(img, script, i)")).to_have_count(0)
        expect(page).to_have_title(re.compile("^<i>Hi</i>"))

        expect(reply.get_by_text("A private thought.")).to_be_hidden()
        reply.get_by_text("Reasoning").press("Enter")
        expect(reply.get_by_text("A private thought.")).to_be_visible()
        check_accessibility(page)


def test_a_file_name_stays_text(machine, gguf, page, expect):
    file = machine.home / ".lmstudio/models/maker/<b>bold/<img src=x>-F32.gguf"
    file.parent.mkdir(parents=True)
    shutil.copy(gguf, file)
    with machine.serve("--api-key", "secret") as server:
        page.goto(f"{server.url}/#/models")
        page.get_by_label("API key").fill("secret")
        check_accessibility(page)
        page.keyboard.press("Enter")
        expect(page.get_by_role("region", name="On this machine")).to_contain_text("<")
        expect(page.locator("main :is(img, b)")).to_have_count(0)


def test_stop_edit_regenerate_rename_and_delete(scripted, page, expect):
    with scripted("--step-ms", 10) as server:
        page.goto(server.url)
        page.get_by_role("combobox", name="Model", disabled=False).wait_for()
        page.keyboard.type(server.play(say("Endless " * 900)) + "\n")
        expect(replies(page)).to_contain_text("Endless")
        page.keyboard.press("Escape")
        expect(replies(page)).to_contain_text("Stopped")
        wait_until(page, lambda: server.http.get("/status").json()["sessions"] == [])

        edited = server.play(say("First try."))
        button(page, "Edit").press("Enter")
        page.get_by_label("Edit the message").fill(edited)
        button(page, "Save and send").click()
        expect(replies(page)).to_contain_text("First try.")
        expect(button(page, "Regenerate")).to_be_visible()
        requests = server.http.get("/status").json()["totals"]["requests"]
        button(page, "Regenerate").click()
        wait_until(page, lambda: server.http.get("/status").json()["totals"]["requests"] > requests)
        wait_until(page, lambda: saved_messages(server)[0][-1].get("ending") == "stop")
        assert [message["content"] for message in saved_messages(server)[0]] == [edited, "First try."]
        expect(button(page, "Regenerate")).to_be_visible()

        expect(send(page, filler(20_000)).get_by_role("alert")).to_contain_text("too long")
        button(page, "Rename the chat").click()
        page.get_by_label("Title").fill("Renamed")
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Renamed")).to_be_visible()
        button(page, "Delete the chat").click()
        button(page, "Delete").click()
        expect(page.get_by_role("heading", name="New chat")).to_be_visible()
        assert saved_messages(server) == []


def test_two_windows_on_one_chat_lose_nothing(scripted, page, expect):
    with scripted() as server:
        page.goto(server.url)
        send(page, server.play(say("One."), say("Two.")))
        wait_until(page, lambda: "ending" in saved_messages(server)[0][-1])
        other = page.context.new_page()
        other.goto(page.url)
        expect(replies(other)).to_have_count(1)
        send(page, "Left")
        send(other, "Right")
        wait_until(page, lambda: sorted(chat[2]["content"] for chat in saved_messages(server)) == ["Left", "Right"])


def contents(server):
    return [[message["content"] for message in chat] for chat in saved_messages(server)]


def second_window(page):
    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_role("combobox", name="Model", disabled=False).wait_for()
    return other


def test_an_edit_or_a_regeneration_that_fails_replaces_nothing(scripted, page, expect):
    with scripted() as server:
        page.goto(server.url)
        first = server.play(say("One."), say("Two."))
        send(page, first)
        send(page, "More")
        good = [[first, "One.", "More", "Two."]]
        wait_until(page, lambda: contents(server) == good)

        too_long = filler(20_000)
        button(page, "Edit").first.press("Enter")
        page.get_by_label("Edit the message").fill(too_long)
        button(page, "Save and send").click()
        expect(page.get_by_role("alert")).to_contain_text("too long")
        assert replies(page).locator(".markdown:visible").all_inner_texts() == ["One.", "Two."]
        expect(page.get_by_label("Edit the message")).to_have_value(too_long)
        check_accessibility(page)
        button(page, "Cancel").click()

        with server.held():
            button(page, "Regenerate").click()
            wait_until(page, lambda: server.http.get("/status").json()["sessions"])
            assert contents(server) == good
            button(page, "Stop").click()
            expect(replies(page).last).to_contain_text("Two.")

        [script] = server.folder.glob("s*.1")
        script.unlink()
        script.mkdir()  # so that the step fails
        button(page, "Regenerate").click()
        expect(page.get_by_role("alert")).to_contain_text("nothing was replaced")
        page.reload()
        expect(replies(page).locator(".markdown:visible")).to_have_text(["One.", "Two."])
        assert contents(server) == good


def test_options_saved_in_an_older_window_keep_what_it_did_not_edit(scripted, page, expect):
    with scripted() as server:
        page.goto(f"{server.url}/#/chat")
        other = second_window(page)
        button(page, "Chat options").click()
        page.get_by_label("Temperature").fill("0.5")

        button(other, "Chat options").click()
        other.get_by_label("Instructions").fill("Be brief.")
        button(other, "Save").click()
        wait_until(page, lambda: server.http.get("/app/settings").json().get("instructions"))
        button(page, "Save").click()
        wait_until(page, lambda: server.http.get("/app/settings").json().get("temperature"))
        assert server.http.get("/app/settings").json() == {"instructions": "Be brief.", "temperature": 0.5}

        button(other, "Chat options").click()
        expect(other.get_by_label("Temperature")).to_have_value("0.5")


def test_a_chat_deleted_in_one_window_does_not_come_back_from_another(scripted, page, expect):
    with scripted() as server:
        page.goto(server.url)
        send(page, server.play(say("One."), say("Two.")))
        wait_until(page, lambda: "first_token_ms" in saved_messages(server)[0][-1])
        other = second_window(page)
        button(other, "Delete the chat").click()
        button(other, "Delete").click()
        expect(other.get_by_role("heading", name="New chat")).to_be_visible()

        page.get_by_role("textbox", name="Message").fill("Still there?")
        page.keyboard.press("Enter")
        expect(
            page.get_by_text("another window deleted this chat").or_(replies(page).nth(1).get_by_text("Two."))
        ).to_be_visible()
        assert saved_messages(server) == []
        expect(page.get_by_role("heading", name="New chat")).to_be_visible()
        expect(page.get_by_role("textbox", name="Message")).to_have_value("Still there?")
        assert server.http.get("/app/trees").json()[0]["prefixes"] == []


def test_a_reply_that_runs_when_the_server_stops_is_saved(serve, page, expect):
    with serve("--drain", 1, "--threads", 1) as server:
        server.http.post("/app/settings", json={"temperature": 0, "reasoning": False})  # so that it goes on and on
        page.goto(server.url)
        page.get_by_role("combobox", name="Model", disabled=False).wait_for()
        page.evaluate("navigator.clipboard.writeText = async (text) => (window.copied = text); 0")
        page.keyboard.type("Hello\n")
        expect(replies(page).locator(".markdown")).not_to_be_empty()
    button(page, "Copy the reply").click()
    with closing(sqlite3.connect(server.folder / "home/data/app.sqlite")) as database:
        [(messages,)] = database.execute("SELECT messages FROM chats")
    assert json.loads(messages)[-1]["content"] == page.evaluate("window.copied")
    expect(page.get_by_text("not saved")).to_have_count(0)


def test_live_sessions_and_their_tree(scripted, page, expect):
    with scripted("--step-ms", 50) as server:
        preamble = system("Shared words. " + filler(600))
        server.ask(CHAT, [preamble, user(f"Alpha {filler(200)} {server.play(say('Done.'))}")])
        messages = [preamble, user(f"Beta {filler(200)} {server.play(say('Endless ' * 800))}")]
        page.goto(f"{server.url}/#/agents")
        with server.http.stream("POST", CHAT, json={"messages": messages, "stream": True}):
            expect(page.locator(".stretch.shared")).to_contain_text("Shared")
            expect(page.locator(".stretch.own")).to_contain_text("Alpha")
            expect(page.locator(".stretch.live")).to_contain_text("Beta")
            expect(page.get_by_role("row", name="#2")).to_contain_text("Writing")
            check_accessibility(page)
        expect(page.get_by_text("No request is running")).to_be_visible()


def test_images_are_pasted_dropped_and_kept(machine, seeing_model, page, expect):
    from tiny_vision import encoded, file_of, picture

    def hand_over(event, contents):
        script = """(box, [event, base64]) => {
          const data = new DataTransfer();
          const bytes = Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
          data.items.add(new File([bytes], "a.png", {type: "image/png"}));
          const fields = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
          box.dispatchEvent(new (event === "paste" ? ClipboardEvent : DragEvent)(event, fields));
        }"""
        page.get_by_role("textbox", name="Message").evaluate(script, [event, encoded(contents)])

    images = page.get_by_role("list", name="Images").get_by_role("img")
    with machine.serve(seeing_model, "--tuning", "off", "--image-max-tokens", 16) as server:
        page.goto(server.url)
        expect(button(page, "Add images")).to_be_visible()
        hand_over("paste", b"not an image")
        expect(page.get_by_text("is not an image that can be read")).to_be_visible()
        for count, (event, size) in enumerate([("paste", (64, 64)), ("paste", (90, 60)), ("drop", (2600, 2000))], 1):
            hand_over(event, file_of(picture(*size)))
            expect(images).to_have_count(count)
        button(page, "Remove image 1").click()
        check_accessibility(page)
        expect(send(page, "What are these?")).to_contain_text("token")
        assert server.totals()["encoded_images"] == 2

        page.reload()
        expect(images).to_have_count(2)
        assert images.evaluate_all("(all) => all.map((one) => one.naturalHeight)") == [60, 1797]
        check_accessibility(page)
