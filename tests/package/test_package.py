"""What is installed stands alone: with the checkout and the toolchains hidden, and no compiler on the PATH."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from doctor_reports import Report

pytestmark = pytest.mark.full

ROOT = Path(__file__).resolve().parents[2]
ASK = ["--raw", "-p", "Once upon", "--max-tokens", "8", "--temperature", "0", "--threads", "1", "--json"]
PROJECT = """cmake_minimum_required(VERSION 3.20)
project(Outside CXX)
find_package(Hone 0.1 REQUIRED)
add_executable(chat chat.cpp)
target_link_libraries(chat PRIVATE Hone::hone)
"""


@pytest.fixture(scope="module")
def toolchain(environment):
    return environment(ROOT / "environment.yml")


@pytest.fixture(scope="module")
def alone(toolchain, tmp_path_factory):
    """alone(*command, hidden=folders) runs it in an empty home, with empty folders mounted over the hidden ones."""
    unshare = [shutil.which("unshare"), "--map-root-user", "--mount"]
    if not unshare[0] or subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("needs mount namespaces")

    def run(*command, hidden=(), stdin=subprocess.DEVNULL):
        home = tmp_path_factory.mktemp("home")
        steps = [["mount", "-t", "tmpfs", "none", folder] for folder in (ROOT, toolchain.parent, *hidden)]
        steps += [["exec", "env", "-i", f"HOME={home}", "PATH=/nowhere", "TERM=xterm", *command]]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        result = subprocess.run([*unshare, "sh", "-c", script], cwd=home, stdin=stdin, capture_output=True, text=True)
        assert result.returncode == 0 and "termcap" not in result.stderr, result.stderr
        assert any(path.is_file() for path in (home / ".cache/hone/kernels").rglob("*"))
        return result.stdout

    return run


@pytest.fixture(scope="module")
def model(tiny_model):
    return tiny_model("llama").folder


@pytest.fixture(scope="module")
def answer(hone, model):
    return json.loads(subprocess.check_output([hone, "run", model, *ASK], input=""))["text"]


@pytest.fixture(scope="module")
def archives():
    return list(map(Path, subprocess.check_output([ROOT / "scripts/package", "--nvrtc"], text=True).splitlines()[-2:]))


@pytest.fixture(scope="module")
def unpacked(archives, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere") / "chez André"
    with tarfile.open(archives[0]) as archive:
        archive.extractall(folder, filter="data")  # refuses a link that leads outside
    (tree,) = folder.iterdir()
    return tree


def test_the_archive_compiles_kernels_and_answers(archives, unpacked, alone, model, answer):
    assert archives[0].stat().st_size <= 150e6
    assert json.loads(alone(unpacked / "bin/hone", "run", model, *ASK))["text"] == answer


def test_the_archives_line_editor_knows_the_terminal(unpacked, alone, model):
    near, far = pty.openpty()
    os.write(near, b"/exit\n")
    alone(unpacked / "bin/hone", "run", model, stdin=far)


def test_the_archive_needs_only_the_systems_c_library(unpacked):
    tools = unpacked / "libexec/hone"
    for program in [unpacked / "bin/hone", tools / "hone-nvrtc", *(tools / "bin").iterdir()]:
        listing = subprocess.check_output(["ldd", program], text=True, env={"PATH": os.environ["PATH"]})
        outside = {
            line.split(".so")[0].strip() for line in listing.splitlines() if "=>" in line and str(unpacked) not in line
        }
        assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libanl", "libresolv", "libutil"}


def test_the_archive_has_licences_a_manual_and_units(unpacked):
    licences = unpacked / "share/doc/hone/licences"
    for pattern in "libllvm*", "libstdcxx*", "glslang*", "libcurl*", "openssl*", "nlohmann*", "crates/tokenizers*":
        assert [path for path in licences.glob(f"{pattern}/*") if path.name != "SPDX"], pattern
    for path in "man/man1/hone.1", "bash-completion/completions/hone", "systemd/user/hone.service":
        assert "serve" in (unpacked / "share" / path).read_text()


def test_the_nvrtc_pack_unpacks_into_the_archives_lib(archives, unpacked):
    with tarfile.open(archives[1]) as pack:
        assert f"{unpacked.name}/lib/libnvrtc.so.12" in pack.getnames()


def test_an_outside_project_links_the_api(unpacked, toolchain, alone, real_model, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    shutil.copy(ROOT / "examples/chat.cpp", tmp_path)
    compiler = shutil.which("g++") or toolchain / "bin/x86_64-conda-linux-gnu-g++"
    options = [f"-DCMAKE_PREFIX_PATH={unpacked}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    options += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={toolchain}/bin/ninja"]
    subprocess.run([toolchain / "bin/cmake", "-S", tmp_path, "-B", tmp_path / "out", *options], check=True)
    subprocess.run([toolchain / "bin/cmake", "--build", tmp_path / "out"], check=True)
    (tmp_path / "question").write_text("What is the capital of France?\n")
    with (tmp_path / "question").open() as question:
        assert "prompt tokens were cached" in alone(tmp_path / "out/chat", real_model, stdin=question)


def test_an_install_from_a_git_url_outlives_its_clone(alone, model, answer, tmp_path):
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), clone], check=True)
    subprocess.run([clone / "scripts/install", tmp_path / "prefix"], check=True)
    assert json.loads(alone(tmp_path / "prefix/bin/hone", "run", model, *ASK, hidden=[clone]))["text"] == answer


@pytest.mark.parametrize("with_lavapipe", [False, True], ids=["the CPU alone", "with lavapipe"])
def test_the_archives_doctor_gives_a_useful_report_in_two_minutes(
    unpacked, lavapipe_variables, tmp_path, with_lavapipe
):
    variables = {"HOME": tmp_path, "PATH": "/nowhere", "CUDA_VISIBLE_DEVICES": "-1", "VK_DRIVER_FILES": "/nonexistent"}
    variables |= lavapipe_variables if with_lavapipe else {}
    command = [unpacked / "bin/hone", "doctor", "--full", "--time-limit", "120", "--output", tmp_path / "report.tar.gz"]
    subprocess.run(command, env=variables, timeout=130, check=True)
    report = Report(tmp_path / "report.tar.gz")
    assert report.passed("cpu") >= {"limits", "operators", "agreement", "speed", "kernels"}, report.summary
    assert [row["figures"]["depth"] for row in report.rows(device="cpu", step="speed")] == [0, 65536]
    assert report.passed("vulkan:0") >= ({"limits", "operators"} if with_lavapipe else set()), report.summary
    assert not any("André".encode() in contents for contents in report.files.values())
    assert subprocess.run([*command, "--device", "cuda"], env=variables).returncode == 1
