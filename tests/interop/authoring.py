"""A provider's author, with the binaries on their PATH and a folder of their own."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from harness import ALCOVE, GUESTS, TOOLS, environment, run

SLOPPY, ROGUE = GUESTS / "sloppy.wasm", GUESTS / "rogue.wasm"
AUTHORING = TOOLS / "authoring"
BUILD_PATIENCE = 1800


def shell(folder: Path, command: str, **variables: object) -> subprocess.CompletedProcess[Any]:
    # What cargo makes on the way is kept between runs; what it makes in the end goes to `folder`.
    cargo = {"CARGO_BUILD_BUILD_DIR": AUTHORING / "cargo", "CARGO_TARGET_DIR": folder / "target"}
    env = environment(PATH=f"{ALCOVE.parent}:{os.environ['PATH']}", **cargo | variables)
    return run("bash", "-ec", command, cwd=folder, env=env, timeout=BUILD_PATIENCE)


def scaffold(parent: Path, name: str, *flags: str) -> Path:
    run(ALCOVE, "provider", "new", name, *flags, cwd=parent)
    return parent / name


def follow_readme(folder: Path, check_flags: str = "") -> str:
    """Runs the commands of its first block, but for installing tools and serving, and gives their output."""
    block = (folder / "README.md").read_text().split("```sh\n")[1].split("```")[0]
    commands = [line for line in block.splitlines() if not re.match("(pip|npm) install|rustup|alcove serve", line)]
    return str(shell(folder, "\n".join(commands).replace("provider check", f"provider check {check_flags}")).stdout)


def inspect(component: object) -> Any:
    return json.loads(run(ALCOVE, "provider", "inspect", component, "--json").stdout)


def check(component: object, *flags: object) -> dict[str, dict[str, str]]:
    """The reason of each case, by its outcome. The exit status must agree with them."""
    done = run(ALCOVE, "provider", "check", component, "--json", *flags, check=False)
    assert done.stdout, done.stderr
    outcomes: dict[str, dict[str, str]] = {"pass": {}, "fail": {}, "skipped": {}}
    for verdicts in json.loads(done.stdout).values():
        for verdict in verdicts:
            outcomes[verdict["outcome"]][verdict["case"]] = verdict["reason"]
    assert done.returncode == (1 if outcomes["fail"] else 0), done.stderr
    return outcomes


def declare(component: Path, output: Path, scheme: str, *asks: str) -> Path:
    """The same code, with another scheme and other requests."""
    declaration = output.with_suffix(".toml")
    declaration.write_text(f'version = 1\nschemes = ["{scheme}"]\nasks = {json.dumps(asks)}\n')
    run(ALCOVE, "provider", "declare", component, declaration, "-o", output)
    return output
