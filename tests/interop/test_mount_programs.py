"""Real programs in a mount. What they leave is checked through a second mount, which has nothing cached."""

import errno
import mmap
import os
import sqlite3
from contextlib import closing

import pytest

from harness import HOME_AND_MEM, REPOSITORY, run
from mounts import fails_with, needs_fuse

pytestmark = needs_fuse

# A tree with folders, a program, a large file and names that must be escaped.
MAKE_TREE = f"""
mkdir -p tree/empty 'tree/a b/é#?%41'
cp -r {REPOSITORY}/docs tree
printf '#!/bin/sh\\necho ran "$1"\\n' > tree/run.sh
chmod +x tree/run.sh
head -c 3000000 /dev/urandom > 'tree/a b/é#?%41/large'
find tree -exec touch -d 2020-02-02 {{}} +
"""
DESCRIBE_TREE = "find tree -type f -printf '%p %s %m %T@\\n' -o -print | sort"


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "source").mkdir()
    run("bash", "-ec", f"umask 022; {MAKE_TREE}", cwd=folder)
    run("chmod", "-R", "u=rwX,go=rX", folder)
    return folder


def assert_is_copy(folder, source):
    folder.shell(f"diff -r {source}/tree tree")
    assert folder.shell(DESCRIBE_TREE) == run("bash", "-c", DESCRIBE_TREE, cwd=source).stdout


def test_git(host, root, mount, source):
    mount(host, root).shell(f"""
        git init -q -b main . && cp -r {source}/tree . && git add . && git commit -qm one
        git checkout -qb other && git rm -qr tree/docs && echo more >> tree/run.sh && git commit -qam two
        git checkout -q main && git gc -q
    """)

    again = mount(host, root)
    assert again.shell("git fsck --strict 2>&1; git status --short; git log --format=%s other") == "two\none\n"
    again.shell(f"diff -r {source}/tree/docs tree/docs")
    assert again.shell("git ls-files --stage tree/run.sh").startswith("100755")


def test_tar(host, root, mount, source):
    first = mount(host, root)
    first.shell(f"tar -C {source} -c tree | tar -x")
    first.shell(f"tar -C {source} -c tree | tar -x")

    again = mount(host, root)
    assert_is_copy(again, source)
    again.shell(f"tar -c tree | tar -C {source} --compare")


def test_rsync(host, root, mount, source):
    first = mount(host, root)
    first.shell(f"rsync -a {source}/tree .")
    (source / "tree/docs/mount.md").write_text("changed")
    run("touch", "-d", "2021-01-01", source / "tree/docs/mount.md")
    (source / "tree/docs/teams.md").unlink()
    first.shell(f"rsync -a --delete {source}/tree .")

    again = mount(host, root)
    assert_is_copy(again, source)
    changes = again.shell(f"rsync -ai {source}/tree .").splitlines()
    assert [line for line in changes if not line.startswith(".d")] == []


def test_ripgrep_and_a_script(host, root, mount, source):
    host.ctl("sync", source, root)
    folder = mount(host, root)

    search = "rg --no-config --sort path -n 'spool|token create' tree"
    assert folder.shell(search) == run("bash", "-c", search, cwd=source, stdin=None).stdout != ""
    assert folder.shell("tree/run.sh here; cp /bin/echo . && ./echo too") == "ran here\ntoo\n"
    assert folder.shell("chmod -x tree/run.sh; test -x tree/run.sh || echo no") == "no\n"
    fails_with(errno.EACCES, run, folder / "tree/run.sh")


def test_a_save_by_rename_leaves_a_reader_the_old_version(host, root, mount):
    client = host.connect()
    client.write(f"{root}notes", b"old\n")
    folder = mount(host, root)

    with (folder / "notes").open() as reader:
        folder.shell("sed -i s/old/new/ notes")
        assert reader.read() == "old\n"
    assert client.read(f"{root}notes") == b"new\n"
    assert client.names(root) == ["notes"]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite(host, root, mount, journal):
    first = mount(host, root)
    with closing(sqlite3.connect(first / "db")) as writer, closing(sqlite3.connect(first / "db")) as reader:
        writer.executescript(f"pragma journal_mode = {journal}; create table rows (text)")
        for count in range(1, 21):
            with writer:
                writer.execute("insert into rows values (?)", ["x" * 30_000])
            assert reader.execute("select count(*) from rows").fetchall() == [(count,)]
        writer.execute("vacuum")

    with closing(sqlite3.connect(mount(host, root) / "db")) as again:
        assert again.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert again.execute("select sum(length(text)) from rows").fetchall() == [(600_000,)]
    assert first.log == ""


def test_df_shows_the_quota(daemon, mount):
    host = daemon(f'{HOME_AND_MEM}\nlimits.person_home = "8MiB"').start()
    folder = mount(host)
    (folder / "home/file").write_bytes(bytes(2 << 20))

    assert folder.shell("df --block-size=1M --output=size,used,avail home").split()[3:] == ["8", "2", "6"]


def test_a_mapping_that_outlives_its_descriptor_is_saved(host, root, mount):
    folder = mount(host, root)
    with (folder / "file").open("w+b") as file:
        file.truncate(8192)
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[5000:5005] = b"hello"
    mapping.close()

    assert folder.stop() == 0
    assert host.connect().read(f"{root}file") == bytes(5000) + b"hello" + bytes(3187)


def test_an_open_file_outlives_its_name(host, root, mount, spool):
    folder = mount(host, root)
    with (folder / "scratch").open("w+b", buffering=0) as file:
        file.write(b"one")
        os.unlink(folder / "scratch")
        file.write(b" two")
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 100, 0) == b"one two"

    assert folder.stop() == 0
    assert host.connect().names(root) == os.listdir(spool) == []


def test_an_open_file_follows_its_folder(host, root, mount):
    folder = mount(host, root)
    (folder / "old").mkdir()
    with (folder / "old/file").open("wb", buffering=0) as file:
        file.write(b"one")
        os.fsync(file.fileno())
        os.rename(folder / "old", folder / "new")
        file.write(b" two")

    assert host.connect().read(f"{root}new/file") == b"one two"


def test_fsx(host, root, mount, tmp_path):
    config = tmp_path / "fsx.toml"
    config.write_text("flen = 1048576\n[weights]\nclose_open = 3\nfsync = 2\ninvalidate = 2\nsendfile = 1\n")
    folder = mount(host, root)
    done = run("fsx", "-f", config, "-S", 18, "-N", 2000, "-P", tmp_path, folder / "file")

    assert "A-OK" in done.stdout
    assert host.connect().read(f"{root}file") == (folder / "file").read_bytes()
    assert folder.log == ""
