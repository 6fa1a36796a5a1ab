"""Someone who connects agents, with a home of their own."""

import subprocess
import sys

ROOMY = 70000  # a context that every agent accepts


class Person:
    def __init__(self, hone, home, port):
        self.hone, self.home, self.port = hone, home, port
        self.environment = {"HOME": str(home), "PATH": str(home / "bin"), "HONE_OLLAMA_REGISTRY": "off"}
        home.mkdir()

    def write(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.home / name

    def install(self, name, source):
        self.write(f"bin/{name}", f"#!{sys.executable}\n{source}").chmod(0o755)

    def start(self, verb, agent, *more, **options):
        address = [] if verb == "disconnect" else ["--port", self.port]
        command = [self.hone, verb, agent, *map(str, [*address, *more])]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, env=self.environment, cwd=self.home, text=True, **pipes, **options)

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == status, errors
        return errors if status else output
