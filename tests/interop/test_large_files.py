"""A file far larger than the daemon's memory goes in and out of a Home, on each kind of store."""

import hashlib
import random
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from bucket_servers import Azurite, Minio
from harness import ALCOVECTL
from stores import PASSWORD, Store

MIB = 1 << 20

# The most that a transfer may add to the daemon's peak memory. An upload to a bucket holds three parts of 5 MiB.
MAX_GROWTH = 48 * MIB

# The seconds that a transfer may take. Only a hang should reach this, even with a debug build.
TRANSFER_TIMEOUT = 1800


@pytest.fixture
def own_store(request, tmp_path, tokens):
    """A store whose server keeps its data on the disk, where it is removed after the test."""
    folder = tmp_path / "store"
    folder.mkdir()
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder)
        match request.param:
            case "disk":
                yield Store("homes", {"store": "dir", "path": str(folder)})
            case "minio":
                minio = cleanup.enter_context(Minio(folder))
                keys = {"access_key_id": minio.KEY_ID, "secret_access_key": minio.KEY}
                yield Store("homes", {"store": "s3", "url": minio.make_bucket("homes")}, lambda: keys)
            case "azurite":
                azurite = cleanup.enter_context(Azurite(folder, persistence="--location ."))
                url = azurite.make_bucket("homes", tokens.mint())
                table = {"store": "azure", "url": url, "ca_file": str(azurite.certificate)}
                yield Store("homes", table, tokens.credential)


def write_file(path, size):
    """Writes a file in which no two mebibytes are alike, and returns its hash."""
    digest, noise = hashlib.sha256(), random.Random(5).randbytes(MIB)
    with path.open("wb") as file:
        for offset in range(0, size, MIB):
            piece = (offset.to_bytes(8) + noise)[: min(MIB, size - offset)]
            digest.update(piece)
            file.write(piece)
    return digest.hexdigest()


def peak_memory(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024


def reset_peak_memory(daemon):
    """Forgets the peak so far, which may come from compiling the provider and would hide a later one."""
    Path(f"/proc/{daemon.process.pid}/clear_refs").write_text("5")


@pytest.mark.parametrize(
    "size",
    [pytest.param(96 * MIB + 1, id="96MiB"), pytest.param(2048 * MIB, id="2GiB", marks=pytest.mark.large)],
)
@pytest.mark.parametrize(
    ("own_store", "password"),
    [("disk", None), ("disk", PASSWORD), ("minio", None), ("azurite", None)],
    ids=["disk", "crypt", "minio", "azurite"],
    indirect=["own_store"],
)
def test_a_file_goes_in_and_out_with_the_same_hash_in_little_memory(homes, own_store, password, size, tmp_path):
    daemon = homes(own_store, password, log="warn").start()
    daemon.connect().write("home:///warm", b"up")
    reset_peak_memory(daemon)
    idle = peak_memory(daemon)

    file = tmp_path / "file"
    try:
        expected = write_file(file, size)
        daemon.ctl("put", "home:///large", file, timeout=TRANSFER_TIMEOUT)
        with file.open("wb") as copy:
            command = [ALCOVECTL, "cat", "home:///large"]
            subprocess.run(command, env=daemon.env, stdout=copy, timeout=TRANSFER_TIMEOUT, check=True)
        with file.open("rb") as copy:
            assert hashlib.file_digest(copy, "sha256").hexdigest() == expected
    finally:
        file.unlink(missing_ok=True)

    growth = peak_memory(daemon) - idle
    print(f"The daemon's peak memory grew by {growth / MIB:.1f} MiB, from {idle / MIB:.1f}.")
    assert growth < MAX_GROWTH
