"""The operator suite on lavapipe: with all that it has, and with only what every device must have."""

import re
import subprocess

import pytest

# The device compiles slowly, so the quick tests take each kernel source once or twice.
QUICK = ["Vulkan_FeedForward", "Vulkan_Attention8Bits6*", "Vulkan_Conv1dOf4", "Vulkan_DeltaTiled", "Vulkan_Experts"]
QUICK += ["Baseline_MatmulIQ4_XS", "Baseline_Attention4Bits6*"]


@pytest.mark.parametrize(
    "pattern",
    [
        *(f"Quick/Operators.*/{name}" for name in QUICK),
        pytest.param("*/Operators.*/Vulkan_*", marks=pytest.mark.full),
        pytest.param("Quick/Operators.*/Baseline_*", marks=pytest.mark.full),
    ],
)
def test_operators(build, lavapipe, pattern):
    command = [build / "bin/gpu_test", "--gtest_brief=1", f"--gtest_filter={pattern}"]
    result = subprocess.run(command, env=lavapipe | {"GALLIVM_PERF": "nopt"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"PASSED +\] [1-9]", result.stdout)
    assert not re.search("SKIPPED|Validation", result.stdout), result.stdout
