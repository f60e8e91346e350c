"""Fixtures: folders that `alcovectl mount` serves."""

import errno
import itertools
import os
import subprocess
import time
import urllib.request
from contextlib import ExitStack, suppress

import pytest

from harness import ALCOVECTL, HOME_AND_MEM, TIMEOUT, environment, run

needs_fuse = pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this machine has no /dev/fuse")

# The seconds within which a watch must have told a mount of a change. After 60, it would ask the host anyway.
WATCH_TIMEOUT = 40


class Mount:
    """`alcovectl mount`, which is ready once this has been made. `mount / "name"` is a path in it."""

    def __init__(self, folder, arguments, env):
        self.path, self.log_file = folder, folder.with_suffix(".log")
        with suppress(FileExistsError):
            self.path.mkdir()
        with self.log_file.open("w") as log:
            command = [ALCOVECTL, "mount", *map(str, arguments), self.path]
            self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        self.greeting = self.process.stdout.readline()
        assert self.greeting.startswith("mounted "), self.log

    def __truediv__(self, name):
        return self.path / name

    @property
    def log(self):
        return self.log_file.read_text()

    def shell(self, script, **options):
        """Runs a script in the mount, with none of the user's settings for git, and returns what it prints."""
        env = environment(GIT_CONFIG_GLOBAL="/dev/null", GIT_CONFIG_SYSTEM="/dev/null")
        for role in ["AUTHOR", "COMMITTER"]:
            env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.com"}
        return run("bash", "-euc", f"set -o pipefail; cd '{self.path}'\n{script}", env=env, **options).stdout

    def stop(self):
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        try:
            self.process.communicate(timeout=TIMEOUT)
        finally:
            self.process.kill()
        return self.process.returncode


def fails_with(code, call, *arguments, **options):
    with pytest.raises(OSError) as raised:
        call(*arguments, **options)
    assert errno.errorcode[raised.value.errno] == errno.errorcode[code]


def soon(condition):
    """Waits for a change to show in a mount."""
    deadline = time.monotonic() + WATCH_TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the change did not show"
        time.sleep(0.02)


def calls_made(daemon):
    """Returns the number of calls on resources that the daemon has answered."""
    url = daemon.address.replace("ws:", "http:") + "/metrics"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {daemon.token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=TIMEOUT) as response:
        lines = response.read().decode().splitlines()
    counts = [float(line.split()[-1]) for line in lines if line.startswith("alcove_calls_total")]
    assert counts
    return sum(counts)


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "state/alcove/spool"


@pytest.fixture
def mount(tmp_path, daemon):
    """`mount(host, *arguments, **variables)` mounts on a new folder, or on `at`. It ends before the daemons do."""
    numbers = itertools.count(1)

    def finish(made):
        made.stop()
        run("fusermount3", "-u", "-z", made.path, check=False)
        print(f"The log of {made.path.name}:\n{made.log[-4000:]}")

    with ExitStack() as cleanup:

        def make(host, *arguments, at=None, **variables):
            env = host.env | {"XDG_STATE_HOME": str(tmp_path / "state")} | variables
            made = Mount(at or tmp_path / f"mount-{next(numbers)}", arguments, env)
            cleanup.callback(finish, made)
            return made

        yield make


@pytest.fixture
def host(daemon):
    return daemon(HOME_AND_MEM).start()


@pytest.fixture(params=["home", "mem", "file"])
def root(request, tmp_path):
    """The URI of an empty folder of `host` in each scheme that stores files. It ends in a slash."""
    if request.param != "file":
        return f"{request.param}:///"
    (tmp_path / "served").mkdir()
    return f"file://{tmp_path}/served/"
