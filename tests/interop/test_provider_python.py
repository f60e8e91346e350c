"""What the author of a provider in Python is told of an exception."""

import pytest

from authoring import scaffold, shell
from harness import FAILED, Refused

RAISING = """\
        if uri.authority == "own":
            raise KeyError("cursed")
        if uri.authority == "library":
            json.loads("{")
"""


def test_an_uncaught_exception_is_given_with_its_line(tmp_path, daemon):
    folder = scaffold(tmp_path, "py", "--lang", "python")
    lines = ["import json\n", *(folder / "app.py").read_text().splitlines(keepends=True)]
    heading = next(number for number, line in enumerate(lines, 1) if "def read(" in line)
    lines.insert(heading, RAISING)
    (folder / "app.py").write_text("".join(lines))
    shell(folder, "componentize-py -d wit -w plugin componentize app -o py.wasm")
    # The component holds an interpreter, which a debug build of Alcove compiles for a minute or more.
    client = daemon(f'[[plugins]]\nsource = "{folder}/py.wasm"\nlimits.compile_time = "20min"').start().connect()

    for uri, expected in [
        ("py://own", f"raised at app.py:{heading + 2}: KeyError: 'cursed'"),
        ("py://library", f"raised at app.py:{heading + 4}: json.decoder.JSONDecodeError: Expecting"),
    ]:
        with pytest.raises(Refused) as refusal:
            client.read(uri)
        assert refusal.value.code == FAILED and expected in refusal.value.message
