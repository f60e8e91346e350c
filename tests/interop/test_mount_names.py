"""What a mount shows, how soon it shows another client's change, and what it refuses."""

import errno
import json
import os
import random
import signal
import zipfile

import pytest

from harness import ALCOVECTL, GUESTS, HOME_AND_MEM, TIMEOUT, eventually, run
from mounts import calls_made, fails_with, needs_fuse, soon

pytestmark = needs_fuse


def read_all(folder):
    return {path: path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}


def await_cached(host, folder):
    """Waits until a walk of the mount asks nothing of the host, as it will once its watch is open."""

    def is_cached():
        before = calls_made(host)
        read_all(folder)
        return calls_made(host) == before

    eventually(is_cached, "a walk that makes no call")


def test_each_kind_of_change_shows(host, root, mount):
    client = host.connect()
    client.call("resourceMkdir", uri=f"{root}folder")
    for name in ["changed", "removed", "folder/inner"]:
        client.write(root + name, b"old")
    folder = mount(host, root)
    await_cached(host, folder)
    assert not (folder / "added").exists()

    client.write(f"{root}changed", b"new")
    soon(lambda: (folder / "changed").read_bytes() == b"new")
    client.write(f"{root}added", b"")
    soon((folder / "added").exists)
    client.call("resourceDelete", uri=f"{root}removed")
    soon(lambda: not (folder / "removed").exists())
    client.call("resourceMove", source=f"{root}folder", destination=f"{root}removed")
    soon(lambda: (folder / "removed/inner").exists() and not (folder / "folder/inner").exists())
    soon(lambda: sorted(os.listdir(folder.path)) == ["added", "changed", "removed"])


def test_a_change_to_what_this_mount_wrote_shows(host, root, mount):
    folder = mount(host, root)
    (folder / "file").write_text("mine")
    await_cached(host, folder)
    (folder / "file").write_text("more")

    host.connect().write(f"{root}file", b"ours")
    soon(lambda: (folder / "file").read_text() == "ours")


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_growing_file_can_be_followed(host, root, mount, is_cached):
    client = host.connect()
    client.write(f"{root}log", b"one\n")
    folder = mount(host, root)
    if is_cached:
        await_cached(host, folder)
    with (folder / "log").open("rb", buffering=0) as log:
        assert log.read() == b"one\n"
        client.write(f"{root}log", b"two\n", mode="append")
        soon(lambda: os.fstat(log.fileno()).st_size == 8)
        assert log.read() == b"two\n"


def test_a_read_from_the_cache_does_not_run_on_into_another_version(host, root, mount):
    client = host.connect()
    client.write(f"{root}file", b"a" * 20_000)
    folder = mount(host, root)
    await_cached(host, folder)
    with (folder / "file").open("rb", buffering=0) as file:
        assert file.read(8192) == b"a" * 8192
        client.write(f"{root}file", b"b" * 20_001)
        soon(lambda: os.fstat(file.fileno()).st_size == 20_001)

        fails_with(errno.ESTALE, file.read, 8192)
        assert os.pread(file.fileno(), 30_000, 0) == b"b" * 20_001


def test_a_read_does_not_run_on_into_another_version(host, root, mount):
    client = host.connect()
    client.write(f"{root}large", b"a" * (4 << 20))
    with (mount(host, root) / "large").open("rb", buffering=0) as file:
        assert file.read(300_000) == b"a" * 300_000
        client.write(f"{root}large", b"b" * (5 << 20))
        soon(lambda: os.fstat(file.fileno()).st_size == 5 << 20)

        with pytest.raises(OSError) as raised:
            while chunk := file.read(4096):
                assert b"b" not in chunk
        assert raised.value.errno == errno.ESTALE
        file.seek(0)
        assert file.read() == b"b" * (5 << 20)


def test_a_file_past_the_size_of_a_message_is_read_by_range(daemon, mount, root):
    host = daemon(f'{HOME_AND_MEM}\nlimits.resource = "1MiB"').start()
    chance = random.Random(18)
    content = chance.randbytes(12_345_678)
    (mount(host, root) / "large").write_bytes(content)

    with (mount(host, root) / "large").open("rb", buffering=0) as file:
        for _ in range(20):
            offset = chance.randrange(len(content))
            assert os.pread(file.fileno(), 70_000, offset) == content[offset : offset + 70_000]
        assert file.read() == content


def test_a_listing_brings_the_attributes(host, root, mount):
    client = host.connect()
    for number in range(300):
        client.write(f"{root}{number}", bytes(number))
    folder = mount(host, root)

    before = calls_made(host)
    assert {entry.name: entry.stat().st_size for entry in os.scandir(folder.path)} == {str(n): n for n in range(300)}
    assert calls_made(host) - before < 150


def test_the_namespace_has_what_the_token_reaches(daemon, mount):
    host = daemon('users = "users.json"\n' + HOME_AND_MEM)
    (host.folder / "users.json").write_text(json.dumps({"roles": {"staff": ["home:*"]}}))
    tokens = {name: host.alcove("user", "add", name, "--role", "staff", "--token").stdout for name in ["ana", "bo"]}
    host.alcove("team", "member", "add", "web", "ana")
    host.alcove("team", "member", "add", "web", "bo", "--read", ".")
    host.start()
    ana, bo = (mount(host, ALCOVE_TOKEN=token) for token in tokens.values())

    assert {"home", "home@web"} <= set(os.listdir(ana.path))
    assert {"file", "mem"}.isdisjoint(os.listdir(ana.path))
    assert not (ana / "file/etc").is_dir()
    ana.shell("echo plan > home/plan.md; cp home/plan.md home/mine; mv home/plan.md home@web")
    soon(lambda: os.listdir(bo / "home@web") == ["plan.md"])
    assert (bo / "home@web/plan.md").read_text() == "plan\n"
    assert os.listdir(bo / "home") == []

    fails_with(errno.EACCES, open, bo / "home@web/plan.md", "a")
    fails_with(errno.EACCES, open, bo / "home@web/new", "w")
    fails_with(errno.EXDEV, os.rename, ana / "home/mine", ana / "home@web/mine")
    fails_with(errno.EPERM, os.mkdir, ana / "new")
    fails_with(errno.EPERM, os.rmdir, ana / "home@web")


def test_a_token_for_one_folder_shows_the_way_down_until_it_ends(host, mount, tmp_path):
    (site := tmp_path / "srv/site").mkdir(parents=True)
    for path in [site / "page", site / ".env", tmp_path / "srv/other"]:
        path.write_text("text")
    made = host.connect().call("alcove/createToken", write=[site.as_uri()], hide=["**/.env"])
    folder = mount(host, ALCOVE_TOKEN=made["token"])
    inside = folder / f"file{site}"

    assert os.listdir(folder.path) == ["file"]
    assert os.listdir(inside.parent) == ["site"]
    assert os.listdir(inside) == ["page"]
    fails_with(errno.EACCES, open, inside / ".env")
    fails_with(errno.EACCES, open, inside / "../other", "w")
    (inside / "new").write_text("new")
    assert (site / "new").read_text() == "new"

    await_cached(host, folder)
    host.ctl("token", "revoke", made["id"])
    soon(lambda: not os.access(inside / "page", os.R_OK))
    fails_with(errno.EACCES, open, inside / "page")


def test_refusals_have_their_errnos(host, root, mount):
    folder = mount(host, root)
    folder.shell("mkdir -p full/inner empty; touch file")

    fails_with(errno.ENOTEMPTY, os.rmdir, folder / "full")
    fails_with(errno.ENOTEMPTY, os.rename, folder / "empty", folder / "full")
    fails_with(errno.EEXIST, open, folder / "file", "x")
    fails_with(errno.ENOENT, open, folder / "missing/file", "w")
    fails_with(errno.ENAMETOOLONG, open, folder / ("n" * 256), "w")
    fails_with(errno.EINVAL, open, folder / os.fsdecode(b"caf\xe9"), "w")
    fails_with(errno.EINVAL, os.mkdir, folder / os.fsdecode(b"caf\xe9"))
    fails_with(errno.EINVAL, os.rename, folder / "file", folder / os.fsdecode(b"caf\xe9"))
    fails_with(errno.EPERM, os.symlink, "file", folder / "link")
    fails_with(errno.EPERM, os.link, folder / "file", folder / "link")
    fails_with(errno.EPERM, os.mkfifo, folder / "fifo")
    fails_with(errno.EPERM, os.chown, folder / "file", os.geteuid() + 1, -1)
    with (folder / "empty/unsaved").open("w"):
        fails_with(errno.ENOTEMPTY, os.rmdir, folder / "empty")
    os.unlink(folder / "empty/unsaved")
    os.rename(folder / "full", folder / "empty")
    assert host.connect().names(f"{root}empty") == ["inner"]

    read_only = mount(host, "--read-only", root)
    fails_with(errno.EROFS, open, read_only / "file", "w")
    fails_with(errno.EROFS, os.unlink, read_only / "file")


def test_no_link_leads_out_of_the_mount(host, mount, tmp_path):
    (served := tmp_path / "served").mkdir()
    run("bash", "-ec", "mkdir kept links; echo text > kept/file; echo secret > ../secret", cwd=served)
    (served / "links/inside").symlink_to(served / "kept")
    (served / "links/outside").symlink_to("../../secret")
    folder = mount(host, served)

    assert os.readlink(folder / "links/inside") == "../kept"
    assert (folder / "links/inside/file").read_text() == "text\n"
    fails_with(errno.EACCES, open, folder / "links/outside")
    folder.shell("rm -r links")
    assert os.listdir(served) == ["kept"] and os.listdir(served / "kept") == ["file"]


def test_a_mount_of_the_disk_that_it_is_on_leaves_itself_out(host, mount, tmp_path):
    (served := tmp_path / "served").mkdir()
    (served / "file").touch()
    folder = mount(host, served, at=served / "mounted")

    assert folder.shell("find . -mindepth 1 -not -name mounted.log") == "./file\n"
    assert not (folder / "mounted").exists()


def test_names_that_no_file_can_have_are_left_out(daemon, mount):
    host = daemon(f'plugins = ["{GUESTS}/rogue.wasm"]').start()

    assert sorted(os.listdir(mount(host, "rogue:").path)) == ["a", "b", "z"]


def test_records_are_files(daemon, mount):
    host = daemon('homes.path = "homes"\nplugins = [{ source = "builtin:bot", allow.home = true }]')
    client = host.start().connect()
    client.write("bot://ada", b'{"name": "Ada"}')
    folder = mount(host)

    assert os.listdir(folder / "bot") == ["ada"]
    assert json.loads((folder / "bot/ada").read_text()) == json.loads(client.read("bot://ada"))
    (folder / "bot/ada").write_text('{"name": "Countess"}')
    assert json.loads(client.read("bot://ada"))["name"] == "Countess"
    fails_with(errno.EINVAL, (folder / "bot/ada").write_text, "not JSON")
    assert json.loads((folder / "bot/ada").read_text())["name"] == "Countess"
    fails_with(errno.EOPNOTSUPP, os.chmod, folder / "bot/ada", 0o755)
    fails_with(errno.EOPNOTSUPP, os.mkdir, folder / "bot/folder")


def test_a_scheme_that_cannot_be_written_is_a_read_only_filesystem(daemon, mount, tmp_path):
    (archives := tmp_path / "archives").mkdir()
    with zipfile.ZipFile(archives / "a.zip", "w") as archive:
        archive.writestr("file", "text")
    grant = f'allow.dirs = [{{ host = "{archives}", guest = "/archives" }}]'
    host = daemon(f'plugins = [{{ source = "builtin:zip", {grant} }}]').start()
    folder = mount(host, "zip:///a.zip")

    fails_with(errno.EROFS, open, folder / "new", "w")
    fails_with(errno.EROFS, os.mkdir, folder / "new")
    fails_with(errno.EROFS, os.unlink, folder / "file")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "fusermount3"])
def test_it_prints_one_line_and_unmounts(host, mount, ending):
    folder = mount(host, "mem:///")
    assert folder.greeting == f"mounted mem:/// on {folder.path}\n"
    assert os.path.ismount(folder.path)

    if ending == "fusermount3":
        run("fusermount3", "-u", folder.path)
    else:
        folder.process.send_signal(ending)
    assert folder.process.wait(TIMEOUT) == 0
    assert folder.process.stdout.read() == ""
    assert not os.path.ismount(folder.path) and os.listdir(folder.path) == []


def test_what_cannot_be_mounted_is_named(host, tmp_path):
    host.connect().write("mem:///file", b"")
    (empty := tmp_path / "empty").mkdir()
    env = host.env | {"XDG_STATE_HOME": str(tmp_path / "state")}

    for arguments, cause in [
        (["mem:///file", empty], "is not a directory"),
        (["mem:///missing", empty], "(-32008)"),
        (["mem:///?a", empty], "has a query"),
        (["other:///", empty], "(-32601)"),
        (["mem:///", tmp_path], "is not empty"),
        (["mem:///", tmp_path / "missing"], "No such file"),
        (["mem:///"], "is a URI"),
    ]:
        done = host.ctl("mount", *arguments, check=False, env=env)
        assert done.returncode == 1 and cause in done.stderr, done.stderr


# It runs in a mount namespace of its own, where the device is open to all, as it is on a desktop.
AS_NOBODY = """
mount -t tmpfs -o mode=777 tmpfs /mnt
mknod -m 666 /mnt/fuse c 10 229 && mount --bind /mnt/fuse /dev/fuse
touch /mnt/alcovectl && mount --bind "$1" /mnt/alcovectl
exec setpriv --reuid=65534 --regid=65534 --clear-groups bash -ec '
    mkdir /mnt/folder
    FUSERMOUNT_PATH=/missing /mnt/alcovectl mount mem:/// /mnt/folder 2>&1 || true
    /mnt/alcovectl mount mem:/// /mnt/folder | { read -r; echo hello > /mnt/folder/file; fusermount3 -u /mnt/folder; }
'
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user; every other test is then without it")
def test_it_needs_no_root_but_fusermount(host):
    env = {"PATH": "/usr/bin:/usr/sbin", "ALCOVE_URL": host.url, "XDG_STATE_HOME": "/mnt/state"}
    done = run("unshare", "--mount", "bash", "-ec", AS_NOBODY, "-", ALCOVECTL, env=env, cwd="/")

    assert "install the package fuse3" in done.stdout
    assert host.connect().read("mem:///file") == b"hello\n"


def test_a_path_that_is_too_long_for_a_home_has_its_errno(host, mount):
    fails_with(errno.ENAMETOOLONG, os.makedirs, mount(host, "home:///") / "/".join(["n" * 200] * 6))
