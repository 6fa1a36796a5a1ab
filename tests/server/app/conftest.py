import json
import sys
from pathlib import Path

import pytest
from harness import Server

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
        return Server(self.command("serve", "--port", port, "--threads", 1, "--ctx", 256, *options), self.folder)


@pytest.fixture
def machine(hone, tmp_path):
    from mock_hub import MockHub

    hub = MockHub()
    yield Machine(hone, tmp_path, hub)
    hub.close()


@pytest.fixture(scope="session")
def gguf(tiny_model):
    return tiny_model("llama").gguf


@pytest.fixture
def recommended(machine, gguf, monkeypatch):
    """The catalogue's model for a small machine, for which the hub then hands out a tiny one."""
    catalogue = json.loads((ROOT / "src/library/catalogue.json").read_text())
    entry = next(model for model in catalogue if model.get("recommended_from_gib", 5) <= 4)
    monkeypatch.setattr("mock_hub.REPO", entry["repository"])
    quant = entry["editions"][0]["quant"]
    machine.hub.files[f"model-{quant}.gguf"] = gguf.read_bytes()
    return {"title": entry["title"], "name": f"{entry['name']}:{quant}", "options": ["--memory", "4GiB"]}
