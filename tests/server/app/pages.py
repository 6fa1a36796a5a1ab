"""Using the interface in Chromium."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
PATIENCE_MS = int(os.environ.get("PATIENCE_MS", 300_000))


def check_accessibility(page):
    """By axe, in both themes."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((ROOT / "app/web/node_modules/axe-core/axe.min.js").read_text())
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        violations = page.evaluate("axe.run().then((results) => results.violations)")
        faults = [(v["id"], node["html"], node["failureSummary"]) for v in violations for node in v["nodes"]]
        assert faults == [], faults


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


def item(page, name):
    return page.get_by_role("listitem", name=name, exact=True)


def second_window(page):
    other = page.context.new_page()
    other.goto(page.url)
    other.get_by_role("combobox", name="Model", disabled=False).wait_for()
    return other


def wait_until(page, condition):
    for _ in range(PATIENCE_MS // 200):
        if condition():
            return
        page.wait_for_timeout(200)
    pytest.fail("timed out")
