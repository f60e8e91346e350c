"""WebDAV against other people's clients: litmus, rclone, and a slow reader."""

import http.client
import json
import os
import random
import re
import socket
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from harness import REPOSITORY, TIMEOUT, eventually, run

KIB, MIB = 1 << 10, 1 << 20
RESOURCE_LIMIT, HOME_QUOTA = MIB, 100 * MIB
STALL_SECONDS = 1

PLUGINS = """
[[plugins]]
source = "builtin:mem"
[[plugins]]
source = "builtin:home"
allow.caller_home = true
limits.timeout = "60s"
"""

# For each suite of litmus, how many tests pass and how many run.
LITMUS_SCORES = {"basic": (16, 16), "copymove": (13, 13), "props": (11, 14), "locks": (38, 41), "http": (4, 4)}
# The tests that do not simply pass, in order. `docs/webdav.md` explains each.
LITMUS_EXCEPTIONS = {
    "WARNING": ["delete_fragment"],
    "FAIL": ["propset", "propmanyns", "propget", "owner_modify", "owner_modify", "owner_modify"],
}

AWKWARD_NAMES = [
    "two  spaces ",
    "café ☕.txt",
    "100% <a&b>?",
    "%2F%41",
    "#1 + [2]; x=y",
    "\"double\" 'single'",
    "back\\slash",
    "a:b@c",
    ".hidden",
    "...",
    "n" * 255,
]

each_scheme = pytest.mark.parametrize("scheme", ["file", "mem", "home"])


def start(daemon, limits=""):
    return daemon(f"{PLUGINS}\n[limits]\n{limits}").start()


def dav_url(served, path=""):
    return f"{served.address.replace('ws://', 'http://')}/dav/{path}"


def empty_folder(served, scheme):
    """Makes a folder on `scheme`, and returns its URI and its path below /dav/."""
    path = f"{served.folder}/served" if scheme == "file" else "/served"
    served.connect().call("resourceMkdir", uri=f"{scheme}://{path}")
    return f"{scheme}://{path}", f"{scheme}{path}"


@each_scheme
def test_litmus_fails_only_where_the_manual_says(daemon, scheme, tmp_path):
    served = start(daemon)
    _, path = empty_folder(served, scheme)
    url = dav_url(served, f"{path}/")
    litmus = run("litmus", "--keep-going", url, "anyone", served.token, cwd=tmp_path, errors="replace")
    output = litmus.stdout + litmus.stderr

    summaries = re.findall(r"summary for `(\w+)': of (\d+) tests run: (\d+) passed", output)
    assert {suite: (int(passed), int(ran)) for suite, ran, passed in summaries} == LITMUS_SCORES, output
    for outcome, tests in LITMUS_EXCEPTIONS.items():
        assert re.findall(rf"\d\. (\w+)\.* {outcome}", output) == tests, output

    manual = (REPOSITORY / "docs/webdav.md").read_text()
    for test in re.findall(r"\d\. (\w+)\.* (?:WARNING|FAIL|SKIPPED)", output):
        assert f"`{test}`" in manual


class Rclone:
    """rclone with the remote `dav:` at `root` of a daemon's namespace, and with none of the user's settings."""

    def __init__(self, served, token=None, root=""):
        password = run("rclone", "obscure", "--", token or served.token).stdout.strip()
        remote = {"TYPE": "webdav", "URL": dav_url(served, root), "USER": "anyone", "PASS": password}
        # With this vendor, rclone sends each file's time in X-OC-Mtime.
        remote["VENDOR"] = "owncloud"
        self.env = {f"RCLONE_CONFIG_DAV_{key}": value for key, value in remote.items()}
        # A retry would hide a request that failed.
        self.env |= {"RCLONE_RETRIES": "1", "RCLONE_LOW_LEVEL_RETRIES": "1", "RCLONE_WEBDAV_PACER_MIN_SLEEP": "0"}
        self.env |= {"PATH": os.environ["PATH"], "HOME": str(served.folder)}

    def __call__(self, *arguments, **options):
        return run("rclone", *arguments, env=self.env, **options)

    def stats(self, *arguments):
        """Runs a command, and returns rclone's count of what it did."""
        log = self(*arguments, "--use-json-log", "--stats-log-level", "NOTICE").stderr
        return json.loads(log.splitlines()[-1])["stats"]

    def names(self, path):
        return self("lsf", path).stdout.splitlines()


@pytest.fixture
def tree(tmp_path):
    """A local tree with all that is hard to copy, in which each file has a time of its own."""
    rng = random.Random(14)
    files = {"empty": b"", "deep/er/still/large.bin": rng.randbytes(3 * RESOURCE_LIMIT + 1)}
    for name in AWKWARD_NAMES:
        files[f"files/{name}"] = rng.randbytes(100)
        files[f"folders/{name}/inner"] = rng.randbytes(100)

    root = tmp_path / "tree"
    (root / "deep/empty folder").mkdir(parents=True)
    for day, (name, data) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        modified = 1_600_000_000 + day * 86_400
        os.utime(path, (modified, modified))
    return root


def snapshot(root):
    """Returns the content and time of each file below `root`, and None for each folder, by path."""
    return {
        str(path.relative_to(root)): (path.read_bytes(), path.stat().st_mtime) if path.is_file() else None
        for path in root.rglob("*")
    }


@each_scheme
def test_rclone_copies_a_tree_in_and_out_unchanged(daemon, scheme, tree, tmp_path):
    served = start(daemon, f"resource = '{RESOURCE_LIMIT} B'")
    uri, path = empty_folder(served, scheme)
    rclone = Rclone(served)

    rclone("copy", "--create-empty-src-dirs", tree, f"dav:{path}")
    rclone("check", "--download", tree, f"dav:{path}")
    rclone("copy", "--create-empty-src-dirs", f"dav:{path}", tmp_path / "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)

    # A name that was escaped wrongly both ways would still come back right, so another way in looks too.
    client = served.connect()
    for name in AWKWARD_NAMES:
        assert client.read(f"{uri}/files/{quote(name)}") == (tree / "files" / name).read_bytes()


@each_scheme
def test_a_second_rclone_sync_copies_only_what_changed(daemon, scheme, tree):
    served = start(daemon)
    _, path = empty_folder(served, scheme)
    rclone = Rclone(served)
    rclone("sync", tree, f"dav:{path}")
    assert rclone.stats("sync", tree, f"dav:{path}")["transfers"] == 0

    # The size stays the same, so only the time tells of the change.
    (tree / "files/.hidden").write_bytes(bytes(100))
    (tree / "empty").unlink()
    stats = rclone.stats("sync", tree, f"dav:{path}")
    assert (stats["transfers"], stats["deletes"]) == (1, 1)
    rclone("check", "--download", tree, f"dav:{path}")


@each_scheme
def test_rclone_moves_a_file_and_a_folder_on_the_server(daemon, scheme, tree, tmp_path):
    served = start(daemon)
    _, path = empty_folder(served, scheme)
    rclone = Rclone(served)
    rclone("copy", "--create-empty-src-dirs", tree, f"dav:{path}")

    for old, new in {"files/100% <a&b>?": "deep/#2 é", "folders": "deep/moved & renamed"}.items():
        rclone("moveto", f"dav:{path}/{old}", f"dav:{path}/{new}")
        (tree / old).rename(tree / new)
    eventually(lambda: served.log.count('operation="move"') >= 2, "the audit log to show both moves")
    assert served.log.count('operation="move"') == 2

    rclone("copy", "--create-empty-src-dirs", f"dav:{path}", tmp_path / "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)


def test_rclone_about_gives_the_quota_of_a_home(daemon):
    served = start(daemon, f"person_home = '{HOME_QUOTA} B'")
    served.connect().write("home:///a", bytes(1000))
    about = json.loads(Rclone(served, root="home/")("about", "--json", "dav:").stdout)
    assert about == {"total": HOME_QUOTA, "used": 1000, "free": HOME_QUOTA - 1000}


def test_rclone_about_gives_the_room_on_a_disk(daemon):
    served = start(daemon)
    _, path = empty_folder(served, "file")
    about = json.loads(Rclone(served, root=f"{path}/")("about", "--json", "dav:").stdout)
    disk = os.statvfs(served.folder)
    assert 0 < about["free"] < about["total"] <= disk.f_blocks * disk.f_frsize


@pytest.fixture
def team(daemon):
    """An rclone for Ana, who writes all of the team's folder, and one for Ben, who only reads `shared` in it."""
    served = daemon(f'users = "users.json"\n{PLUGINS}')
    folders = {"ana": {"writes": ["."]}, "ben": {"reads": ["shared"]}}
    people = {
        "roles": {"homeowner": ["home:*"]},
        "teams": [{"id": "web", "folders": folders}],
        "users": [{"id": name, "roles": ["homeowner"], "memberships": ["web"]} for name in folders],
    }
    (served.folder / "users.json").write_text(json.dumps(people))
    tokens = [served.alcove("user", "token", name).stdout.strip() for name in folders]
    served.start()
    return [Rclone(served, token) for token in tokens]


def test_one_member_fetches_what_another_put_in_the_team_folder(team, tree, tmp_path):
    ana, ben = team
    ana("copy", "--create-empty-src-dirs", tree, "dav:home@web/shared")
    assert "home@web/" in ben.names("dav:")
    ben("copy", "--create-empty-src-dirs", "dav:home@web/shared", tmp_path / "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)


def test_a_member_is_refused_what_the_team_does_not_give_them(team):
    ana, ben = team
    ana("rcat", "dav:home@web/shared/plan", input="ours")
    ana("rcat", "dav:home@web/private/pay", input="secret")

    for command in ["rcat", "shared/plan"], ["deletefile", "shared/plan"], ["cat", "private/pay"]:
        refused = ben(command[0], f"dav:home@web/{command[1]}", input="mine", check=False)
        assert refused.returncode != 0
        assert "403" in refused.stderr
    assert ana("cat", "dav:home@web/shared/plan").stdout == "ours"


def test_each_person_has_a_home_of_their_own(team):
    ana, ben = team
    ana("rcat", "dav:home/diary", input="Ana's")
    assert ben.names("dav:home") == []
    assert ana.names("dav:home") == ["diary"]


@pytest.fixture(params=["file", "home"])
def download(request, daemon):
    """A daemon, a response whose body is yet to be read, and that body, which is more than a socket holds."""
    served = start(daemon, f"stall = '{STALL_SECONDS}s'")
    _, path = empty_folder(served, request.param)
    data = random.Random(14).randbytes(24 * MIB)
    on_disk = served.folder if request.param == "file" else served.data_dir / "homes/operator/home"
    (on_disk / "served/large.bin").write_bytes(data)

    with closing(http.client.HTTPConnection(urlsplit(served.address).netloc, timeout=TIMEOUT)) as connection:
        connection.connect()
        # A fixed buffer makes each read show on the wire, as it does on a slow link.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
        connection.request("GET", f"/dav/{path}/large.bin", headers={"Authorization": f"Bearer {served.token}"})
        response = connection.getresponse()
        assert response.status == 200
        yield served, response, data


def has_open(served, name):
    for descriptor in Path(f"/proc/{served.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if descriptor.readlink().name == name:
                return True
    return False


def test_a_slow_download_is_not_cut_while_it_progresses(download):
    served, response, data = download
    received = b""
    # At this rate, a send buffer of the usual 4 MiB takes several stalls to drain.
    for _ in range(5 * STALL_SECONDS * 20):
        received += response.read(32 * KIB)
        time.sleep(1 / 20)
    assert has_open(served, "large.bin")
    assert received + response.read() == data


def test_a_download_that_nobody_reads_is_cut(download):
    served, response, _ = download
    eventually(lambda: not has_open(served, "large.bin"), "the daemon to close the file")
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        response.read()
