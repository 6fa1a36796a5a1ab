"""A user who pulls from the mock hub, and the smallest model that Hone would load."""

import functools
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import tokenizers
from mock_hub import REPO, describe

FILE = "tiny-Q4_K_M.gguf"
WIDTH = 8


@functools.cache
def smallest_gguf():
    with tempfile.NamedTemporaryFile() as file:
        writer = gguf.GGUFWriter(file.name, "llama")
        writer.add_block_count(1)
        writer.add_context_length(64)
        writer.add_embedding_length(WIDTH)
        writer.add_feed_forward_length(WIDTH)
        writer.add_head_count(1)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list([*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab"])
        writer.add_token_merges(["a b"])
        shapes = {"token_embd": (257, WIDTH), "output_norm": WIDTH, "blk.0.attn_norm": WIDTH, "blk.0.ffn_norm": WIDTH}
        for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down":
            shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
        for name, shape in shapes.items():
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return file.read()


def model(seed, size=100_024):
    """That model, and bytes of its own after it."""
    return smallest_gguf() + np.random.default_rng(seed).bytes(size - len(smallest_gguf()))


class Client:
    def __init__(self, hone, hub, home):
        self.hone = hone
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        self.folder = self.cache / "models--Org--Tiny"
        self.variables = {"HOME": str(home), "HF_ENDPOINT": hub.endpoint, "HONE_OLLAMA_REGISTRY": "off"}

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
        return subprocess.Popen([self.hone, *arguments], env=self.variables, cwd=self.home, **pipes, **options)

    def pull(self, name=REPO):
        process = self.start("pull", name)
        output, self.log = process.communicate(timeout=60)
        assert process.returncode == 0, self.log
        return Path(output.rstrip("\n"))

    def refusal(self, name=REPO, **options):
        process = self.start("pull", name, **options)
        log = process.communicate(timeout=60)[1]
        assert process.returncode == 1, log
        assert log.splitlines()[-1].startswith("hone: ")
        return log.splitlines()[-1]

    def partial(self, contents):
        path = self.folder / f"blobs/{describe(FILE, contents)['lfs']['oid']}.incomplete"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
