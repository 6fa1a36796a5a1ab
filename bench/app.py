#!/usr/bin/env python3
"""Times the app in Chromium, on an app.sqlite of the first release's schema with many chats and one long one."""

import argparse
import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE chats (id TEXT PRIMARY KEY, title TEXT NOT NULL, updated INTEGER NOT NULL, revision INTEGER NOT NULL,
                    messages TEXT NOT NULL);
CREATE TABLE tunings (model TEXT PRIMARY KEY, updated INTEGER NOT NULL, report TEXT NOT NULL);
PRAGMA user_version = 1;
"""


def messages(chat: int, count: int) -> str:
    """Each reply has about 1.5 KB of prose, a list, a formula and code."""
    prose = "A **merge** takes the smaller head of two `sorted` lists, until one of them is empty. " * 12
    turns: list[dict[str, object]] = []
    for turn in range(count // 2):
        code = "".join(f"def step_{turn}_{line}(a, b):\n    return min(a, b)  # the smaller\n" for line in range(6))
        reply = f"{prose}\n\n- It takes $O(n_{{{turn}}} + m)$ steps.\n- It is stable.\n\n```python\n{code}```"
        turns.append({"role": "user", "content": f"Question {turn} of chat{chat}x"})
        turns.append({"role": "assistant", "content": reply, "ending": "stop", "tokens": 400})
    return json.dumps(turns)


def write_store(path: Path, chats: int, longest: int) -> None:
    path.parent.mkdir(parents=True)
    now = int(1000 * time.time())
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        rows = ((f"c{i}", f"Chat {i}", now - 3_600_000 * i, messages(i, 20 if i else longest)) for i in range(chats))
        database.executemany("INSERT INTO chats VALUES (?, ?, ?, 1, ?)", rows)


def seconds_until(page: Page, act: Callable[[], object], condition: str) -> float:
    """From the action until the condition holds, and a frame has been drawn since."""
    start = time.perf_counter()
    act()
    page.wait_for_function(f"() => {condition}")
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
    return time.perf_counter() - start


def measure(page: Page, url: str, chats: int, longest: int) -> dict[str, float]:
    link = "document.querySelector('.chat-list a')"
    figures = {"list": seconds_until(page, lambda: page.goto(f"{url}/#/chat", wait_until="commit"), link)}
    figures["chat"] = seconds_until(page, lambda: page.evaluate(f"{link}.click()"), "document.querySelector('article')")
    whole = f"document.querySelectorAll('article').length === {longest}"
    figures["whole chat"] = figures["chat"] + seconds_until(page, lambda: None, whole)
    search = page.get_by_label("Search chats")
    found = "document.querySelector('.chat-list small')"
    figures["search"] = seconds_until(page, lambda: search.fill(f"chat{chats - 1}x"), found)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hone", default="hone")
    parser.add_argument("--chats", type=int, default=2000, help="of 20 messages, but for the first")
    parser.add_argument("--messages", type=int, default=500, help="of the first")
    parser.add_argument("--rounds", type=int, default=5, help="each with an empty browser cache")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        write_store(Path(home, "data/app.sqlite"), options.chats, options.messages)
        command = [options.hone, "app", "--attached", "--port", "0"]
        variables = os.environ | {"HONE_HOME": home}
        with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as hone:
            assert hone.stdout
            url = hone.stdout.readline().strip()
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
            rounds = []
            for _ in range(options.rounds):
                with browser.new_context() as context:
                    rounds.append(measure(context.new_page(), url, options.chats, options.messages))
    for name in rounds[0]:
        seconds = [figures[name] for figures in rounds]
        print(f"{name:12}{statistics.median(seconds):6.2f} s, at worst {max(seconds):.2f}")


if __name__ == "__main__":
    main()
