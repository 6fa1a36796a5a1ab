"""NVIDIA's own wheels are found, and compile."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="the environment is laid out for Linux")
@pytest.mark.parametrize(("driver", "version"), [(12, "12.9"), (13, "13.0")])
def test_pips_nvrtc_is_found_from_the_path_alone(build, environment, driver, version):
    variables = {"PATH": str(environment(Path(__file__).resolve().with_name("environment.yml")) / "bin")}
    report = subprocess.check_output([build / "bin/nvrtc_report", str(driver), "121"], env=variables, text=True)
    assert report.startswith(f"NVRTC {version} ")
    assert "'hone_kernel' for 'sm_121'" in report
    assert report.endswith("ELF\n")
