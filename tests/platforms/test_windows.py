"""Built with MinGW and run under Wine. The kernels are DLLs, which the host's Clang links."""

import shutil

import pytest

pytestmark = pytest.mark.full


def test_base(windows):
    assert windows.passes("base_test") >= 20


def test_nvrtc_is_found_and_run(windows):
    assert windows.passes("device_test") >= 6


def test_a_gpu_that_is_not_there_has_no_memory(windows):
    assert windows.run("base_child", "video", "1", "2").stdout == b"0"


def test_runner(windows):
    assert windows.passes("runner_test", "Operators.*/portable:Runner.IsCloseToTheReference:Runner.*NoBit") >= 7


def test_a_model_in_a_folder_with_spaces_and_accents(windows, tiny_model, tmp_path):
    model = tiny_model("qwen35moe")
    path = tmp_path / "Mes modèles 日本" / "petit été.gguf"
    path.parent.mkdir()
    shutil.copy(model.gguf, path)
    windows.check_logits(model, "Z:" + str(path).replace("/", "\\"))
    kernels = [file.read_bytes()[:2] for file in (windows.build / "home é/cache/kernels").iterdir()]
    assert set(kernels) == {b"MZ"}
