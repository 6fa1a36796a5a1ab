"""llama.cpp's own server tests, run against llama-server and against Hone, on the same models."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sandbox import ISOLATED

SUITES = ["completion", "chat_completion", "tokenize", "template", "infill", "embedding", "rerank"]

# The tests in which Hone fails a check that llama-server passes. docs/switching.md gives the reasons.
DIFFERENCES = {}


def start_suite(program, source, folder, models, variables):
    tests = shutil.copytree(source / "tools/server/tests", folder / "tools/server/tests")
    (folder / "models").symlink_to(source / "models")
    files = [f"unit/test_{name}.py" for name in SUITES]
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "llama_suite_plugin", "-m", "not slow", *files]
    variables = variables | {"LLAMA_SERVER_BIN_PATH": str(program), "SUITE_MODELS": json.dumps(models)}
    variables |= {"PYTHONPATH": str(Path(__file__).parent), "LLAMA_ARG_THREADS": "1"}
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=tests, env=variables, stdout=log, stderr=log), tests / "faults.json"


@pytest.mark.full
def test_only_the_known_differences_remain(llama_cpp, llama_cpp_source, home, convert, real_model, hub_model, tmp_path):
    folders = {
        "bge": hub_model("sentence-transformers/all-MiniLM-L6-v2"),
        "reranker": hub_model("cross-encoder/ms-marco-MiniLM-L6-v2"),
        "stories": real_model,
    }
    models = {word: str(convert(folder, tmp_path / word, ["--outtype", "q8_0"])) for word, folder in folders.items()}
    (tmp_path / "llama-server").symlink_to(home.hone)
    for setting in ["tuning", "off"], ["disk-cache", "0"]:
        assert home.run("config", "set", *setting).returncode == 0

    runs = [
        start_suite(folder / "llama-server", llama_cpp_source, tmp_path / name, models, home.variables)
        for name, folder in {"theirs": llama_cpp, "ours": tmp_path}.items()
    ]
    theirs, ours = (process.wait(3000) is None or json.loads(faults.read_text()) for process, faults in runs)
    assert theirs.keys() == ours.keys() and len(ours) > 150

    found = {}
    for test, faults in ours.items():
        for fault in set(faults) - set(theirs[test]):
            found.setdefault(test.partition("[")[0], set()).add(fault)
    assert found == DIFFERENCES
