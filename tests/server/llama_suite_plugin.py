"""Loaded into the pytest that runs llama.cpp's own server tests, from llama.cpp's folder.

Their models are replaced by ones that can be had, so their assertions about exact words and counts fail on any server.
To see past those, a failed assertion is recorded and the test goes on.
"""

import ast
import builtins
import json
import os
import sys
import traceback
import types
from pathlib import Path

import pytest

MODELS = json.loads(os.environ["SUITE_MODELS"])
FAULTS = {}
sys.modules["wget"] = types.ModuleType("wget")  # the tests import it only to download


def record(what):
    FAULTS.setdefault(os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0].partition("::")[2], []).append(what)


def check(condition, source):
    try:
        if not condition():
            record(source)
    except (KeyError, IndexError, TypeError):
        record(source)


class Soften(ast.NodeTransformer):
    def visit_Assert(self, node):
        source = ast.unparse(node.test)
        return ast.parse(f"soft_check(lambda: {source}, {source!r})").body[0]


def pytest_configure():
    builtins.soft_check = check
    for path in Path("unit").glob("*.py"):
        path.write_text(ast.unparse(Soften().visit(ast.parse(path.read_text()))))

    sys.path.insert(0, "")
    import utils

    def start(self, *arguments, start=utils.ServerProcess.start, **options):
        self.model_file = next((file for word, file in MODELS.items() if word in self.model_hf_repo), MODELS["stories"])
        if "infill" in self.model_hf_repo:
            marks = zip(("pre", "suf", "mid"), (11, 12, 13), strict=True)  # any three control tokens will do
            self.override_kv = ",".join(f"tokenizer.ggml.fim_{name}_token_id=int:{token}" for name, token in marks)
        repository, self.model_hf_repo, self.model_hf_file = self.model_hf_repo, None, None
        try:
            start(self, *arguments, **options)
        finally:
            self.model_hf_repo = repository

    utils.ServerProcess.start = start
    utils.ServerPreset.load_all = lambda: None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item, call):
    if call.when == "call":
        FAULTS.setdefault(item.name, [])
        if call.excinfo:
            FAULTS[item.name].append("raises " + traceback.format_exception_only(call.excinfo.value)[0].strip()[:60])


def pytest_sessionfinish():
    Path("faults.json").write_text(json.dumps(FAULTS))
