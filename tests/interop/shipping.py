"""An operator who runs `alcove provider` commands, from a script or at a terminal."""

import hashlib
import json
import os
import pty
import subprocess
import termios
import tomllib
from contextlib import suppress

from harness import ALCOVE, TIMEOUT, run


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def provider(host, *arguments, **options):
    return host.alcove("provider", *arguments, stdin=subprocess.DEVNULL, **options)


def entry(host):
    return tomllib.loads(host.config.read_text())["plugins"][-1]


def refusal(host, *arguments, **options):
    """Asserts that a `provider` command fails and changes nothing, and returns its output."""

    def state():
        return host.config.read_bytes(), sorted(host.data_dir.glob("plugins/*"))

    before, done = state(), provider(host, *arguments, check=False, **options)
    assert done.returncode == 1 and state() == before
    return done.stdout + done.stderr


def at_a_terminal(host, answer, *arguments, status=0, **variables):
    """Runs a `provider` command on a pseudo-terminal, types `answer`, and returns what the terminal shows."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    os.write(ours, answer)
    command, env, shown = [ALCOVE, "provider", *arguments], host.env | {"TERM": "xterm"} | variables, b""
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
        os.close(ours)
        assert process.wait(TIMEOUT) == status, shown
    return shown.decode()


def with_schema(component, output, schema, *asks):
    """The same code, under the scheme that `output` is named after, with a schema for its config."""
    declaration = output.with_suffix(".toml")
    declaration.write_text(
        f'version = 1\nschemes = ["{output.stem}"]\nasks = {json.dumps(asks)}\n'
        f"config_schema = {json.dumps(json.dumps(schema))}\n"
    )
    run(ALCOVE, "provider", "declare", component, declaration, "-o", output)
    return output
