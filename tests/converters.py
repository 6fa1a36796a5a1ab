"""Runs other people's converters. As a program, it is the process in which llama.cpp's runs."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

PLAIN = "gpt-2"  # the tiny models' own tokenizer


class LlamaCppConverter:
    """Forks for each model, since importing takes far longer than converting."""

    def __init__(self, source):
        self.process = subprocess.Popen(
            [sys.executable, __file__, "llama.cpp", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self, folder, out, options=(), pre=None):
        """Returns the first file. The converter knows pre-tokenizers by their real vocabularies, or else as `pre`."""
        out.mkdir()
        arguments = [str(folder), "--outfile", str(out / "m.gguf"), "--outtype", "f32", *options]
        print(json.dumps([arguments, pre, str(out / "log")]), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "0\n", (out / "log").read_text()[-2000:]
        return min(out.glob("*.gguf"))

    def close(self):
        self.process.communicate()


def use_plain_vocabulary(model_class):
    """Many families' converters look for their own tokens."""
    prepare = model_class.prepare_metadata

    def prepare_plainly(self, vocab_only):
        self.set_vocab = self._set_vocab_gpt2
        prepare(self, vocab_only)

    model_class.prepare_metadata = prepare_plainly


def serve_llama_cpp(source):
    sys.path[:1] = [source, f"{source}/gguf-py"]
    import conversion.base
    import convert_hf_to_gguf
    from transformers import AutoConfig, AutoTokenizer  # noqa: F401

    for line in sys.stdin:
        sys.argv[1:], pre, log = json.loads(line)
        if (child := os.fork()) == 0:
            for stream in 1, 2:
                os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
            if pre:
                conversion.base.TextModel.get_vocab_base_pre = lambda self, tokenizer, pre=pre: pre
            if pre == PLAIN:
                use_plain_vocabulary(conversion.base.TextModel)
            convert_hf_to_gguf.main()
            os._exit(0)
        print(os.waitpid(child, 0)[1], flush=True)


def convert_with_ollama(program, folder, home):
    """Returns the model's blob. Ollama's server runs with no network, and with nothing of the user's."""
    home.mkdir()
    (home / "Modelfile").write_text(f"FROM {folder}\n")
    command = ["unshare", "--map-root-user", "--net", sys.executable, __file__, "ollama", program]
    done = subprocess.run(command, cwd=home, env={"HOME": str(home)}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    store = home / ".ollama/models"
    (manifest,) = (path for path in (store / "manifests").rglob("*") if path.is_file())
    (layer,) = (layer for layer in json.loads(manifest.read_text())["layers"] if layer["mediaType"].endswith(".model"))
    return store / "blobs" / layer["digest"].replace(":", "-")


def create_in_ollama(program):
    import fcntl
    import socket
    import struct

    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))  # brings the loopback up
    with subprocess.Popen([program, "serve"]) as server:
        try:
            while subprocess.run([program, "list"], capture_output=True, check=False).returncode != 0:
                assert server.poll() is None
                time.sleep(0.1)
            subprocess.run([program, "create", "tiny", "-f", Path("Modelfile")], check=True)
        finally:
            server.kill()


if __name__ == "__main__":
    {"llama.cpp": serve_llama_cpp, "ollama": create_in_ollama}[sys.argv[1]](sys.argv[2])
