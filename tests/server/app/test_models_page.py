"""The Models and Settings pages, in Chromium, with a hub of the test's own."""

import json
import os
import re
import threading
import tomllib

import pytest
from harness import CHAT, user
from pages import button, check_accessibility, item, send, visit, wait_until
from pulling import model as padded
from routes import post

pytestmark = pytest.mark.full


def look_up(page, server, words):
    page.goto(f"{server.url}/#/models")
    page.get_by_role("search").get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")


def card(page, name):
    return page.get_by_role("group", name=name, exact=True)


def blobs(machine):
    return list((machine.home / ".cache/huggingface/hub").glob("*/blobs/*"))


@pytest.fixture
def stall():
    """The hub holds a request that is given this as its barrier, until it is set."""
    event = threading.Event()
    yield event
    event.set()


def test_a_search_or_a_link_gives_files_with_their_size_fit_and_speed(machine, long_gguf, page, expect):
    small = long_gguf.read_bytes()
    machine.hub.files = {"tiny-Q4_K_M.gguf": small, "tiny-Q8_0.gguf": small * 2, "tiny-F16.gguf": small}
    machine.hub.lies = {"tiny-F16.gguf": {"size": 1 << 40}}
    machine.hub.listed = [{"id": "Org/Tiny", "downloads": 12_345, "likes": 6}, {"id": "Org/Other"}]
    with machine.serve("--tuning", "off") as server:
        look_up(page, server, "org tiny")
        expect(page.get_by_role("list", name="Repositories")).to_have_text(re.compile("^Org/Tiny12.3K downloads"))
        button(page, "Files of Org/Tiny").click()
        expect(page.get_by_role("list", name="Files of Org/Tiny").locator("strong")).to_have_text(
            ["tiny-Q4_K_M", "tiny-Q8_0", "tiny-F16"]
        )
        expect(item(page, "tiny-Q4_K_M")).to_contain_text(re.compile(r"usual choice.*iB · 256 context · ≈ .* tokens/s"))
        expect(item(page, "tiny-F16")).to_contain_text("Too large for this memory1 TiB")
        check_accessibility(page)

        look_up(page, server, " https://huggingface.co/Org/Tiny/blob/main/tiny-Q8_0.gguf ")
        expect(item(page, "tiny-Q8_0")).to_contain_text("The usual choice")
        button(page, "Download tiny-Q8_0").click()
        expect(item(page, "tiny-Q8_0").get_by_text("Here")).to_be_visible()
        item(page, "tiny-Q8_0").get_by_role("link", name="Start a chat").click()
        expect(send(page, "Hello")).to_contain_text("Org/Tiny:Q8_0")


def test_a_download_is_listed_and_resumes_after_a_restart(machine, stall, page, expect):
    machine.hub.files = {"tiny-Q4_K_M.gguf": padded(0)}
    machine.hub.faults = [{"cut": 71_680}, {"barrier": stall}, {"barrier": stall}]
    with machine.serve("--tuning", "off") as server:
        look_up(page, server, "Org/Tiny")
        button(page, "Download tiny-Q4_K_M").click()
        expect(card(page, "Org/Tiny:Q4_K_M")).to_contain_text("70 KiB of 97.7 KiB")
    with machine.serve("--tuning", "off", port=server.port):
        page.reload()
        expect(card(page, "Org/Tiny:Q4_K_M")).to_contain_text("70 KiB of 97.7 KiB")
        stall.set()
        expect(card(page, "Org/Tiny:Q4_K_M")).to_contain_text("Ready.")
    assert machine.hub.downloads[-1] == ("tiny-Q4_K_M.gguf", 71_680)


def test_a_stopped_or_unsupported_download_is_listed_and_can_be_deleted(machine, tiny_model, stall, page, expect):
    hub = machine.hub
    hub.files = {"tiny-Q4_K_M.gguf": padded(0)}
    hub.faults = [{"cut": 71_680}, {"barrier": stall}]
    with machine.serve("--tuning", "off") as server:
        look_up(page, server, "Org/Tiny")
        button(page, "Download tiny-Q4_K_M").click()
        wait_until(page, lambda: not hub.faults)
        button(page, "Stop Org/Tiny:Q4_K_M").click()
        expect(card(page, "Org/Tiny:Q4_K_M")).to_contain_text("Unfinished: 70 KiB of 97.7 KiB on the disk")

        hub.files = {path.name: path.read_bytes() for path in tiny_model("llama").folder.iterdir()}
        hub.files["config.json"] = json.dumps({"model_type": "novel"}).encode()
        look_up(page, server, "Org/Tiny")
        button(page, "Download Org/Tiny").click()
        expect(card(page, "Org/Tiny").get_by_role("alert")).to_contain_text("novel")

    with machine.serve("--tuning", "off") as server:
        page.goto(f"{server.url}/#/models")
        expect(button(page, "Resume Org/Tiny:Q4_K_M")).to_be_visible()
        expect(card(page, "Org/Tiny")).to_contain_text(re.compile(r"Unfinished: [\d.]+ KiB on the disk"))
        check_accessibility(page)
        for name in ("Org/Tiny", "Org/Tiny:Q4_K_M"):
            button(page, f"Delete the files of {name}").click()
            expect(card(page, name)).to_have_count(0)
        assert blobs(machine) == []

        hub.files = {"tiny-Q8_0.gguf": padded(1)}
        post(server, "download", name="Org/Tiny")
        expect(item(page, "Org/Tiny:Q8_0")).to_be_visible()
        [blob] = blobs(machine)
        times = blob.stat()
        blob.write_bytes(blob.read_bytes().replace(b"llama", b"novel"))  # as an earlier release would have taken it
        os.utime(blob, ns=(times.st_atime_ns, times.st_mtime_ns))
        expect(item(page, "Org/Tiny:Q8_0")).to_contain_text(re.compile("97.7 KiB.*novel"))
        button(page, "Delete Org/Tiny:Q8_0").click()
        button(page, "Delete").click()
        expect(item(page, "Org/Tiny:Q8_0")).to_have_count(0)
        assert blobs(machine) == []


def test_a_model_of_several_files_has_one_bar(machine, page, expect):
    gates = [threading.Event() for _ in range(3)]
    machine.hub.files = {f"tiny-Q8_0-0000{part}-of-00002.gguf": padded(part, 153_600) for part in (1, 2)}
    machine.hub.files["mmproj-F16.gguf"] = bytes(102_400)
    machine.hub.faults = [{"barrier": gate} for gate in gates]
    with machine.serve("--tuning", "off") as server:
        look_up(page, server, "Org/Tiny")
        button(page, "Download tiny-Q8_0").click()
        for gate, (done, percent) in zip(gates, [("0 B", "0"), ("100 KiB", "25"), ("250 KiB", "63")], strict=True):
            expect(card(page, "Org/Tiny:Q8_0")).to_contain_text(f"{done} of 400 KiB")
            expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", percent)
            gate.set()
        expect(card(page, "Org/Tiny:Q8_0")).to_contain_text("Ready.")


def test_stop_works_while_the_hub_hangs(machine, page, expect):
    hub = machine.hub
    hub.files = {"tiny-Q4_K_M.gguf": padded(0), "tiny-Q8_0.gguf": padded(1)}
    machine.variables["HF_HUB_DOWNLOAD_TIMEOUT"] = 3600
    with machine.serve("--tuning", "off") as server:
        look_up(page, server, "Org/Tiny")
        expect(item(page, "tiny-Q8_0")).to_be_visible()
        hub.answering.clear()
        for quant in ("Q4_K_M", "Q8_0"):  # the second can begin only if the first has really stopped
            asked = len(hub.requests)
            button(page, f"Download tiny-{quant}").click()
            wait_until(page, lambda asked=asked: len(hub.requests) > asked)
            button(page, f"Stop Org/Tiny:{quant}").click()
            expect(card(page, f"Org/Tiny:{quant}")).to_have_count(0)
            expect(button(page, f"Download tiny-{quant}")).to_be_enabled()
    assert hub.downloads == []


def test_an_error_shows_where_the_click_was_in_the_pages_words(machine, page, expect):
    with machine.serve() as server:
        page.goto(f"{server.url}/#/models")
        last = page.get_by_role("region", name="Catalogue").locator(".rows > li").last
        last.get_by_role("button", name="Download").click()
        alert = page.get_by_role("alert")
        expect(last.get_by_role("alert")).to_contain_text("Hugging Face will not serve")
        expect(alert).to_be_in_viewport(ratio=0.99)
        expect(alert).not_to_contain_text(re.compile(r"HF_|hone |--|path"))
        check_accessibility(page)

        look_up(page, server, "https://other.test/a/b")
        expect(page.get_by_role("region", name="Find on Hugging Face").get_by_role("alert")).to_be_in_viewport()


def test_a_token_that_is_saved_in_settings_opens_a_gated_model(machine, page, expect):
    machine.hub.files = {"tiny-Q4_K_M.gguf": padded(0)}
    machine.hub.token = "hf_secret"
    with machine.serve() as server:
        look_up(page, server, "Org/Tiny")
        page.get_by_role("link", name="Open Settings").click()
        page.get_by_label("Token", exact=True).fill("hf_secret")
        page.keyboard.press("Enter")
        expect(page.get_by_text("One is saved.")).to_be_visible()
        look_up(page, server, "Org/Tiny")
        expect(item(page, "tiny-Q4_K_M")).to_be_visible()


def test_the_default_stays_when_a_second_model_comes(machine, page, expect):
    machine.hub.files = {"tiny-Q8_0.gguf": padded(0), "tiny-Q4_K_M.gguf": padded(1)}
    with machine.serve("--tuning", "off") as server:
        look_up(page, server, "Org/Tiny")
        for quant in ("Q8_0", "Q4_K_M"):
            button(page, f"Download tiny-{quant}").click()
            expect(item(page, f"Org/Tiny:{quant}")).to_be_visible()
            expect(item(page, "Org/Tiny:Q8_0").get_by_text("Default")).to_be_visible()
        button(page, "Make Org/Tiny:Q4_K_M the default").click()
        expect(item(page, "Org/Tiny:Q4_K_M").get_by_text("Default")).to_be_visible()


@pytest.mark.parametrize("limit", [["--ctx", 3000], ["--memory", "80MiB"]])
def test_a_models_context_is_one_figure_in_the_list_and_when_loaded(machine, long_gguf, page, expect, limit):
    machine.put("tiny.gguf", long_gguf)
    with machine.serve_plainly("--model-file", "~/tiny.gguf", "--max-tokens", 4, "--tuning", "off", *limit) as server:
        page.goto(f"{server.url}/#/models")
        figure = re.search(r"· (\S+) context", item(page, "tiny").inner_text())[1]
        page.get_by_role("link", name="Chat with tiny").click()
        send(page, "Hello")
        expect(page.get_by_role("meter")).to_contain_text(f"/ {figure}")
        visit(page, "Models")
        expect(item(page, "tiny")).to_contain_text(re.compile(f"In memory.*· {figure} context"))
        [loaded] = server.http.get("/status").json()["models"]
        assert figure in (f"{loaded['context']:,}", f"{loaded['context'] / 1024:g}K")


def test_from_an_empty_home_to_ones_own_file_with_a_context_and_a_memory_limit(machine, long_gguf, page, expect):
    def check_loaded(server):
        visit(page, "Chat")
        expect(send(page, "Hello")).to_contain_text("Mon modèle")
        status = server.http.get("/status").json()
        assert (status["models"][0]["context"], status["memory"]["budget"]) == (4096, 512 << 20)

    machine.put("Downloads/Mon modèle.gguf", long_gguf)
    options = ["--tuning", "off", "--max-tokens", 4]
    with machine.serve_plainly(*options) as server:
        page.goto(server.url)
        button(page, "Add a file").click()
        button(page, "Downloads").click()
        page.get_by_role("button", name="Mon modèle.gguf").click()
        check_accessibility(page)
        button(page, "Add").click()
        page.get_by_role("link", name="Settings of Mon modèle").click()
        cost = page.get_by_role("status", name="Memory")
        expect(cost).to_contain_text("Mon modèle takes about")

        page.get_by_label("Context", exact=True).fill("a lot")
        expect(page.get_by_role("alert")).to_contain_text("Context 'a lot': expected a whole number")
        page.get_by_label("Context", exact=True).fill("4k")
        page.get_by_label("Memory limit").fill("1 MiB")
        expect(cost).to_contain_text("would not load")
        page.get_by_label("Memory limit").fill("0,5")
        expect(cost).to_contain_text(re.compile("of 512 MiB with a full context of 4K, which is .* less than now"))
        check_accessibility(page)
        page.keyboard.press("Enter")
        expect(page.get_by_text("The settings are saved")).to_be_visible()
        check_loaded(server)

    with machine.serve_plainly(*options) as server:
        page.goto(f"{server.url}/#/models")
        expect(item(page, "Mon modèle")).to_contain_text("4K context")
        check_loaded(server)
        visit(page, "Settings")
        page.get_by_label("Settings for").select_option("Mon modèle")
        expect(page.get_by_label("Context", exact=True)).to_have_value("4096")
        expect(page.get_by_label("Memory limit")).to_have_value("0.5GiB")


def test_general_settings_and_a_folder_apply_to_a_loaded_model(machine, long_gguf, page, expect):
    machine.put("Models/tiny.gguf", long_gguf)
    with machine.serve_plainly("--tuning", "off") as server:
        page.goto(f"{server.url}/#/settings")
        button(page, "Add a folder").click()
        button(page, "Models").click()
        expect(page.get_by_label("Path")).to_have_value(str(machine.home / "Models"))
        button(page, "Add").click()
        expect(page.get_by_role("status", name="Memory")).to_contain_text("tiny takes about")
        server.ask(CHAT, "Hello", 1)

        other = page.context.new_page()
        other.goto(f"{server.url}/#/settings/tiny")
        page.get_by_label("Context", exact=True).fill("2,048")
        page.get_by_label("Device").select_option("The CPU alone")
        page.get_by_label("Cache type").select_option("32 bits")
        page.get_by_label("Temperature", exact=True).fill("0")
        page.get_by_text("More settings").click()
        expect(page.get_by_label("threads")).to_be_disabled()
        page.get_by_label("max-tokens", exact=True).fill("3")
        button(page, "Apply").click()
        expect(other.get_by_label("Context", exact=True)).to_have_attribute("placeholder", "As for all models: 2048")
        check_accessibility(page)

        settings = tomllib.loads((machine.folder / "home/data/settings.toml").read_text())
        del settings["models-dir"]
        assert settings == {"ctx": 2048, "device": "cpu", "kv": "f32", "temperature": 0, "max-tokens": 3}
        first, second = (server.http.post(CHAT, json={"messages": [user("Hello")]}).json() for _ in range(2))
        assert first["choices"] == second["choices"] and first["usage"]["completion_tokens"] <= 3
        assert server.http.get("/status").json()["models"][0]["context"] == 2048

        button(page, f"Stop looking at {machine.home / 'Models'}").click()
        expect(page.get_by_label("Settings for")).to_have_text("All models")
        assert (machine.home / "Models/tiny.gguf").exists()
