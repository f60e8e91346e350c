"""A provider in Python from the scaffold: what its author is told of an exception, and how it is as a folder."""

import errno
import os
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from authoring import scaffold, shell
from harness import FAILED, Refused
from mounts import fails_with, needs_fuse, soon

RAISING = """\
        if uri.authority == "own":
            raise KeyError("cursed")
        if uri.authority == "library":
            json.loads("{")
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The scaffold, built, with two names that raise."""
    folder = scaffold(tmp_path_factory.mktemp("python"), "py", "--lang", "python")
    lines = ["import json\n", *(folder / "app.py").read_text().splitlines(keepends=True)]
    lines.insert(heading_of_read(lines), RAISING)
    (folder / "app.py").write_text("".join(lines))
    shell(folder, "componentize-py -d wit -w plugin componentize app -o py.wasm")
    return folder


def heading_of_read(lines):
    return next(number for number, line in enumerate(lines, 1) if "def read(" in line)


def config(project):
    # The component holds an interpreter, which a debug build of Alcove compiles for a minute or more.
    return f'[[plugins]]\nsource = "{project}/py.wasm"\nlimits.compile_time = "20min"\n'


@pytest.fixture
def web(tmp_path):
    """The URL of a web server for the folder `web`."""
    (tmp_path / "web").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "web")) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_uncaught_exception_is_given_with_its_line(project, daemon):
    heading = heading_of_read((project / "app.py").read_text().splitlines())
    client = daemon(config(project)).start().connect()

    for uri, expected in [
        ("py://own", f"raised at app.py:{heading + 2}: KeyError: 'cursed'"),
        ("py://library", f"raised at app.py:{heading + 4}: json.decoder.JSONDecodeError: Expecting"),
    ]:
        with pytest.raises(Refused) as refusal:
            client.read(uri)
        assert refusal.value.code == FAILED and expected in refusal.value.message


@needs_fuse
def test_it_is_mounted_and_grepped(project, daemon, mount, web, tmp_path):
    grants = f'allow.home = true\nallow.http = [{{ origin = "{web}" }}]\nconfig.url = "{web}"\n[homes]\npath = "homes"'
    host = daemon(config(project) + grants).start()
    client = host.connect()
    client.write("py:///shopping", b"milk\neggs\n")
    client.write("py:///recipes/cake", b"flour\nmilk\n")
    folder = mount(host, "py:///")

    assert folder.shell("grep -rn milk . | sort") == "./recipes/cake:2:milk\n./shopping:1:milk\n"
    folder.shell("echo sugar >> recipes/cake; echo tea > drinks; touch empty")
    assert client.read("py:///recipes/cake") == b"flour\nmilk\nsugar\n"
    fails_with(errno.EOPNOTSUPP, os.unlink, folder / "drinks")

    # It has no watch.
    client.write("py:///drinks", b"milk\n")
    soon(lambda: folder.shell("rg --no-config -l milk . | sort") == "./drinks\n./recipes/cake\n./shopping\n")

    # What is below web/ is not listed, and has no size.
    for size in [10, 3_000_000]:
        (tmp_path / f"web/{size}").write_bytes(content := os.urandom(size))
        assert (folder / f"web/{size}").read_bytes() == content
