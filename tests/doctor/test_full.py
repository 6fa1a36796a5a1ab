"""hone doctor --full, on the emulator with its faults, on lavapipe and on the CPU."""

import contextlib
import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from doctor_reports import Report
from race import children

MODEL_STEPS = {"agreement", "speed", "kernels", "tuning"}


class Machine:
    """A user with telling names, who has no GPU until one is added."""

    def __init__(self, build, folder):
        self.build, self.hone, self.home = build, build / "bin/hone", folder / "Quentin Zebedee"
        self.output, self.state = self.home / "report.tar.gz", self.home / ".cache/hone/doctor"
        (self.home / "tmp").mkdir(parents=True)
        self.variables = {"HOME": self.home, "USER": "qzebedee", "TMPDIR": self.home / "tmp", "PATH": "/nowhere"}
        self.wrapper = []
        self.variables |= {"CUDA_VISIBLE_DEVICES": "-1", "VK_DRIVER_FILES": "/nonexistent"}

    def add_card(self, fault=""):
        if not (self.build / "emulator").exists():
            pytest.skip("the emulator is for x86-64 Linux")
        (self.home / "fault").write_text(fault)
        self.variables |= {"LD_LIBRARY_PATH": self.build / "emulator", "HONE_EMULATOR_FAULT": self.home / "fault"}

    def set_free_memory(self, gibibytes):
        """It sees a made-up /proc/meminfo, in a mount namespace of its own."""
        unshare = [shutil.which("unshare"), "--map-root-user", "--mount"]
        if not unshare[0] or subprocess.run([*unshare, "true"]).returncode != 0:
            pytest.skip("needs mount namespaces")
        with open(os.open(self.home / "meminfo", os.O_WRONLY | os.O_CREAT), "w") as file:  # it is never empty
            file.write(f"MemAvailable: {int(gibibytes * 2**20):12} kB\n")
        script = f'{shutil.which("mount")} --bind meminfo /proc/meminfo && exec "$@"'
        self.wrapper = [*unshare, "/bin/sh", "-c", script, "sh"]

    def fit(self, device):
        command = [*self.wrapper, self.build / "bin/doctor_probe", "fit", device]
        return subprocess.check_output(command, env=self.variables, cwd=self.home, text=True)

    def install(self, *left_out):
        """Runs a copy of the program from here on."""
        tree = self.home.parent / "xylophone's tools"
        tools = shutil.ignore_patterns(*left_out)
        shutil.copytree(self.build / "libexec", tree / "libexec", symlinks=True, ignore=tools)
        (tree / "bin").mkdir()
        self.hone = Path(shutil.copy(self.hone, tree / "bin"))

    @contextlib.contextmanager
    def running(self, seconds, *arguments):
        command = [self.hone, "doctor", "--full", "--time-limit", str(seconds), "--output", self.output, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*self.wrapper, *command], env=self.variables, cwd=self.home, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, seconds, *arguments, until=None):
        """Presses Ctrl-C once it has printed something that matches `until`."""
        with self.running(seconds, *arguments) as process:
            self.printed = read_until(process, until) if until else ""
            if until:
                process.send_signal(signal.SIGINT)
            self.printed += process.stdout.read()
            self.status = process.wait()
        return Report(self.output)

    def run_models(self, *arguments):
        """The operator suite, which would take a software device most of its time, is written into the journal."""
        report = self.run(3600, *arguments, until="cases to go")
        with (self.state / "journal.jsonl").open("a") as journal:
            for row in report.rows(step="operators", result="unfinished"):
                blank = dict.fromkeys(["output", "source_file", "compiler_log"], "")
                print(json.dumps(row | blank | {"subject": row, "result": "skipped", "seconds": 1}), file=journal)
        return self.run(3600, *arguments)


@pytest.fixture
def machine(build, tmp_path):
    return Machine(build, tmp_path)


def read_until(process, pattern):
    printed = ""
    while not re.search(pattern, printed):
        line = process.stdout.readline()
        assert line, printed
        printed += line
    return printed


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def test_a_card_that_is_named_and_absent_is_a_failure(machine):
    report = machine.run(120, "--device", "cuda")
    assert machine.status == 1
    assert [(row["device"], row["result"]) for row in report.rows()] == [("cuda", "failed")]
    assert not machine.state.exists()


def test_so_is_a_number_that_no_card_has(machine):
    machine.add_card()
    assert "there is no cuda:3" in machine.run(120, "--device", "cuda:3").summary
    assert machine.status == 1


@pytest.mark.parametrize("output", ["tmp", "a file/report.tar.gz", "a pipe", "read-only"])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(machine, output):
    (machine.home / "a file").touch()
    (machine.home / "read-only").touch(0o444)
    os.mkfifo(machine.home / "a pipe")
    machine.output = output
    with machine.running(600) as process:
        assert re.search(r"^hone: cannot (write|make)", process.stdout.read(), re.MULTILINE)
        assert process.wait() == 1
    assert not (machine.home / ".cache").exists()


def test_a_kernel_that_does_not_compile_is_in_the_archive_and_no_name_is(machine):
    machine.install()
    machine.add_card()
    # Clang quotes the text in its log, as a real compiler would name its own folders.
    names = f"{machine.home}/a.h {machine.hone}, /srv/xylophone/b.h, qzebedee on {socket.gethostname()}"
    machine.variables["HONE_EMULATOR_PLANT"] = f'barrier();=>\n#error "{names}"\n'
    report = machine.run(120, "--device", "cuda", until="failed +cuda:0 +limits")
    assert machine.status == 1 and not report.json["ok"]
    assert b"hone_kernel" in report.files["failures/cuda-0.limits/kernel.txt"]
    log = report.files["failures/cuda-0.limits/compiler.log"].decode()
    assert "<folder>/b.h, <user> on <machine>" in log, log
    everything = gzip.decompress(machine.output.read_bytes()).decode(errors="replace").lower()
    assert not re.search("quentin|zebedee|xylophone|pytest|[0-9a-f]{32}", everything)
    assert str(machine.build).lower() not in everything
    assert {(m.uid, m.gid, m.uname, m.gname) for m in report.members} == {(0, 0, "", "")}


def test_a_killed_worker_is_a_row_and_a_killed_run_goes_on(machine):
    with machine.running(600, "--device", "cpu") as process:
        read_until(process, "cases to go")
        os.kill(wait_for(lambda: children(process.pid))[0], signal.SIGKILL)
        read_until(process, "crashed with signal 9")
        wait_for(lambda: children(process.pid))
        process.kill()
    (limits,) = Report(machine.output).rows(step="limits", result="ok")

    report = machine.run(600, "--device", "cpu", until="cases to go")
    assert "Going on" in machine.printed and machine.status == 1
    assert report.rows(step="limits") == [limits]
    assert ["signal 9" in row["detail"] for row in report.rows(result="failed")] == [True]
    assert "the run was killed" in report.summary and not report.json["finished"]


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_no_worker_or_compiler_outlives_it(machine, end):
    machine.install("clang")
    clang = machine.hone.parent.parent / "libexec/hone/clang"
    clang.write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 100\n")
    clang.chmod(0o755)
    with machine.running(600, "--device", "cpu") as process:
        (worker,) = wait_for(lambda: children(process.pid))
        (compiler,) = wait_for(lambda: children(worker))
        process.send_signal(end)
        wait_for(lambda: not alive(worker) and not alive(compiler), 10)


@pytest.mark.parametrize("change", ["--device", "--restart", "program", "driver", None])
def test_it_starts_afresh_after_a_change(machine, change):
    machine.install()
    machine.add_card("compile")
    machine.run(600, "--device", "cuda", until="failed +cuda:0 +limits")
    if change == "program":
        with machine.hone.open("ab") as program:
            program.write(b"another build")
    if change == "driver":
        machine.variables["HONE_EMULATOR_DRIVER"] = "13000"
    arguments = {"--device": ["--device", "cuda:0"], "--restart": ["--restart"]}.get(change, [])
    machine.run(600, "--device", "cuda", *arguments, until="Going on|failed +cuda:0 +limits")
    assert ("Going on" in machine.printed) == (change is None)


def test_two_runs_do_not_share_a_machine(machine):
    machine.add_card("hang")
    with machine.running(600, "--device", "cuda") as first:
        read_until(first, "ok +cuda")
        with machine.running(600) as second:
            assert "another `hone doctor --full` is running" in second.stdout.read()
        first.send_signal(signal.SIGINT)
        assert first.wait() == 130


@pytest.mark.parametrize(
    ("free", "size"), [(5, "4 of 40 layers"), (2, "4 of 40 layers with (64|128) of 256 experts"), (0.6, "skipped")]
)
def test_the_model_leaves_memory_to_spare(machine, free, size):
    machine.set_free_memory(free)
    assert re.fullmatch(size, machine.fit("cpu"))


@pytest.mark.parametrize(("gibibytes", "layers"), [(24, 40), (8, 12)])
def test_a_card_gets_as_many_layers_as_it_holds(machine, gibibytes, layers):
    machine.add_card()
    machine.variables |= {"HONE_EMULATOR_DISGUISED": "1", "HONE_EMULATOR_MEMORY": str(gibibytes << 10)}
    assert machine.fit("cuda:0") == f"{layers} of 40 layers"


def test_a_step_is_stopped_when_memory_runs_short(machine):
    machine.set_free_memory(4)
    machine.add_card("hang")
    with machine.running(600, "--device", "cuda") as process:
        read_until(process, "ok +cuda")
        machine.set_free_memory(0.01)
        read_until(process, "skipped +cuda:0 +limits +the machine ran short of memory")


@pytest.mark.full
def test_a_cpu_kernel_that_is_wrong_is_in_the_archive(machine):
    machine.install("clang")
    clang, real = machine.hone.parent.parent / "libexec/hone/clang", machine.build / "libexec/hone/clang"
    clang.write_text(f"#!/bin/sh\n{shutil.which('sed')} 's/__builtin_sqrtf/__builtin_fabsf/' | {real} \"$@\"\n")
    clang.chmod(0o755)
    report = machine.run(600, "--device", "cpu", until="failed +cpu +operators")
    folder = f"failures/cpu.operators.{report.rows(result='failed')[0]['part']}"
    assert b"gives wrong results" in report.files[f"{folder}/output.log"]
    assert b"__builtin_sqrtf" in report.files[f"{folder}/kernel.txt"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("fault", "words"), [("compile", "compile"), ("wrong", "off by"), ("lost", "fallen off the bus")]
)
def test_the_suite_goes_on_after_each_fault_of_a_card(machine, fault, words):
    machine.add_card(fault)
    report = machine.run(3600, "--device", "cuda", until="failed +cuda:0 +operators(.*\n)+failed +cuda:0 +operators")
    failures = report.rows(step="operators", result="failed")
    assert machine.status == 1 and len(failures) >= 2
    assert words in failures[0]["detail"]
    source = f"failures/cuda-0.operators.{failures[0]['part']}/kernel.txt"
    assert fault == "lost" or b"hone_kernel" in report.files[source]


@pytest.mark.full
def test_a_card_that_hangs_is_a_row_and_starves_no_other_device(machine):
    machine.add_card("hang")
    machine.variables["HONE_EMULATOR_DISGUISED"] = "1"
    report = machine.run(1200, "--device", "cuda,cpu", until="ok +cpu +limits(.*\n)+.*cpu +operators")
    assert "it hung" in report.rows(device="cuda:0", step="limits", result="failed")[0]["detail"]


@pytest.mark.full
def test_the_feature_at_fault_is_named(machine):
    machine.add_card("matrices")
    report = machine.run(600, "--device", "cuda", until="ok +cuda:0 +\\w+ +tried")
    assert re.search(r"On cuda:0, .* passed without its matrix unit", report.summary), report.summary
    assert report.rows(without="nothing", result="failed")


@pytest.mark.full
def test_without_clang_a_card_is_held_to_the_reference(machine):
    machine.install("clang")
    machine.add_card()
    report = machine.run_models()
    assert report.passed("cuda:0") == {"limits", *MODEL_STEPS}, report.summary
    assert report.rows(step="agreement", device="cuda:0")[0]["figures"]["base"] == "the reference"
    assert {row["result"] for row in report.rows(device="cpu")} == {"absent", "skipped"}
    assert "no Clang" in report.rows(device="cpu", step="speed")[0]["detail"]
    assert report.json["finished"] and machine.status == 0 and not machine.state.exists()


@pytest.mark.full
def test_without_clang_a_case_that_needs_the_cpu_is_skipped(machine, lavapipe_variables):
    machine.install("clang")
    machine.variables |= lavapipe_variables
    report = machine.run(3600, "--device", "vulkan", until="operators +Expressions")
    assert not report.rows(result="failed"), report.summary
    (row,) = report.rows(part="Expressions")
    assert row["result"] == "skipped" and "no Clang" in row["detail"]


@pytest.mark.full
def test_lavapipe(machine, lavapipe_variables):
    machine.variables |= lavapipe_variables
    report = machine.run_models("--device", "vulkan")
    assert report.passed("vulkan:0") == {"limits", *MODEL_STEPS}, report.summary
    assert report.rows(step="agreement")[0]["figures"]["base"] == "the CPU"
    shallow, deep = (row["figures"] for row in report.rows(step="kernels"))
    assert 0 < len(deep["kernels"]) < len(shallow["kernels"]) and deep["depth"] > shallow["depth"]
    assert all("miniature" in row["detail"] for row in report.rows() if row["step"] in MODEL_STEPS)
