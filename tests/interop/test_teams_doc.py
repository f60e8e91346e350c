"""Runs the commands of `docs/teams.md` as they stand, in one shell, and compares what they print.

In a `console` block, `$ ` begins a command, `> ` continues it, and any other line is its output, in which `…` stands
for anything within the line. A command whose output is an error of Alcove's must fail, and any other must succeed.
"""

import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass, field

from harness import ALCOVE, REPOSITORY, TIMEOUT, TOOLS, eventually

# What the page calls the home directory, and the name by which its other machine reaches the daemon.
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


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)

    def status(self):
        return int(any(line.startswith(("alcove: ", "alcovectl: ")) for line in self.shown))

    def pattern(self):
        return "".join(".*".join(map(re.escape, line.split("…"))) + "\n" for line in self.shown)


def steps_of(page):
    steps = []
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        assert language == "console", f"this block would not be run:\n{block}"
        for line in block.splitlines():
            if line.startswith("$ "):
                steps.append(Step(line[2:]))
            elif line.startswith("> "):
                steps[-1].command += "\n" + line[2:]
            else:
                steps[-1].shown.append(line)
    return steps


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
            env={"HOME": str(self.home), "PATH": f"{ALCOVE.parent}:{os.environ['PATH']}"},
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


def test_the_walk_goes_as_the_page_shows(tmp_path):
    steps = steps_of((REPOSITORY / "docs/teams.md").read_text())
    assert steps[0].command == "alcove init"

    with Shell(tmp_path.resolve()) as shell:
        for number, step in enumerate(steps):
            if step.command.startswith("alcove serve"):
                shell.share_compiled_code()
            status, output = shell.run(number, step.command)
            print(f"$ {step.command}\n{output}", end="")

            assert re.fullmatch(step.pattern(), output), f"the page shows {step.shown}"
            assert status == step.status()
