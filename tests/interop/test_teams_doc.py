"""Runs the commands of `docs/teams.md` as they stand, in one shell, and compares what they print.

In a `console` block, `$ ` begins a command, `> ` continues it, and any other line is its output, in which `…` stands
for anything within the line. A command whose output is an error of Alcove's must fail, and any other must succeed.
"""

import re
from dataclasses import dataclass, field

from doc_shell import Shell
from harness import REPOSITORY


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
