import os
import subprocess
from contextlib import closing

import numpy as np
import pytest
from converters import LlamaCppConverter


@pytest.fixture(scope="session")
def logits(build):
    """Hone's logits for every token, or for the last `outputs`."""

    def run(
        path, tokens, runner="reference", step=37, outputs=None, threads=0, device="cpu", context=0, variables=None
    ):
        outputs = outputs or len(tokens)
        command = [build / "bin/hone_logits", path, runner, *map(str, [step, outputs, threads, device, context])]
        env = os.environ | (variables or {})
        done = subprocess.run(
            command, input=" ".join(map(str, tokens)).encode(), capture_output=True, check=False, env=env
        )
        assert done.returncode == 0, done.stderr.decode()
        return np.frombuffer(done.stdout, np.float32).reshape(outputs, -1)

    return run


@pytest.fixture(scope="session")
def converter(llama_cpp_source):
    with closing(LlamaCppConverter(llama_cpp_source)) as running:
        yield running
