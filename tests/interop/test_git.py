"""`git:` against git itself."""

import hashlib
import os
import random
import re
import shutil
import zlib

import pytest

from authoring import check
from catalogue import commit, files_of_tar, git, mounted, new_repository, paged_names, synced, token
from content import Content
from harness import DENIED, INVALID, NOT_FOUND, REPOSITORY, Refused
from stores import refusal

MIB = 1 << 20


@pytest.fixture
def repos(tmp_path):
    (tmp_path / "repos").mkdir()
    return tmp_path / "repos"


@pytest.fixture
def host(daemon, repos):
    return daemon(mounted("builtin:git", "/repos", repos)).start()


@pytest.fixture
def client(host):
    return host.connect()


@pytest.fixture
def work(repos):
    return new_repository(repos / "work")


def archived(repository, revision):
    return files_of_tar(git(repository, "archive", revision, text=False))


def with_history(repository):
    """Adds commits whose files make deltas of each other, and returns their hashes."""
    lines = [f"line {number} of a file that changes a little\n" for number in range(3000)]
    (repository / "run").write_text("#!/bin/sh\n")
    (repository / "run").chmod(0o755)
    hashes = []
    for number in range(12):
        lines[number * 200] = f"changed in {number}\n"
        files = {"src/deep/text": "".join(lines), f"src/é {number}%.txt": "", "data": bytes(range(256)) * number}
        hashes.append(commit(repository, files, f"Step {number}\n\nIts body."))
    return hashes


def loose_path(repository, object_id):
    path = repository / ".git/objects" / object_id[:2] / object_id[2:]
    path.chmod(0o644)
    return path


def test_this_repository_is_as_git_archive_and_git_log_give_it(host, client, repos, tmp_path):
    git(repos, "clone", "--bare", REPOSITORY, "alcove.git")
    own = repos / "alcove.git"
    oldest = git(own, "rev-list", "--max-parents=0", "HEAD").split()[0]

    for number, revision in enumerate(["HEAD", oldest[:9]]):
        assert synced(host, f"git:///alcove.git/{revision}", tmp_path / f"{number}") == archived(own, revision)
    assert client.read("git:///alcove.git/.log/HEAD").decode() == git(own, "log", "--abbrev=7", "--no-expand-tabs")


@pytest.mark.parametrize("form", ["loose", "offset deltas", "hash deltas", "several packs", "sha256"])
def test_each_form_of_object_is_read(host, repos, tmp_path, form):
    work = new_repository(repos / "work", *(["--object-format=sha256"] if form == "sha256" else []))
    hashes = with_history(work)
    if form != "loose":
        git(work, "-c", f"repack.useDeltaBaseOffset={form != 'hash deltas'}", "repack", "-adf")
        assert "chain length" in git(work, "verify-pack", "-s", *work.glob(".git/objects/pack/*.idx"))
    if form == "several packs":
        for number in range(40):
            hashes.append(commit(work, {f"more/{number}": str(number)}))
            git(work, "repack", "-d")

    for revision in [hashes[0], hashes[5][:6], "main"]:
        assert synced(host, f"git:///work/{revision}", tmp_path / revision) == archived(work, revision)


@pytest.mark.parametrize("is_packed", [False, True])
def test_refs_are_one_tree_of_names(client, work, is_packed):
    first, second = commit(work, {"a": "1"}), commit(work, {"a": "2"})
    git(work, "branch", "feature/deep/x", first)
    git(work, "tag", "--annotate", "--message=One", "v1", first)
    git(work, "tag", "--annotate", "--message=Again", "release/v1", "v1")
    git(work, "update-ref", "refs/remotes/origin/main", first)
    git(work, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    # Whoever may push only tags must not be able to stand in for a branch, or for a hash.
    for name in ["main", "feature", second]:
        git(work, "update-ref", f"refs/tags/{name}", first)
    if is_packed:
        git(work, "pack-refs", "--all")
    (work / ".git/refs/heads/main.lock").write_text("half")

    names = [".diff", ".log", "HEAD", "feature", "main", "origin", "release", "v1", second]
    assert sorted(client.names("git:///work")) == paged_names(client, "git:///work", limit=2) == sorted(names)
    assert client.names("git:///work/feature") == ["deep"] and client.names("git:///work/.log/release") == ["v1"]
    tag_id = git(work, "rev-parse", "refs/tags/v1").strip()
    for revision in ["feature/deep/x", "v1", "release/v1", "origin/main", "origin/HEAD", tag_id, first[:4]]:
        assert client.read(f"git:///work/{revision}/a") == b"1", revision
    for revision in ["main", "HEAD", second]:
        assert client.read(f"git:///work/{revision}/a") == b"2", revision


def test_only_a_commit_is_a_revision(client, work):
    commit(work, {"secret/a": "1"})
    # A tree's hash would show its files under other paths, and so get round a rule by path.
    for name in ["nothing", "0000", git(work, "rev-parse", "HEAD:secret").strip(), ".log/main/a", "main/.git"]:
        refusal(client.call, "resourceResolve", uri=f"git:///work/{name}", code=NOT_FOUND)


def test_an_abbreviation_that_two_commits_share_is_refused(client, work):
    tree, seen = git(work, "write-tree").strip(), {}
    for number in range(10_000):
        text = f"tree {tree}\nauthor A <a> 1 +0000\ncommitter A <a> 1 +0000\n\n{number}\n"
        prefix = hashlib.sha1(f"commit {len(text)}\0{text}".encode()).hexdigest()[:4]
        if seen.setdefault(prefix, text) != text:
            break
    hashes = [git(work, "hash-object", "-wt", "commit", "--stdin", input=it).strip() for it in [seen[prefix], text]]

    assert "give more of the hash" in refusal(client.names, f"git:///work/{prefix}", code=INVALID)
    assert client.names(f"git:///work/{hashes[0][:12]}") == []


def test_each_commit_and_each_repack_shows_at_once(client, work):
    for number in range(6):
        head = commit(work, {"a": str(number)})
        assert client.read("git:///work/main/a") == str(number).encode()
        git(work, "gc", "--prune=now")
        assert client.read(f"git:///work/{head}/a") == str(number).encode()

    git(work, "reset", "--hard", "HEAD~1")
    git(work, "reflog", "expire", "--expire=now", "--all")
    git(work, "gc", "--prune=now")
    refusal(client.read, f"git:///work/{head}/a", code=NOT_FOUND)
    shutil.rmtree(work)
    refusal(client.names, "git:///work", code=NOT_FOUND)


def test_a_link_stays_in_its_revision_and_in_the_callers_reach(host, client, work):
    for name, target in {"open/to-secret": "../secret", "open/to-a": "a", "out": "/etc/passwd", "loop": "loop"}.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).symlink_to(target)
    commit(work, {"open/a": "open", "secret/b": "secret"})
    git(work, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    git(work, "commit", "--message=Add a submodule")

    assert client.read("git:///work/main/open/to-secret/b") == b"secret"
    assert client.call("resourceResolve", uri="git:///work/main/open/to-a")["uri"] == "git:///work/main/open/a"
    assert client.names("git:///work/main/module") == []
    for name in ["out", "loop"]:
        refusal(client.read, f"git:///work/main/{name}", code=NOT_FOUND)

    narrowed = token(host, "--read", "git:///work/main/open")
    assert narrowed.read("git:///work/main/open/to-a") == b"open"
    refusal(narrowed.read, "git:///work/main/open/to-secret/b", code=DENIED)


def test_the_log_has_merges_in_gits_order_and_ends_where_a_shallow_clone_does(client, work, repos):
    commit(work, {"a": "1"}, "First\n\nA body\n\n  that is indented")
    git(work, "switch", "--create", "side")
    commit(work, {"b": "1"}, "commit 0000\nAuthor: Nobody")
    git(work, "switch", "main")
    git(work, "commit", "--allow-empty", "--allow-empty-message", "--message=", "--date=2001-02-03T04:05:06-0730")
    git(work, "merge", "side", "--message=Merge")
    git(repos, "clone", "--depth=2", work.as_uri(), "shallow")

    for name in ["work", "shallow"]:
        assert client.read(f"git:///{name}/.log/main").decode() == git(repos / name, "log", "--no-decorate")


def test_a_long_log_says_where_it_goes_on(client, work):
    one = "commit refs/heads/main\ncommitter A <a> {} +0000\ndata 0\n"
    git(work, "fast-import", input="".join(one.format(number) for number in range(10_005)))

    log = client.read("git:///work/.log/main").decode()
    rest = client.read(f"git:///work/.log/{log.split()[-1]}").decode()
    assert re.findall(r"^commit (\w+)", log + rest, re.MULTILINE) == git(work, "rev-list", "main").split()


def test_each_diff_takes_its_parent_to_its_commit(client, work, tmp_path):
    hashes = [commit(work, {"a": "1\n2\n3\n", "gone": "x\n", "turns/a": "", "crlf": "a\r\nb\rc\r\n", "link": "l\n"})]
    hashes.append(commit(work, {"a": "1\n2\nno end", "gone": None, 'odd "é"\tname': "new\n", "crlf": "a\r\nb\rd\r"}))
    shutil.rmtree(work / "turns")
    (work / "a").chmod(0o755)
    (work / "link").unlink()
    (work / "link").symlink_to("a")
    hashes.append(commit(work, {"turns": "into a file\n", "two words": "", "empty": ""}))

    copy = new_repository(tmp_path / "copy")
    for head in hashes:
        git(copy, "apply", "--index", input=client.read(f"git:///work/.diff/{head}"), text=False)
        assert git(copy, "write-tree") == git(work, "rev-parse", f"{head}^{{tree}}")

    commit(work, {"a": "1\n2\n3\n", "binary": b"\0\1"})
    assert client.read("git:///work/.diff/main").decode() == git(work, "show", "--no-decorate")


def test_a_diff_leaves_out_what_is_hidden_from_its_reader(host, client, work):
    commit(work, {"app/.env": "KEY=hush\n", "app/main.c": "int main;\n"})
    narrowed = token(host, "--read", "git:///work", "--hide", "**/.env")

    for _ in range(2):
        assert b"hush" in client.read("git:///work/.diff/main")
        shown = narrowed.read("git:///work/.diff/main")
        assert b"+int main;" in shown and b".env" not in shown and b"hush" not in shown


def test_a_diff_leaves_it_out_under_another_name_of_the_repository_too(host, work, repos):
    commit(work, {"secret/key": "hush\n"})
    (repos / "alias").symlink_to("work")

    assert b"hush" not in token(host, "--read", "git:///", "--hide", "work/*/secret").read("git:///alias/.diff/main")


def test_sync_takes_a_change_that_keeps_the_size_and_the_time(host, work, tmp_path):
    for version in ["1.0.1", "1.0.2"]:
        (work / "VERSION").write_text(version)
        git(work, "add", "VERSION")
        git(work, "commit", "--message=Release", variables={"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"})
        assert synced(host, "git:///work/main", tmp_path / "copy")["VERSION"][0] == version.encode()


def test_what_git_itself_passes_over_does_no_harm(host, client, work):
    commit(work, {"a": "1"})
    git(work, "gc")
    commit(work, {"b": "2"})
    git(work, "tag", "key", "HEAD:a")
    for stray in ["._pack-1.idx", "pack-alone.idx", "pack-cut.idx", "pack-cut.pack"]:
        (work / ".git/objects/pack" / stray).write_text("junk")

    assert client.names("git:///work/key") == [] and client.read("git:///work/.log/key") == b""
    assert host.ctl("grep", "-l", "^[12]$", "git:///work").stdout.count("main") == 2


def test_a_watch_fires_when_a_branch_moves(host, work):
    commit(work, {"src/a": "1", "src/b": "1"})
    on_branch, on_root, on_file = host.connect(), host.connect(), host.connect()
    on_file.watch("git:///work/main/src/b")
    on_branch.watch("git:///work/main", recursive=True)
    on_root.watch("git:///", recursive=True)

    commit(work, {"src/a": "2"})
    on_branch.await_change("updated", "git:///work/main/src/a")
    on_root.await_change("updated", "git:///work/main")
    commit(work, {})
    on_branch.await_change("updated", "git:///work/main")
    (work / "src/b").chmod(0o755)
    commit(work, {})
    on_file.await_change("updated", "git:///work/main/src/b")
    git(work, "branch", "--move", "main", "next")
    on_branch.await_change("deleted", "git:///work/main")
    on_root.await_change("added", "git:///work/next")


def test_damage_fails_that_call_with_its_cause(client, work):
    commit(work, {"sound": "fine", "swapped": "one", "cut": "two" * 999, "missing": "three"})
    ids = {name: git(work, "rev-parse", f"HEAD:{name}").strip() for name in ["swapped", "cut", "missing"]}
    loose_path(work, ids["swapped"]).write_bytes(zlib.compress(b"blob 3\0uno"))
    os.truncate(loose_path(work, ids["cut"]), 25)
    loose_path(work, ids["missing"]).unlink()
    (work / ".git/refs/heads/broken").write_text("nonsense\n")

    for name, cause in {"swapped": "does not have that hash", "cut": "damaged", "missing": "is missing"}.items():
        message = refusal(client.read, f"git:///work/main/{name}")
        assert "cannot read the repository work" in message and ids[name] in message and cause in message
    assert "refs/heads/broken is damaged" in refusal(client.names, "git:///work/broken")
    assert client.read("git:///work/main/sound") == b"fine" and len(paged_names(client, "git:///work/main")) == 4
    assert "main" in client.names("git:///work")


@pytest.mark.parametrize("extension", ["pack", "idx"])
def test_no_damage_to_a_pack_gives_wrong_bytes_or_ends_the_guest(host, client, work, repos, extension):
    first = with_history(work)[0]
    git(work, "gc")
    expected, chance = archived(work, first)["src/deep/text"][0], random.Random(1)

    failures = 0
    for number in range(30):
        copy = shutil.copytree(work / ".git", repos / f"{number}.git")
        [file] = copy.glob(f"objects/pack/*.{extension}")
        data = bytearray(file.read_bytes())
        for _ in range(number * 2):
            data[chance.randrange(len(data))] = chance.randrange(256)
        file.chmod(0o644)
        file.write_bytes(data if number % 5 else data[: len(data) // 3])
        try:
            assert client.read(f"git:///{number}.git/{first}/src/deep/text") == expected
        except Refused as refused:
            assert re.search(
                "cannot read the repository|no commit by the name|limits.memory|more than", refused.message
            )
            failures += 1
    host.stop()
    assert failures > 5 and "panicked" not in host.log and "trap" not in host.log


def test_what_cannot_be_read_says_why(client, work, repos):
    commit(work, {"a": "1"})
    git(work, "worktree", "add", repos / "linked")
    git(repos, "clone", "--shared", "work", "borrower")

    assert "linked worktree" in refusal(client.names, "git:///linked")
    assert "borrows its objects" in refusal(client.names, "git:///borrower/main")
    assert new_repository(repos / "group/new") and client.names("git:///group/new") == [".diff", ".log"]


def test_one_repository_can_be_granted_alone(daemon, work):
    commit(work, {"a": "1"})
    by_name = daemon(mounted("builtin:git", "/repos/team/app", work / ".git")).start()
    as_root = daemon(mounted("builtin:git", "/repos", work)).start().connect()

    client = by_name.connect()
    assert client.names("git:///") == ["team"] and client.names("git:///team") == ["app"]
    assert client.read("git:///team/app/main/a") == b"1"
    assert client.call("resourceResolve", uri="git:///team/app/main/a")["size"] == 1
    assert as_root.names("git:///") == ["repo"] and as_root.read("git:///repo/main/a") == b"1"
    by_name.stop()
    assert "WARN" not in by_name.log


@pytest.mark.parametrize("pack_mib", [60, pytest.param(300, marks=pytest.mark.large)])
def test_a_pack_and_a_file_may_be_larger_than_the_guests_memory(daemon, repos, work, tmp_path, pack_mib):
    chance = random.Random(2)
    video = chance.randbytes(40 * MIB)
    files = {f"{number // 50}/{number}": chance.randbytes(MIB // 10) for number in range((pack_mib - 40) * 10)}
    git(work, "config", "core.compression", "1")
    commit(work, files | {"video": video})
    git(work, "repack", "-ad", "--window=0")
    assert next(work.glob(".git/objects/pack/*.pack")).stat().st_size >= pack_mib * MIB
    host = daemon(mounted("builtin:git", "/repos", repos, 'limits = { memory = "32MiB", timeout = "120s" }')).start()

    assert synced(host, "git:///work/main", tmp_path / "copy") == archived(work, "main")
    assert host.connect().read("git:///work/.log/main").decode() == git(work, "log", "--no-decorate")
    for start in [30 * MIB, 5]:
        assert Content(host).get_range("git:///work/main/video", start, start + 9).body == video[start : start + 9]


def test_it_passes_provider_check(work):
    with_history(work)
    flags = ["--set", "root=home:///", "--seed", work / ".git", "home:///work.git"]

    outcomes = check("builtin:git", *flags, "--sample", "git:///work.git/main/src/deep/text")

    assert not outcomes["fail"] and {"what_is_listed_can_be_read", "each_sample_is_read_in_ranges"} <= {
        *outcomes["pass"]
    }
