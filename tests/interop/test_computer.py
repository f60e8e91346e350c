"""`builtin:computer`, against Debian's Prometheus node exporter."""

import errno
import json
import os
from pathlib import Path

import pytest

from bucket_servers import ServerProcess
from harness import DENIED, NOT_FOUND
from mounts import fails_with, needs_fuse
from stores import refusal

UNSUPPORTED = -32601


class Exporter(ServerProcess):
    def command(self):
        collectors = [f"--collector.{name}" for name in ["disable-defaults", "cpu", "filesystem", "loadavg", "meminfo"]]
        return [
            "prometheus-node-exporter",
            f"--web.listen-address=127.0.0.1:{self.port}",
            *collectors,
            "--collector.uname",
        ]

    def is_ready(self):
        return self.request("GET", "/metrics")[0] == 200


@pytest.fixture
def exporter(tmp_path):
    with Exporter(tmp_path) as server:
        yield server


@pytest.fixture
def computer(daemon, exporter):
    def start(path="/metrics", is_allowed=True):
        origin = f"http://127.0.0.1:{exporter.port}"
        config = f'[[plugins]]\nsource = "builtin:computer"\nconfig.machines.here = "{origin}{path}"\n'
        return daemon(config + is_allowed * f'allow.http = [{{ origin = "{origin}" }}]').start()

    return start


def test_the_status_is_that_of_this_machine(computer):
    answer = computer().connect().call("resourceRead", uri="computer://here/status")
    assert answer["contentType"] == "application/json"
    status, uname = json.loads(answer["data"]), os.uname()
    assert status["name"] == "here"
    assert status["system"] == {
        "os": uname.sysname,
        "release": uname.release,
        "architecture": uname.machine,
        "hostname": uname.nodename,
    }
    assert status["processors"] == os.cpu_count()
    assert status["memory"]["totalBytes"] == int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    assert 0 < status["memory"]["availableBytes"] <= status["memory"]["totalBytes"]
    assert len(status["load"]) == 3 and min(status["load"]) >= 0
    assert status["disks"]
    for disk in status["disks"]:
        real = os.statvfs(disk["mount"])
        assert disk["totalBytes"] == real.f_blocks * real.f_bsize >= disk["availableBytes"]


def test_it_reads_and_resolves_and_has_no_directories(computer):
    client = computer().connect()
    assert client.call("resourceResolve", uri="computer://here/status")["type"] == "file"
    refusal(client.names, "computer://here", code=UNSUPPORTED)
    refusal(client.write, "computer://here/status", b"", code=UNSUPPORTED)
    assert "config.machines" in refusal(client.read, "computer://there/status", code=NOT_FOUND)
    refusal(client.call, "resourceResolve", uri="computer://here/other", code=NOT_FOUND)


def test_it_reaches_the_exporter_only_if_that_is_allowed(computer):
    refusal(computer(is_allowed=False).connect().read, "computer://here/status", code=DENIED)


def test_a_url_that_gives_no_metrics_is_explained(computer):
    assert "usually ends in /metrics" in refusal(computer(path="/").connect().read, "computer://here/status")


def test_an_exporter_that_is_down_is_an_error_until_it_is_back(computer, exporter):
    client = computer().connect()
    exporter.stop()
    assert "refused" in refusal(client.read, "computer://here/status").lower()
    exporter.start()
    assert json.loads(client.read("computer://here/status"))["name"] == "here"


@needs_fuse
def test_a_status_of_no_known_size_is_read_whole_through_a_mount(computer, mount):
    host = computer()
    for status in [mount(host) / "computer/here/status", mount(host, "computer://here") / "status"]:
        with status.open() as file:
            size = os.fstat(file.fileno()).st_size
            text = file.read()
        assert json.loads(text)["name"] == "here"
        assert len(text) == size
        fails_with(errno.EROFS, open, status, "w")
