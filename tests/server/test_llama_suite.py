"""llama.cpp's own server tests, run against llama-server and against Hone, on the same models."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sandbox import ISOLATED

SUITES = ["completion", "chat_completion", "tokenize", "template", "infill", "embedding", "rerank"]

# A part of each check that llama-server passes and Hone does not, with the tests that make it. docs/switching.md gives
# the reasons.
DIFFERENCES = {
    "system_fingerprint": "completion",
    "['content'] is None": "chat_completion",
    "delta.content is None": "logprobs_stream",
    "exceed_context_size_error": "context_size_exceeded",
    "server.n_ctx // server.n_slots": "context_size_exceeded",
    "'too large'": "embedding_error_prompt_too_long",
    "n_busy": "parallel_slots",
    "len(res.body['content']) > 10": "parallel_slots",  # by chance: a seed gives other draws
    "['timings']": "checkpoint",
    "progress|total_batch_count": "return_progress",
    "re_prefill": "assistant_prefill",
    "status_code|'error'": "invalid_chat_completion_req|effort_rejected_by_template",
    "today_str|status_code|KeyError": "date_inside_prompt",
    "return code 2": r"cancel_request|apply_chat_template|pooling_none|This is not a chat template",
    "__TEST_TAG": "skips_prompt_cache",
}


def is_known(test, fault):
    return any(
        re.search(tests, test) and any(part in fault for part in parts.split("|"))
        for parts, tests in DIFFERENCES.items()
    )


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

    # The converter leaves out this reranker's pooler, so Hone refuses the GGUF.
    ours = models | {"reranker": str(folders["reranker"])}
    runs = [
        start_suite(llama_cpp / "llama-server", llama_cpp_source, tmp_path / "theirs", models, home.variables),
        start_suite(tmp_path / "llama-server", llama_cpp_source, tmp_path / "ours", ours, home.variables),
    ]
    for process, _ in runs:
        process.wait(3000)
    theirs, ours = (json.loads(faults.read_text()) for _, faults in runs)
    assert theirs.keys() == ours.keys() and len(ours) > 150
    worse = [(test, fault) for test, faults in ours.items() for fault in faults if fault not in theirs[test]]
    assert [found for found in worse if not is_known(*found)] == []
