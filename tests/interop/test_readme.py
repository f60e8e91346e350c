"""Runs the README's commands as they stand, on the daemon that `docs/operating.md` starts in an empty directory."""

import re
import shutil
import subprocess

from doc_shell import Shell
from harness import REPOSITORY
from mounts import needs_fuse

pytestmark = needs_fuse

# These belong to a checkout. The commands under "Install" stand in for them.
CHECKOUT_ONLY = ("make run", "export PATH=")

# A part of a command, and a part of what it must print.
PRINTED = {
    ".log/HEAD": "Add a page",
    "6a92a2c/README.md": "# Alcove",
    "alcovectl grep": "git:///alcove/HEAD/docs/",
    "alcovectl ls docs": "tokens.md",
    "# refused": "alcovectl: ",
    "diff -rq": "new.md",
    "alcovectl sync": " copied ",
    "zip:///": "# Alcove",
    "provider list": "builtin:git",
}


def commands_in(text):
    blocks = re.findall(r"^```sh\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [line for block in blocks for line in block.splitlines()]


def make_repository(folder):
    """Makes a small stand-in for ours, whose checkout may have no history. A tag stands for the release."""
    shutil.copytree(REPOSITORY / "docs", folder / "docs")
    shutil.copytree(REPOSITORY / "runtime/examples", folder / "runtime/examples")
    shutil.copy(REPOSITORY / "README.md", folder)
    script = """
        git init -q && git config user.name Test && git config user.email test@example.com
        git add . && git commit -qm Begin && git tag 6a92a2c
        echo new > docs/new.md && git add . && git commit -qm 'Add a page'
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def test_the_readmes_commands_work_in_an_empty_directory(tmp_path):
    repository = tmp_path / "repository"
    make_repository(repository)
    manual = (REPOSITORY / "docs/operating.md").read_text()
    *set_up, serve = commands_in(manual.split("### Try it")[1].split("\n## ")[0])
    set_up = [line.replace("URL_OF_THIS_REPOSITORY", repository.as_uri()) for line in set_up]
    examples = [
        line for line in commands_in((REPOSITORY / "README.md").read_text()) if not line.startswith(CHECKOUT_ONLY)
    ]

    printed = {}
    with Shell(tmp_path.resolve()) as shell:
        shell.share_compiled_code()
        for number, line in enumerate(["mkdir empty && cd empty", *set_up, f"{serve} 2> ../log &", *examples]):
            command = line.split("  #")[0].strip()
            status, printed[line] = shell.run(number, command)
            print(f"$ {command}\n{printed[line]}", end="")
            assert status == int(line.endswith("# refused") or line.startswith("diff"))

    for part, expected in PRINTED.items():
        [output] = [output for line, output in printed.items() if part in line]
        assert expected in output
    assert not any("security.md" in output for line, output in printed.items() if "alcovectl ls docs" in line)
