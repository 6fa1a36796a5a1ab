"""The first-use check, and split launches, on the emulator: check_test.cpp."""

import re
import subprocess

import pytest

FULL = ["Feature/Without.*:Handovers.*", "LongRuns/Planted.*:RealCard.*", "SplitLaunches.*"]


@pytest.mark.parametrize("pattern", ["FirstUse.*:Watchdog.*", *(pytest.param(p, marks=pytest.mark.full) for p in FULL)])
def test_the_check(build, pattern):
    if not (build / "emulator").exists():
        pytest.skip("the emulator is for x86-64 Linux")
    command = [build / "bin/gpu_test", "--gtest_brief=1", f"--gtest_filter={pattern}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"PASSED +\] [1-9]", result.stdout)
