"""The interface as a whole, and its Agents and Performance pages, in Chromium."""

import json
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from harness import CHAT, Server, filler, say, system, user
from pages import button, check_accessibility, replies, send, visit, wait_until
from routes import get, saved_messages

pytestmark = pytest.mark.full


def test_from_the_first_start_to_a_restart(machine, recommended, page, expect):
    with machine.serve(*recommended["options"]) as server:
        page.goto(server.url)
        offer = page.get_by_role("region", name="Recommended model")
        expect(offer).to_contain_text(recommended["title"])
        check_accessibility(page)

        machine.hub.token = "one that Hone lacks"
        button(offer, "Download and tune").click()
        expect(page.get_by_role("alert")).to_contain_text("add your Hugging Face token in Settings")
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


def test_a_wrong_key_is_named_and_no_tab_sees_anothers_stream(machine, page, expect):
    with machine.serve("--api-key", "secret") as server:
        page.goto(server.url)
        for wrong in ("wrong", "sécret"):
            page.get_by_label("API key").fill(wrong)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_have_text("that key is wrong")
        check_accessibility(page)
        page.get_by_label("API key").fill(" secret ")
        page.keyboard.press("Enter")
        expect(page.get_by_role("region", name="Catalogue")).to_be_visible()
        other = page.context.new_page()
        other.goto(server.url)
        expect(other.get_by_label("API key")).to_be_visible()
    with machine.serve("--api-key", "another", port=server.port):
        expect(page.get_by_text("It no longer takes the one that this tab had.")).to_be_visible()


def test_an_agent_that_no_longer_points_here_says_so(machine, gguf, page, expect):
    machine.put(".lmstudio/models/maker/tiny/tiny-F32.gguf", gguf)
    settings = machine.home / ".codex/config.toml"
    codex = page.get_by_role("listitem").filter(has_text="Codex")
    with machine.serve() as server:
        page.goto(f"{server.url}/#/agents")
        button(page, "Connect Codex").click()
        expect(codex.get_by_text("Connected")).to_be_visible()
        settings.write_text(settings.read_text().replace('model_provider = "hone"', 'model_provider = "openai"'))
        expect(codex).to_contain_text("No longer points here")
        check_accessibility(page)
        button(page, "Reconnect Codex").click()
        expect(codex.get_by_text("Connected")).to_be_visible()

        with Server(machine.command("serve", "--port", 0), machine.home) as moved:
            page.goto(f"{moved.url}/#/agents")
            expect(codex).to_contain_text("No longer points here")
            button(page, "Reconnect Codex").click()
            expect(codex.get_by_text("Connected")).to_be_visible()
            assert moved.url in settings.read_text()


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


@pytest.mark.parametrize("fixed", [False, True])
def test_a_chat_after_tuning_runs_a_model_that_was_loaded_after_it(machine, gguf, page, expect, fixed):
    file = machine.put(".lmstudio/models/maker/tiny/tiny-F32.gguf", gguf)
    with machine.serve(*[file] * fixed, "--tuning", "stored", "--max-tokens", 8) as server:
        page.goto(server.url)
        send(page, "Before")
        visit(page, "Performance")
        button(page, "Tune").click()
        expect(page.get_by_text("Writing a reply")).to_be_visible()
        visit(page, "Chat")
        expect(send(page, "After")).to_contain_text("token")
        # Kernels are chosen as a model loads, and its counters start then.
        assert get(server, "activity")["hosted"][0]["status"]["totals"]["requests"] == 1


def test_the_reading_plot_has_the_true_rate_of_long_steps(scripted, page, expect):
    step_seconds = 3
    with scripted("--step-ms", 1000 * step_seconds) as server:
        page.goto(f"{server.url}/#/performance")
        plot = page.get_by_role("figure").filter(has_text="Reading")
        expect(plot.locator(".reading")).to_have_text("0 tokens/s")
        request = threading.Thread(target=server.ask, args=(CHAT, filler(4096), 1))
        request.start()
        wait_until(page, lambda: not request.is_alive())
        expect(plot.locator(".reading")).to_have_text("0 tokens/s")

        peak = float(re.search(r"at most ([\d.]+)", plot.get_by_role("img").get_attribute("aria-label"))[1])
        heights = [
            100 - float(point.split(",")[1]) for point in plot.locator("polyline").get_attribute("points").split()
        ]
        rates = [peak * height / max(heights) for height in heights]
        reading = [index for index, rate in enumerate(rates) if rate > 0]
        assert reading == list(range(reading[0], reading[-1] + 1)) and len(reading) >= 3 * step_seconds
        totals = server.totals()
        assert 1e6 * totals["prefill_tokens"] / totals["prefill_microseconds"] <= peak + 1 <= 1024 / step_seconds + 2


# What reaches past the window, or past a box that hides it. Code, formulas and the tree scroll sideways by design.
CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((element) => {
  const box = element.getBoundingClientRect();
  const scrolls = ":is(pre, .formula.display, .canopy, .markdown table, .progress, .skip, .katex-mathml, svg) *, .skip";
  if (box.width === 0 || element.matches(scrolls) || !element.checkVisibility()) return false;
  const frame = element.parentElement.closest(".card, dialog, .draft, body").getBoundingClientRect();
  const own = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE);
  const clipped = own && element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0;
  return box.left < frame.left - 1 || box.right > frame.right + 1 || (clipped && !element.matches("h1, nav span"));
}).map((element) => element.outerHTML.slice(0, 150))"""


def test_every_page_can_be_read_and_used_at_400_pixels(machine, model, gguf, page, expect):
    def check():
        assert page.evaluate(CUT_OFF) == []
        check_accessibility(page)

    name = "a-maker-with-a-long-name/A-Model-With-A-Very-Long-Name-35B-A3B-Instruct-2507-GGUF"
    machine.put(f".lmstudio/models/{name}", model)
    machine.hub.files = {f"{name.split('/')[1]}-{quant}.gguf": gguf.read_bytes() for quant in ("Q4_K_M", "Q8_0")}
    machine.hub.listed = [{"id": "Org/Tiny"}]
    page.set_viewport_size({"width": 400, "height": 700})
    with machine.serve_plainly("--max-tokens", 20, "--tuning", "stored") as server:
        page.goto(server.url)
        expect(page.get_by_role("combobox", name="Model")).to_be_enabled()
        check()
        for text in ("A first chat", "With a second message " + "unbroken" * 20):
            send(page, text)
        button(page, "Regenerate").last.click()
        expect(page.get_by_role("group", name="Version 2 of 2")).to_be_visible()
        check()
        page.get_by_role("link", name="New chat").click()
        button(page, "Saved chats").click()
        check()
        page.get_by_role("link", name="A first chat").click()
        expect(replies(page)).to_have_count(2)

        visit(page, "Models")
        page.get_by_role("searchbox").fill("tiny")
        page.keyboard.press("Enter")
        button(page, "Files of Org/Tiny").click()
        machine.hub.faults = [{"cut": 1000}, {"status": 403}]
        page.get_by_role("button", name=re.compile("Download .*Q8_0")).click()
        expect(page.get_by_text("on the disk")).to_be_visible()
        check()
        button(page, "Add a file").click()
        expect(page.get_by_role("list", name="Folders and models")).to_be_visible()
        check()
        button(page, "Cancel").click()

        visit(page, "Agents")
        endless = {"messages": [user("Hello")], "stream": True, "max_tokens": 100_000, "ignore_eos": True}
        with server.http.stream("POST", CHAT, json=endless):
            expect(page.get_by_role("group", name="Running requests")).to_be_visible()
            check()
        visit(page, "Performance")
        expect(page.get_by_role("region", name="Hardware")).to_be_visible()
        button(page, "Tune").click()
        page.locator("summary").click()
        check()
        visit(page, "Settings")
        page.get_by_text("More settings").click()
        page.get_by_label("Context", exact=True).fill("4K")
        expect(page.get_by_role("status", name="Memory")).to_contain_text("less than now")
        check()


def test_what_the_first_release_stored_is_all_on_view(machine, gguf, page, expect):
    machine.put(".lmstudio/models/maker/tiny/tiny-F32.gguf", gguf)
    machine.database.parent.mkdir(parents=True)
    (machine.folder / "home/cache").mkdir()
    with closing(sqlite3.connect(machine.database)) as database:
        database.executescript(Path(__file__).with_name("schema_1.sql").read_text())
        chats = database.execute("SELECT title, messages FROM chats").fetchall()
    with machine.serve() as server:
        page.goto(server.url)
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        for title, messages in chats:
            page.get_by_role("link", name=title, exact=True).click()
            expect(page.get_by_role("heading", level=1)).to_have_text(title)
            expect(page.get_by_role("article")).to_have_count(len(json.loads(messages)))
        expect(button(page, "Think")).to_have_attribute("aria-pressed", "false")
        button(page, "Chat options").click()
        expect(page.get_by_label("Instructions")).to_have_value("Réponds en français.\nBe brief.")
        expect(page.get_by_label("Temperature")).to_have_value("0.7")
        button(page, "Cancel").click()
        visit(page, "Performance")
        expect(page.get_by_text("Writing a reply")).to_be_visible()
