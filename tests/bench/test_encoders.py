import json
import subprocess
import sys
from pathlib import Path


def test_a_race_of_embeddings(hone, hub_model):
    script = Path(__file__).parents[2] / "bench/encoders.py"
    command = f"{hone} serve {{model}} --port {{port}} --tuning off"
    arguments = ["embed", hub_model("sentence-transformers/all-MiniLM-L6-v2"), "--passages", "4", "--rounds", "1"]
    servers = ["--server", f"hone={command}", "--server", f"other={command}"]
    done = subprocess.run([sys.executable, script, *arguments, *servers], capture_output=True, text=True, check=True)
    result = json.loads(done.stdout.splitlines()[-1])
    assert result["last"]["hone"] == result["last"]["other"]
    assert result["advantage_over"]["other"]["seconds"] > 0
