import json
import shutil
import site
import sys
from pathlib import Path

import pytest
from harness import Server
from pages import PATIENCE_MS

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "tests/library"))


class Machine:
    """A user's home and a hub, in which servers can be started one after another."""

    def __init__(self, hone, folder, hub):
        self.hone, self.folder, self.hub = hone, folder, hub
        self.home = folder / "Zoë's home"
        self.home.mkdir()
        self.database = folder / "home/data/app.sqlite"
        self.variables = {
            "HOME": self.home,
            "HONE_HOME": folder / "home",
            "HF_ENDPOINT": hub.endpoint,
            "HONE_OLLAMA_REGISTRY": "off",
        }
        self.variables |= {"PATH": self.home / "bin", "OLLAMA_MODELS": self.home / ".ollama/models"}

    def command(self, *arguments):
        return ["env", "-i", *(f"{name}={value}" for name, value in self.variables.items()), self.hone, *arguments]

    def serve(self, *options, port=0):
        return self.serve_plainly("--ctx", 256, *options, port=port)

    def serve_plainly(self, *options, port=0):
        """With no flag for the context, which would outrank the settings."""
        return Server(self.command("serve", "--port", port, "--threads", 1, *options), self.folder)

    def put(self, path, source):
        """Copies a model's file or folder into the home."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        return (shutil.copytree if source.is_dir() else shutil.copyfile)(source, path)


@pytest.fixture
def machine(hone, tmp_path):
    from mock_hub import MockHub

    hub = MockHub()
    yield Machine(hone, tmp_path, hub)
    hub.close()


@pytest.fixture(scope="session")
def gguf(tiny_model):
    return tiny_model("llama").gguf


@pytest.fixture(scope="session")
def long_gguf(tiny_model):
    """Its whole context takes far more memory than its weights."""
    return tiny_model("llama", max_position_embeddings=1 << 20).gguf


@pytest.fixture
def recommended(machine, gguf, monkeypatch):
    """The catalogue's model for a small machine, for which the hub then hands out a tiny one."""
    catalogue = json.loads((ROOT / "src/library/catalogue.json").read_text())
    entry = next(model for model in catalogue if model.get("recommended_from_gib", 5) <= 4)
    monkeypatch.setattr("mock_hub.REPO", entry["repository"])
    quant = entry["editions"][0]["quant"]
    machine.hub.files[f"model-{quant}.gguf"] = gguf.read_bytes()
    return {"title": entry["title"], "name": f"{entry['name']}:{quant}", "options": ["--memory", "4GiB"]}


@pytest.fixture(scope="module")
def playwright(environment):
    site.addsitedir(next(environment(Path(__file__).parent / "environment.yml").glob("lib/python3.*/site-packages")))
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
        context.on("request", lambda sent: "http://127.0.0.1:" in sent.url[:22] or faults.append(sent.url))
        yield context.new_page()
    assert faults == []
