"""A shell in which a test runs the commands of a page of the manual, as a reader would."""

import os
import signal
import subprocess
import sys

from harness import ALCOVE, TIMEOUT, TOOLS, eventually

# The folder of the programs to try. Set this variable to try those of `make dist` or `cargo install`.
PROGRAMS = os.environ.get("ALCOVE_PROGRAMS", ALCOVE.parent)

# What a page calls the home directory, and the name by which its other machine reaches the daemon.
SHOWN_HOME = "/home/lead"
SHOWN_HOST = "alcove.example.com"

# The shell has a network of its own with nothing but loopback, so the page's port is free and its `0.0.0.0` is reached
# by nobody. This program runs in it first: it brings loopback up, and puts the given file in place of `/etc/hosts`.
PRELUDE = """
import fcntl, os, socket, struct, subprocess, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
subprocess.run(["mount", "--bind", sys.argv[1], "/etc/hosts"], check=True)
os.execvp("bash", ["bash"])
"""


class Shell:
    """One `bash` in an empty home directory. Leaving it ends whatever it started."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        hosts = folder / "hosts"
        hosts.write_text(f"127.0.0.1 localhost\n127.0.0.2 {SHOWN_HOST}\n")
        self.process = subprocess.Popen(
            ["unshare", "--map-root-user", "--net", "--mount", sys.executable, "-c", PRELUDE, hosts],
            cwd=self.home,
            env={"HOME": str(self.home), "PATH": f"{PROGRAMS}:{os.environ['PATH']}"},
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate(timeout=TIMEOUT)

    def share_compiled_code(self):
        """Links the cache that all daemons share, so that each component is compiled once."""
        cache = self.home / ".local/share/alcove/compiled"
        if not cache.exists():
            (TOOLS / "compiled").mkdir(exist_ok=True)
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.symlink_to(TOOLS / "compiled")

    def run(self, number, command):
        """Returns a command's status and output. One in the background has its first line waited for."""
        output, status = self.folder / f"output-{number}", self.folder / f"status-{number}"
        self.process.stdin.write(f"{{ {command}\n}} < /dev/null > '{output}' 2>&1; echo $? > '{status}'\n")
        self.process.stdin.flush()

        self.await_line(status, command)
        if command.endswith("&"):
            self.await_line(output, command)
        return int(status.read_text()), output.read_text().replace(str(self.home), SHOWN_HOME)

    def await_line(self, file, command):
        def has_line():
            assert self.process.poll() is None, "the shell has ended"
            return file.exists() and file.read_text().endswith("\n")

        eventually(has_line, command)
