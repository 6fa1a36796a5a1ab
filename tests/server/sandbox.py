"""Other people's programs run in a network namespace that has only loopback, with a home that is thrown away."""

import subprocess
import sys

# Brings loopback up (SIOCSIFFLAGS), then becomes the server.
LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))
os.execv(sys.argv[1], sys.argv[1:])
"""
ISOLATED = ["unshare", "--map-root-user", "--net", sys.executable, "-c", LOOPBACK]


class Sandbox:
    """In the namespace of a server that was started after ISOLATED."""

    def __init__(self, server, home, path, **variables):
        self.server, self.home = server, home
        self.environment = variables | {"HOME": str(home), "PATH": f"{path}:/usr/bin:/bin", "LANG": "C.UTF-8"}

    def confined(self, command):
        # In a PID namespace too, so that no helper process of an agent's outlives it.
        inside = ["nsenter", "-t", self.server.process.pid, "-U", "-n", "--preserve-credentials"]
        inside += ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        return [*map(str, [*inside, *command])]

    def run(self, folder, *command, status=0):
        result = subprocess.run(
            self.confined(command),
            cwd=folder,
            env=self.environment | {"PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        assert result.returncode == status, result.stdout
        return result.stdout
