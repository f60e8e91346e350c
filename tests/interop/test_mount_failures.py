"""What a mount does with writes when somebody else writes too, or when something fails."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import HOME_AND_MEM, REPOSITORY, TIMEOUT, eventually
from mounts import fails_with, needs_fuse, soon

pytestmark = needs_fuse


def conflict_copies(client, root):
    names = [name for name in client.names(root) if re.fullmatch(r"plan\.conflict-[-0-9a-f]+\.md", name)]
    return [client.read(root + name) for name in names]


def unsaved(folder):
    """Returns the content of each file that a mount has named as unsaved, by what it says of it."""
    found = re.findall(r"unsaved: (\S+) has .* that were (.*) on ws://", folder.log)
    return {description: Path(path).read_bytes() for path, description in found}


@pytest.mark.parametrize("flags", [os.O_RDWR, os.O_WRONLY | os.O_TRUNC], ids=["in place", "anew"])
@pytest.mark.parametrize("is_told_first", [False, True])
def test_of_two_mounts_that_edit_one_file_the_second_is_told(host, root, mount, flags, is_told_first):
    client = host.connect()
    client.write(f"{root}plan.md", b"old")
    first, second = mount(host, root), mount(host, root)

    descriptor = os.open(second / "plan.md", flags)
    (first / "plan.md").write_text("the first")
    if is_told_first and flags == os.O_RDWR:
        soon(lambda: os.fstat(descriptor).st_size == 9)
    os.write(descriptor, b"second")
    fails_with(errno.ESTALE, os.fsync, descriptor)
    os.write(descriptor, b", and more")
    fails_with(errno.ESTALE, os.close, descriptor)

    assert client.read(f"{root}plan.md") == b"the first"
    assert conflict_copies(client, root) == [b"second, and more"]
    soon(lambda: (second / "plan.md").read_text() == "the first")
    assert "plan.conflict-" in second.log


def test_two_mounts_that_take_turns_have_no_conflict(host, root, mount):
    folders = [mount(host, root), mount(host, root)]
    for number in range(20):
        (folders[number % 2] / f"new-{number // 2}").write_text(f"{number:02}")
        (folders[number % 2] / "plan.md").write_text(f"{number:02}")

    assert host.connect().read(f"{root}plan.md") == b"19"
    assert len(host.connect().names(root)) == 11


@pytest.mark.parametrize("change", ["made", "removed", "rewritten after a save", "rewritten while large"])
def test_any_change_elsewhere_is_a_conflict(host, root, mount, change):
    client = host.connect()
    old = b"o" * (1 << 20 if "large" in change else 4)
    if change != "made":
        client.write(f"{root}plan.md", old)
    descriptor = os.open(mount(host, root) / "plan.md", os.O_RDWR | os.O_CREAT)
    if change == "rewritten after a save":
        os.pwrite(descriptor, b"past", 0)
        os.fsync(descriptor)

    if change == "removed":
        client.call("resourceDelete", uri=f"{root}plan.md")
    else:
        client.write(f"{root}plan.md", b"them")
    os.pwrite(descriptor, b"mine", 0)
    fails_with(errno.ESTALE, os.close, descriptor)

    assert conflict_copies(client, root) == [b"mine"]
    assert change == "removed" or client.read(f"{root}plan.md") == b"them"


def test_setting_the_time_does_not_hide_a_change_elsewhere(host, root, mount):
    client = host.connect()
    client.write(f"{root}plan.md", b"past")
    descriptor = os.open(mount(host, root) / "plan.md", os.O_RDWR)

    client.write(f"{root}plan.md", b"them")
    os.utime(descriptor)
    os.pwrite(descriptor, b"mine", 0)
    fails_with(errno.ESTALE, os.close, descriptor)

    assert client.read(f"{root}plan.md") == b"them"


def test_a_rename_that_meets_a_conflict_moves_neither_version(host, mount):
    client = host.connect()
    client.write("home:///plan.md", b"old")
    folder = mount(host, "home:///")
    descriptor = os.open(folder / "plan.md", os.O_WRONLY | os.O_TRUNC)
    os.write(descriptor, b"mine")
    client.write("home:///plan.md", b"them")

    fails_with(errno.EBUSY, os.rename, folder / "plan.md", folder / "final.md")
    fails_with(errno.ESTALE, os.close, descriptor)
    assert client.read("home:///plan.md") == b"them"
    assert conflict_copies(client, "home:///") == [b"mine"]


def test_a_large_file_that_has_gone_does_not_turn_into_zeros(host, mount):
    client = host.connect()
    client.write("home:///plan.md", b"a" * 1_000_000)
    descriptor = os.open(mount(host, "home:///") / "plan.md", os.O_RDWR)
    client.call("resourceDelete", uri="home:///plan.md")

    fails_with(errno.ESTALE, os.pwrite, descriptor, b"x", 900_000)
    os.close(descriptor)
    assert client.names("home:///") == []


def test_appends_of_two_mounts_all_land(host, root, mount):
    def append(folder, name):
        with (folder / "log").open("ab", buffering=0) as log:
            for number in range(30):
                log.write(f"{name} {number}\n".encode())
                os.fsync(log.fileno())

    folders = [mount(host, root), mount(host, root)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(append, folders, "ab"))

    text = host.connect().read(f"{root}log").decode()
    for name, folder in zip("ab", folders, strict=True):
        assert re.findall(rf"^{name} (\d+)$", text, re.MULTILINE) == [str(number) for number in range(30)]
        soon(lambda folder=folder: (folder / "log").read_text() == text)


# A child closes the files that it inherits, which saves them. So these writers are processes of their own.
NUMBERING_WRITER = """
import errno, itertools, os, select, sys
with open(sys.argv[1], sys.argv[2], buffering=0) as log:
    for number in itertools.count():
        log.write(b"%d\\n" % number)
        try:
            os.fsync(log.fileno())
        except OSError as error:
            # On a busy machine, a restart can take longer than the mount waits.
            assert error.errno == errno.EIO
        if select.select([sys.stdin], [], [], 0)[0]:
            break
print(number + 1)
"""
HALFWAY_WRITER = """
import os, sys
files = [open(name, "wb", buffering=0) for name in ["plan.md", "saved"]]
for file in files:
    file.write(b"half")
os.fsync(files[1].fileno())
print(flush=True)
sys.stdin.read()
os._exit(0)
"""
MAPPING_WRITER = """
import mmap, os, sys
mapping = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)
mapping[:3] = b"new"
print(flush=True)
sys.stdin.read()
os._exit(0)
"""


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_writer_outlasts_kills_of_the_daemon(host, mount, mode):
    folder = mount(host, "home:///")
    stored = host.folder / "homes/operator/home/log"

    with python(NUMBERING_WRITER, folder / "log", mode) as writer:
        for _ in range(8):
            size = stored.stat().st_size if stored.exists() else 0
            eventually(lambda size=size: stored.exists() and stored.stat().st_size > size + 20, "more lines")
            host.kill()
            host.start()
        count = int(writer.communicate(timeout=TIMEOUT)[0])

    client = host.connect()
    assert client.read("home:///log").split() == [b"%d" % number for number in range(count)]
    assert client.names("home:///") == ["log"]


@pytest.mark.parametrize("flags", [0, os.O_APPEND], ids=["whole", "append"])
def test_a_save_that_lands_after_it_has_failed_is_not_made_twice(host, mount, flags):
    descriptor = os.open(mount(host, "home:///") / "log", os.O_WRONLY | os.O_CREAT | flags)
    os.write(descriptor, b"one ")
    host.process.send_signal(signal.SIGSTOP)
    try:
        fails_with(errno.EIO, os.fsync, descriptor)
    finally:
        host.process.send_signal(signal.SIGCONT)
    client = host.connect()
    eventually(lambda: client.names("home:///"), "the write that the daemon had been sent")

    os.write(descriptor, b"two")
    eventually(lambda: os.access(f"/proc/self/fd/{descriptor}", os.W_OK), "the connection")
    os.close(descriptor)
    assert client.read("home:///log") == b"one two"
    assert client.names("home:///") == ["log"]


def test_an_append_is_not_taken_for_the_same_bytes_of_another_client(host, mount):
    client = host.connect()
    client.write("home:///log", b"start ")
    descriptor = os.open(mount(host, "home:///") / "log", os.O_WRONLY | os.O_APPEND)
    os.write(descriptor, b"tick ")
    client.write("home:///log", b"tick ", mode="append")

    host.process.send_signal(signal.SIGSTOP)
    try:
        fails_with(errno.EIO, os.fsync, descriptor)
    finally:
        host.process.kill()
    host.kill()
    host.start()
    eventually(lambda: os.access(f"/proc/self/fd/{descriptor}", os.W_OK), "the connection")
    os.close(descriptor)

    assert host.connect().read("home:///log") == b"start tick tick "


def test_a_mount_whose_daemon_has_stopped_tries_no_other_address(host, mount):
    folder = mount(host, "home:///")
    host.stop()

    fails_with(errno.EIO, os.mkdir, folder / "folder")
    assert "the daemon that ran here has stopped" in folder.log


@pytest.mark.parametrize("how", ["killed", "frozen"])
def test_calls_fail_while_the_daemon_is_away_and_then_work(host, mount, how):
    client = host.connect()
    client.write("home:///old", b"old")
    folder = mount(host, "home:///")
    assert (folder / "old").read_text() == "old"
    descriptor = os.open(folder / "new", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(descriptor, b"kept")

    if how == "killed":
        host.kill()
    else:
        host.process.send_signal(signal.SIGSTOP)
    try:
        fails_with(errno.EIO, os.mkdir, folder / "folder")
        fails_with(errno.EIO, os.close, descriptor)
        fails_with(errno.EIO, open, folder / "old")
        assert eventually(lambda: unsaved(folder), "the file's name") == {"appended to home:///new": b"kept"}
    finally:
        if how == "killed":
            host.start()
        else:
            host.process.send_signal(signal.SIGCONT)

    host.connect().write("home:///old", b"changed")
    soon(lambda: os.access(folder / "old", os.R_OK) and (folder / "old").read_text() == "changed")
    assert not (folder / "new").exists()
    (folder / "new").write_text("again")
    assert host.connect().read("home:///new") == b"again"


def test_after_a_crash_the_next_mount_names_what_was_spooled(host, mount):
    client = host.connect()
    client.write("home:///plan.md", b"old")
    crashed = mount(host, "home:///")
    with python(HALFWAY_WRITER, cwd=crashed.path) as writer:
        assert writer.stdout.readline()
        assert mount(host, "home:///").log == "", "the files of a mount that runs are not lost"
        crashed.process.kill()
        crashed.process.wait()
    again = mount(host, "home:///", at=crashed.path)

    assert unsaved(again) == {"written to home:///plan.md": b"half"}
    assert (again / "plan.md").read_text() == "old"


def test_what_was_spooled_is_named_by_where_its_folder_went(host, mount):
    crashed = mount(host, "home:///")
    (crashed / "before").mkdir()
    with python(HALFWAY_WRITER, cwd=crashed / "before") as writer:
        assert writer.stdout.readline()
        os.rename(crashed / "before", crashed / "after")
        crashed.process.kill()
        crashed.process.wait()

    assert unsaved(mount(host, "home:///")) == {"written to home:///after/plan.md": b"half"}


def test_the_frozen_sample_of_a_spool_is_named(host, mount, spool):
    shutil.copytree(REPOSITORY / "tests/samples/spool-1", spool)

    assert unsaved(mount(host, "mem:///")) == {
        "written to home:///plan.md": b"Ship on Friday.\n",
        "appended to home:///log": b"started\n",
    }


def test_a_signal_saves_what_is_open(host, mount, spool):
    folder = mount(host, "home:///")
    descriptor = os.open(folder / "open", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, b"written")

    assert folder.stop() == 0
    fails_with(errno.ENOTCONN, os.close, descriptor)
    assert host.connect().read("home:///open") == b"written"
    assert os.listdir(spool) == []


def test_a_signal_saves_what_was_written_to_a_mapping(host, mount):
    client = host.connect()
    client.write("home:///mapped", b"old!")
    folder = mount(host, "home:///")
    with python(MAPPING_WRITER, folder / "mapped") as writer:
        assert writer.stdout.readline()
        assert folder.stop() == 0

    assert client.read("home:///mapped") == b"new!"


@pytest.mark.parametrize("size", [200_000, 2_000_000])
def test_close_tells_of_a_full_quota(daemon, mount, size):
    host = daemon(f'{HOME_AND_MEM}\nlimits.person_home = "100KiB"').start()
    folder = mount(host, "home:///")
    (folder / "file").write_text("old")

    fails_with(errno.EDQUOT, (folder / "file").write_bytes, bytes(size))
    assert eventually(lambda: unsaved(folder), "the file's name") == {"written to home:///file": bytes(size)}
    soon(lambda: (folder / "file").read_text() == "old")


def test_the_spool_is_bounded_and_counts_what_it_has_kept(host, mount, spool):
    shutil.copytree(REPOSITORY / "tests/samples/spool-1", spool)
    folder = mount(host, "--spool-limit", "1MiB", "home:///")
    descriptor = os.open(folder / "file", os.O_WRONLY | os.O_CREAT)

    fails_with(errno.ENOSPC, os.ftruncate, descriptor, 1 << 20)
    for kept in (REPOSITORY / "tests/samples/spool-1").iterdir():
        (spool / kept.name).unlink()
    os.ftruncate(descriptor, 1 << 20)
    fails_with(errno.ENOSPC, os.pwrite, descriptor, b"x", 1 << 20)
    os.close(descriptor)

    assert "--spool-limit" in folder.log
    assert host.connect().read("home:///file") == bytes(1 << 20)
