"""hone doctor finds what is broken, and its report names none of the user's folders."""

import json
import os
import subprocess

import pytest

pytestmark = pytest.mark.full


def doctor(hone, *arguments, **variables):
    command = [hone, "doctor", *arguments]
    variables = os.environ | {"VK_DRIVER_FILES": "/nonexistent"} | variables  # a software GPU would take minutes
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


def test_a_healthy_machine(hone):
    done = doctor(hone, "--json")
    report = json.loads(done.stdout)
    checks = {check["name"]: check for check in report["checks"]}
    assert set(checks) == {"compiler", "cache", "cpu", "cuda", "vulkan", "metal"}
    assert [checks[name]["result"] for name in ("compiler", "cache", "cpu")] == ["ok"] * 3, done.stdout
    assert "clang version" in checks["compiler"]["detail"]
    assert checks["cpu"]["detail"].startswith(report["tiers"][0])
    assert (done.returncode == 0) == report["ok"]


def test_a_fault_is_named_and_the_users_folders_are_not(hone, tmp_path):
    home = tmp_path / "someone's home"
    home.write_text("a file, where a folder should be")
    done = doctor(hone, HONE_HOME=str(home))
    assert done.returncode == 1
    assert "failed  cache     cannot make the folder <cache>" in done.stdout
    assert "someone" not in done.stdout


def test_only_the_chosen_devices_are_checked_and_they_must_be_there(hone):
    done = doctor(hone, "--device", "cuda", "--json", CUDA_VISIBLE_DEVICES="-1")
    assert done.returncode == 1
    assert {check["name"]: check["result"] for check in json.loads(done.stdout)["checks"]} == {
        "cache": "ok",
        "cuda": "failed",
    }
