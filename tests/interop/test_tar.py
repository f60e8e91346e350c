"""`zip:` on archives that tar, gzip, zstd and Cargo have made, and on some that are meant to do harm."""

import gzip
import os
import random
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from authoring import check
from catalogue import files_of_tar, mounted, synced
from content import Content
from harness import NOT_FOUND, run
from mounts import calls_made
from stores import refusal

MIB = 1 << 20

# With this the chunks that are kept come to 1 MiB, and an archive may inflate to 128 MiB.
SMALL = 'limits = { memory = "32MiB", timeout = "120s" }'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "archives").mkdir()
    return tmp_path / "archives"


@pytest.fixture
def host(daemon, folder):
    return daemon(mounted("builtin:zip", "/archives", folder, SMALL)).start()


@pytest.fixture
def tree(tmp_path):
    top, chance = tmp_path / "tree", random.Random(1)
    files = {"empty": b"", "bin/run": b"#!/bin/sh\n", f"{'long' * 40}/é\\{'name' * 20}": b"deep"}
    files |= {f"data/{number}": chance.randbytes(300_000).hex().encode() for number in range(12)}
    for number, (name, content) in enumerate(files.items()):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content)
        os.utime(top / name, (0, 1_600_000_000 + number))
    (top / "bin/run").chmod(0o755)
    return top


def zstd(data):
    return run("zstd", "--stdout", input=data, text=False).stdout


def header(name, size=0, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("a.tar", "--format=gnu"), ("a.tar.gz", "--gzip --format=posix"), ("A.TGZ", "--gzip"), ("a.tar.zst", "--zstd")],
)
def test_each_file_has_its_content_its_time_and_its_bit(host, folder, tree, tmp_path, name, flags):
    run("tar", "--create", *flags.split(), "--file", folder / name, "-C", tree, ".")
    expected = files_of_tar(run("tar", "--create", "-C", tree, ".", text=False).stdout)

    assert synced(host, f"zip:///{name}", tmp_path / "copy") == expected
    assert host.connect().call("resourceResolve", uri=f"zip:///{name}/bin/run")["_meta"]["alcove.executable"]


def test_calls_that_do_not_fit_together_take_turns(host, folder, tree, tmp_path):
    """Each instance needs a third of the memory for its decoder, and two syncs keep all eight busy."""
    run("tar", "--create", "--zstd", "--file", folder / "a.tar.zst", "-C", tree, ".")

    with ThreadPoolExecutor() as pool:
        copies = list(pool.map(lambda name: synced(host, "zip:///a.tar.zst", tmp_path / name), ["one", "two"]))

    assert [len(copy) for copy in copies] == [15, 15]


@pytest.mark.parametrize("compress", [lambda data: data, gzip.compress, zstd], ids=["plain", "gzip", "zstd"])
def test_a_member_that_is_larger_than_memory_is_read_in_any_order(host, folder, compress):
    data = b"".join(b"%15d\n" % number for number in range(40 * MIB // 16))
    archive = header("big", len(data)) + data + bytes(1024)
    # A file may be a row of streams, as the parallel compressors write it.
    (folder / "a.tar").write_bytes(compress(archive[: 9 * MIB]) + compress(archive[9 * MIB :]))

    for start in [39 * MIB, 3, 20 * MIB, 9 * MIB - 600]:
        assert Content(host).get_range("zip:///a.tar/big", start, start + 999).body == data[start : start + 999]
    assert Content(host).get("zip:///a.tar/big").body == data


def test_a_crate_that_cargo_has_packaged_is_opened(host, folder, tmp_path):
    run("cargo", "new", "--lib", "--vcs=none", tmp_path / "tiny")
    run("cargo", "package", "--no-verify", "--offline", "--target-dir=built", cwd=tmp_path / "tiny")
    crate = (tmp_path / "tiny/built/package/tiny-0.1.0.crate").rename(folder / "tiny.crate")

    assert synced(host, "zip:///tiny.crate", tmp_path / "copy") == files_of_tar(crate.read_bytes())
    flags = ["--set", "root=home:///", "--seed", crate, "home:///a.crate"]
    outcomes = check("builtin:zip", *flags, "--sample", "zip:///a.crate/tiny-0.1.0/src/lib.rs")
    assert not outcomes["fail"] and "what_is_listed_can_be_read" in outcomes["pass"]


def test_links_stay_inside_and_what_is_no_file_is_left_out(host, folder, tree):
    os.link(tree / "bin/run", tree / "hard")
    (tree / "soft").symlink_to("bin")
    (tree / "out").symlink_to("/etc/passwd")
    os.mkfifo(tree / "pipe")
    with (tree / "sparse").open("wb") as sparse:
        sparse.truncate(MIB)
    run("tar", "-cSf", folder / "a.tar", "-C", tree, "bin", "hard", "soft", "out", "pipe", "sparse")
    (folder / "b.tar").write_bytes(header("../up") + header("/abs"))
    client = host.connect()

    assert client.names("zip:///a.tar") == ["bin", "soft", "hard", "out", "sparse"]
    assert client.read("zip:///a.tar/hard") == client.read("zip:///a.tar/soft/run") == b"#!/bin/sh\n"
    refusal(client.read, "zip:///a.tar/out", code=NOT_FOUND)
    assert "sparse file" in refusal(client.read, "zip:///a.tar/sparse")
    assert client.names("zip:///b.tar") == ["abs"]


def test_the_rarer_forms_of_gnu_tar_are_read(host, folder, tree, tmp_path):
    (tree / "hollow").mkdir()
    with (tree / "sparse").open("wb") as sparse:
        sparse.truncate(MIB)
    run("tar", "-cSf", folder / "pax.tar", "--format=pax", "-C", tree, "sparse")
    run("tar", "-cf", folder / "backup.tar", "-g", tmp_path / "state", "-C", tree, "hollow")
    (folder / "junk.tgz").write_bytes(gzip.compress(header("a")) + b"a signature")

    names = [host.connect().names(f"zip:///{name}") for name in ["pax.tar", "backup.tar", "junk.tgz"]]

    assert names == [["sparse"], ["hollow"], ["a"]]


def test_a_large_index_is_made_once_for_many_calls(daemon, folder):
    """The instance that holds it is past its share of the memory, which is an eighth."""
    archive = b"".join(header(f"{number}") for number in range(9000)) + header("pad", 4 * MIB) + bytes(4 * MIB)
    (folder / "a.tgz").write_bytes(gzip.compress(archive))
    grant = f'config.root = "{folder.as_uri()}"\nallow.resources = [{{ uri = "file:" }}]'
    host = daemon(f'[[plugins]]\nsource = "builtin:zip"\ninstances = 8\n{SMALL}\n{grant}').start()
    client = host.connect()
    assert client.names("zip:///") == ["a.tgz"]

    def calls_for(name):
        before = calls_made(host)
        client.read(f"zip:///a.tgz/{name}")
        return calls_made(host) - before

    assert calls_for("1") > calls_for("2") == calls_for("3")


def test_a_member_of_a_zip_has_its_time_and_its_bit(host, folder, tmp_path):
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        member = zipfile.ZipInfo("run", (2020, 9, 13, 12, 26, 40))
        member.external_attr = 0o100755 << 16
        archive.writestr(member, b"x")
        archive.writestr(zipfile.ZipInfo("reproducible"), b"x")

    assert synced(host, "zip:///a.zip", tmp_path / "copy")["run"] == (b"x", True, 1_600_000_000)
    assert "mtime" not in host.connect().call("resourceResolve", uri="zip:///a.zip/reproducible")


@pytest.mark.parametrize("compress", [gzip.compress, zstd], ids=["gzip", "zstd"])
def test_its_limits_hold_against_an_archive_that_inflates_without_end(host, folder, compress):
    zeros = compress(bytes(8 * MIB)) * 2000
    names = compress(b"".join(header(f"{number:0200}"[-99:]) for number in range(60_000)))
    bombs = {
        "claimed": (compress(header("a", 1 << 40)) + zeros, "inflates to more than 4 times limits.memory"),
        "trailing": (compress(header("a")) + zeros, "inflates to more than 4 times limits.memory"),
        "name": (compress(header("a", 1 << 30, tarfile.GNUTYPE_LONGNAME)) + zeros, "bytes of headers"),
        "members": (names, "too many members"),
    }
    (folder / "sound.tar.gz").write_bytes(compress(header("a")))
    client = host.connect()

    for name, (bomb, cause) in bombs.items():
        (folder / f"{name}.tar.gz").write_bytes(bomb)
        assert cause in refusal(client.names, f"zip:///{name}.tar.gz")
        assert client.names("zip:///sound.tar.gz") == ["a"]


def test_damage_fails_that_call_with_its_cause(host, folder):
    content = random.Random(2).randbytes(51200)
    archive = header("a", len(content)) + content + bytes(1024)

    def flipped(data):
        return data[:20_000] + bytes([data[20_000] ^ 1]) + data[20_001:]

    client = host.connect()
    for number, (data, cause) in enumerate(
        [
            (archive[:9000], "cut short"),
            (gzip.compress(archive)[:9000], "cut short"),
            (zstd(archive)[:9000], "its headers"),
            (flipped(gzip.compress(archive)), "checksum"),
            (flipped(zstd(archive)), "checksum"),
            (b"This is no archive. " * 99, "its headers"),
        ]
    ):
        (folder / f"{number}.tar").write_bytes(data)
        message = refusal(client.read, f"zip:///{number}.tar/a")
        assert f"cannot read the archive {number}.tar" in message and cause in message
