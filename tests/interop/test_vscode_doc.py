"""Runs the function of `docs/vscode.md` as it stands, and decodes the folder that it prints as VS Code does."""

import base64
import json
import re

import pytest

from harness import REPOSITORY, run

# Neither padding nor the `+` and `/` of plain base64 may appear.
FOLDER = re.compile(r"vscode-agent-host://hex-([0-9a-f]+)(/[^?]*)\?_ah%3D([A-Za-z0-9_-]+)")

# It makes `od` repeat a line and `base64` wrap one.
LONG = "a" * 63


@pytest.mark.parametrize(
    ("arguments", "target", "path"),
    [
        (["127.0.0.1:8000", "home"], {"scheme": "home"}, "/"),
        (["127.0.0.1:8000", "home", "web"], {"scheme": "home", "authority": "web"}, "/"),
        (["localhost:80", "home", "web", "/my%20notes"], {"scheme": "home", "authority": "web"}, "/my%20notes"),
        (["127.0.0.1:8000", "mem", "", "/docs"], {"scheme": "mem"}, "/docs"),
        ([f"{LONG}.test:8000", "home", f"{LONG}~~~"], {"scheme": "home", "authority": f"{LONG}~~~"}, "/"),
    ],
    ids=["home", "team", "subfolder", "no-authority", "long"],
)
def test_the_workspace_file_names_the_workbench_and_the_folder(arguments, target, path):
    blocks = re.findall(r"^```sh\n(.*?)^```$", (REPOSITORY / "docs/vscode.md").read_text(), re.MULTILINE | re.DOTALL)
    [function] = [block for block in blocks if block.startswith("workspace()")]

    [folder] = json.loads(run("sh", "-euc", function + 'workspace "$@"', "sh", *arguments).stdout)["folders"]

    parts = FOLDER.fullmatch(folder["uri"])
    assert parts, folder["uri"]
    assert bytes.fromhex(parts[1]).decode() == f"vscode-remote://{arguments[0]}"
    assert parts[2] == path
    assert json.loads(base64.urlsafe_b64decode(parts[3] + "=" * (-len(parts[3]) % 4))) == target
    assert folder["name"] == f"{target['scheme']}://{target.get('authority', '')}{path}"
