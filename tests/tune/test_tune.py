"""`hone tune` from end to end. What it decides depends on the clock, so only its procedure is checked."""

import pytest

pytestmark = pytest.mark.full


def test_a_search_ends_and_changes_no_reply(home, tiny_model):
    model = tiny_model("qwen35moe").gguf

    def reply(tuning):
        return home.run("run", model, "-p", "Hi. " * 40, "--max-tokens", 40, "--temp", 0, "--tuning", tuning).stdout

    def tune(budget):
        return home.report("tune", model, "--budget", budget, "--rounds", 1)

    assert not tune(0)["complete"]
    first = tune(900)
    assert first["complete"]
    assert "decode_threads=" in first["step"]
    again = tune(900)
    assert again["step"] == first["step"]
    assert [kernel["settings"] for kernel in again["kernels"]] == [kernel["settings"] for kernel in first["kernels"]]
    assert reply("stored") == reply("off") != ""
