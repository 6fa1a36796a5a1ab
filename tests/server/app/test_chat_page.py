"""The Chat page, in Chromium."""

import json
import re

import pytest
from harness import CONTEXT, filler, say
from pages import button, check_accessibility, replies, second_window, send, visit, wait_until
from routes import ask, contents, get, saved_messages, stored

pytestmark = pytest.mark.full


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
        expect(page.locator("article :is(img, script, i)")).to_have_count(0)
        expect(page).to_have_title(re.compile("^<i>Hi</i>"))

        expect(reply.get_by_text("A private thought.")).to_be_hidden()
        reply.get_by_text("Reasoning").press("Enter")
        expect(reply.get_by_text("A private thought.")).to_be_visible()
        check_accessibility(page)


def test_maths_is_set_and_money_and_code_are_not(scripted, page, expect):
    answer = (
        r"So $a_1 * b_1$ and \(\vec{x}^2\) cost $5 and $6, or `$c$`, and $\nosuch$."
        "\n"
        r"$$"
        "\n"
        r"y"
        "\n"
        "=\n"
        r"- \frac{1}{2} \sqrt{z}"
        "\n"
        r"$$"
        "\n\n"
        r"\[ \href{https://docs.test}{\sum_i} \includegraphics{/picture} \]"
    )
    with scripted() as server:
        page.goto(server.url)
        reply = send(page, server.play(say(answer)))
        expect(reply.locator(".formula:not(.display) annotation")).to_have_text(["a_1 * b_1", r"\vec{x}^2"])
        expect(reply.locator(".formula.display")).to_have_count(2)
        expect(reply.locator(".formula.display mfrac")).to_have_count(1)
        expect(reply.locator("code")).to_have_text(["$c$", r"\nosuch"])
        expect(reply).to_contain_text("cost $5 and $6")
        expect(reply.locator("a, img, li")).to_have_count(0)
        assert page.evaluate("document.fonts.load('italic 1em KaTeX_Math').then((fonts) => fonts.length)") == 1
        check_accessibility(page)


def answers(page):
    return replies(page).locator(".markdown:visible")


def test_earlier_versions_are_kept_with_what_followed_them(scripted, page, expect):
    with scripted() as server:
        page.goto(server.url)
        send(page, server.play(say("One."), say("Two.")))
        send(page, "More")
        [script] = server.folder.glob("s*.0")
        script.write_text(say("Another."))
        button(page, "Regenerate").first.click()
        expect(answers(page)).to_have_text(["Another."])
        expect(page.get_by_role("group", name="Version 2 of 2")).to_be_visible()
        check_accessibility(page)
        button(page, "Earlier version").click()
        expect(answers(page)).to_have_text(["One.", "Two."])

        button(page, "Edit").last.press("Enter")
        page.get_by_label("Edit the message").fill(server.play(say("Edited.")))
        button(page, "Save and send").click()
        expect(answers(page)).to_have_text(["One.", "Edited."])
        page.get_by_role("article", name="You").last.get_by_role("button", name="Earlier version").click()
        expect(answers(page)).to_have_text(["One.", "Two."])
        page.reload()
        expect(answers(page)).to_have_text(["One.", "Two."])

        [script] = server.folder.glob("s*.1")
        script.unlink()
        script.mkdir()  # so that the step fails
        button(page, "Regenerate").last.click()
        expect(replies(page).last.get_by_role("alert")).to_be_visible()
        button(page, "Earlier version").last.click()
        expect(answers(page)).to_have_text(["One.", "Two."])


def test_a_search_leads_to_the_message_even_in_an_earlier_version(scripted, page, expect):
    with scripted() as server:
        ask(server, "fruit", server.play(say("A ripe Pêche, perhaps.")), title="Fruit")
        ask(server, "fruit", server.play(say("An apple.")), parent=-1)
        ask(server, "other", server.play(say("Nothing.")), title="Other")
        page.goto(server.url)
        found = page.get_by_role("navigation", name="Saved chats").get_by_role("link")
        expect(found).to_have_count(2)
        page.get_by_label("Search chats").fill("PÊCHE")
        expect(found).to_have_text(["FruitA ripe Pêche, perhaps."])
        found.click()
        expect(answers(page)).to_have_text(["A ripe Pêche, perhaps."])
        check_accessibility(page)
        page.get_by_label("Search chats").fill("plum")
        expect(page.get_by_text("No chat has these words")).to_be_visible()


def test_one_chat_or_all_are_exported(scripted, page, expect):
    def saved(pressed):
        with page.expect_download() as download:
            button(page, pressed).click()
        return download.value.suggested_filename, download.value.path().read_text()

    with scripted() as server:
        questions = [server.play(say(answer, "Hm.")) for answer in ("First.", "Second.")]
        for question in questions:
            model = ask(server, "chat", question, title="Zoë", parent=-1)["model"]
        page.goto(f"{server.url}/#/chat/chat")
        button(page, "Export the chat").click()
        check_accessibility(page)
        assert saved("Export") == ("Zoë.md", f"# Zoë\n\n## You\n\n{questions[1]}\n\n## {model}\n\n> Hm.\n\nSecond.\n")
        button(page, "Export the chat").click()
        page.get_by_label("Format").select_option("json")
        chat = json.loads(saved("Export")[1])
        assert [message["content"] for message in chat["messages"][1::2]] == ["First.", "Second."]
        visit(page, "Settings")
        assert json.loads(saved("Export all chats")[1]) == [chat]


def test_the_meter_shows_how_full_the_context_is(scripted, page, expect):
    with scripted() as server:
        page.goto(server.url)
        meter = page.get_by_role("meter", name="Context")
        expect(meter).to_have_text("0 / 8K")
        send(page, f"{filler(3000)} {server.play(say('Done.'))}")
        used = server.totals()["prompt_tokens"] + server.totals()["completion_tokens"]
        expect(meter).to_have_text(f"{used:,} / 8K")
        page.get_by_role("textbox", name="Message").fill("word" * 1000)
        expect(meter).to_have_attribute("aria-valuetext", f"about {used + 1000:,} of 8,192 tokens")
        expect(send(page, f"{filler(5000)} {server.play(say('Still here.'))}")).to_contain_text("The first 2 messages")


def test_a_paste_that_is_too_long_can_be_shortened_or_passed_over(scripted, page, expect):
    with scripted() as server:
        page.goto(server.url)
        send(page, server.play(say("One."), say("Two."), say("Three.")))
        expect(send(page, filler(3 * CONTEXT)).get_by_role("alert")).to_contain_text(
            re.compile(r"prompt of 2\d{4} tokens, and 819\d fit")
        )
        check_accessibility(page)
        button(page, "Shorten it").click()
        page.get_by_label("Edit the message").fill("Shorter")
        page.keyboard.press("Enter")
        expect(answers(page)).to_have_text(["One.", "Two."])
        expect(send(page, filler(3 * CONTEXT)).get_by_role("alert")).to_be_visible()
        expect(send(page, "Never mind")).to_contain_text("Three.")


def test_a_draft_outlasts_a_reload_and_a_refusal(scripted, page, expect):
    box = page.get_by_role("textbox", name="Message")
    with scripted() as server:
        ask(server, "chat", server.play(say("One.")), title="Earlier")
        page.goto(server.url)
        box.fill("For a new chat")
        page.get_by_role("link", name="Earlier").click()
        expect(replies(page)).to_have_count(1)
        box.fill("Two\nlines")
        page.reload()
        expect(box).to_have_value("Two\nlines")
        page.get_by_role("link", name="New chat").click()
        expect(box).to_have_value("For a new chat")
        expect(button(page, "Send")).to_be_enabled()
    button(page, "Send").click()
    expect(page.get_by_text("the server is not answering")).to_be_visible()
    expect(box).to_have_value("For a new chat")


def test_escape_stops_from_anywhere_and_a_double_click_sends_once(scripted, page, expect):
    with scripted("--step-ms", 10) as server:
        page.goto(server.url)
        for delay in (0, 150, 400):
            page.get_by_role("link", name="New chat").click()
            expect(replies(page)).to_have_count(0)
            page.get_by_role("textbox", name="Message").fill(server.play(say("Endless " * 900)))
            button(page, "Send").click(trial=True)
            for count in (1, 2):
                page.mouse.down(click_count=count)
                page.mouse.up(click_count=count)
                page.wait_for_timeout(delay)
            expect(replies(page)).to_contain_text("Endless " * 5)

            button(page, "Chat options").click()
            page.keyboard.press("Escape")
            expect(page.get_by_role("dialog")).to_have_count(0)
            page.get_by_role("heading", level=1).click()
            assert len(get(server, "replies")) == 1
            page.keyboard.press("Escape")
            expect(replies(page)).to_contain_text("Stopped")
        wait_until(page, lambda: server.http.get("/status").json()["sessions"] == [])
        assert [len(chat) for chat in contents(server)] == [2, 2, 2] and server.totals()["requests"] == 3

        with server.held():
            page.get_by_role("textbox", name="Message").fill("At once")
            page.keyboard.press("Enter")
            page.keyboard.press("Escape")
            expect(replies(page).nth(1)).to_contain_text("Stopped")


def test_tabs_show_one_chat_as_it_is_renamed_written_and_deleted(scripted, page, expect):
    with scripted("--step-ms", 5) as server:
        page.goto(server.url)
        send(page, server.play(say("One."), say("Two."), say("Endless " * 900)))
        other = second_window(page)
        button(page, "Rename the chat").click()
        page.get_by_label("Title").fill("Renamed")
        page.keyboard.press("Enter")
        expect(other.get_by_role("heading", level=1)).to_have_text("Renamed")
        send(other, "From the other")
        expect(answers(page)).to_have_text(["One.", "Two."])

        page.get_by_role("textbox", name="Message").fill("Go on")
        button(page, "Send").click()
        expect(replies(other).last).to_contain_text("Endless")
        page.reload()
        expect(answers(page).last).to_have_text(re.compile("^Endless Endless"))
        button(other, "Stop").click()
        expect(replies(page).last).to_contain_text("Stopped")
        assert [chat["title"] for chat in get(server, "chats")] == ["Renamed"] and len(contents(server)[0]) == 6

        page.get_by_role("textbox", name="Message").fill("Still there?")
        button(other, "Delete the chat").click()
        button(other, "Delete").click()
        for window in (page, other):
            expect(window.get_by_role("heading", name="New chat")).to_be_visible()
        expect(page.get_by_role("textbox", name="Message")).to_have_value("Still there?")
        assert saved_messages(server) == [] == get(server, "trees")[0]["prefixes"]


def test_eight_tabs_stream_at_once_and_the_page_still_works(scripted, page, expect):
    with scripted("--step-ms", 200) as server:
        page.goto(f"{server.url}/#/chat")
        tabs = [second_window(page) for _ in range(8)]
        for number, tab in enumerate(tabs):
            tab.get_by_role("textbox", name="Message").fill(server.play(say(f"Tab {number} " * 900, "")))
            tab.keyboard.press("Enter")
        for number, tab in enumerate(tabs):
            expect(answers(tab)).to_contain_text(f"Tab {number} Tab")
        page.reload()
        button(page, "Dark theme").click()
        expect(tabs[0].locator("html")).to_have_attribute("data-theme", "dark")
        visit(page, "Agents")
        expect(page.get_by_role("rowheader")).to_have_count(8)
        assert len(get(server, "replies")) == 8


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

        button(other, "Think").click()  # which the stream tells after that
        expect(button(other, "Think")).to_have_attribute("aria-pressed", "false")
        button(other, "Chat options").click()
        expect(other.get_by_label("Temperature")).to_have_value("0.5")


def test_a_reply_that_runs_when_the_server_stops_can_be_copied_and_is_saved(serve, page, expect):
    with serve("--drain", 1, "--threads", 1, "--ignore-eos", "--reasoning", "off", "--temperature", 0) as server:
        page.goto(server.url)
        page.get_by_role("combobox", name="Model", disabled=False).wait_for()
        page.evaluate("navigator.clipboard.writeText = async (text) => (window.copied = text); 0")
        page.keyboard.type("Hello\n")
        expect(replies(page).locator(".markdown")).not_to_be_empty()
    button(page, "Copy the reply").click()
    copied = page.evaluate("window.copied")
    assert copied and stored(server.folder)[0][-1]["content"].startswith(copied)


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
