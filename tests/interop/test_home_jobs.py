"""Long-running jobs in a Home, and watches on a Home.

Each daemon's requests to MinIO go through a proxy, so that a test can decide their order.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from bucket_mocks import Reply, Request
from bucket_proxy import Hold, Proxy
from bucket_servers import Minio
from harness import CONFLICT, DENIED, NOT_FOUND, TIMEOUT, Client, Daemon, Refused, eventually
from stores import HOME, JOBS, MARKER, Store, refusal

NAMES = [f"{number:03}" for number in range(6)]
FIRST = NAMES[0]
LAST = NAMES[-1]
STEPS = ["copying", "removing"]

DONE = "done"
BUSY = "refused, since a job is still running"
CUT_OFF = "cut off"


@dataclass
class Bucket:
    """Reads and writes the operator's Home directly in MinIO, without going through a daemon."""

    minio: Minio
    name: str

    def put(self, files: dict[str, bytes]) -> None:
        for path, data in files.items():
            assert self.minio.signed("PUT", f"/{self.name}/{HOME}{path}", body=data)[0] == 200

    def paths(self) -> list[str]:
        return [path for path in self.minio.objects(self.name, HOME) if not path.endswith(MARKER)]

    def files(self) -> dict[str, bytes]:
        return {path: self.minio.signed("GET", f"/{self.name}/{HOME}{path}")[1] for path in self.paths()}

    def files_in(self, *tops: str) -> dict[str, bytes]:
        return {path: data for path, data in self.files().items() if path.split("/")[0] in tops}

    def jobs(self) -> list[str]:
        return list(self.minio.objects(self.name, JOBS))


@dataclass
class Node:
    """A daemon and its proxy."""

    daemon: Daemon
    proxy: Proxy
    threads: ThreadPoolExecutor

    def hold(self, method: str, path: str) -> Hold:
        return self.proxy.hold(partial(is_request, method, path))

    def fail(self, method: str, path: str) -> None:
        """Makes the proxy answer matching requests with an error, so that they never reach the bucket."""

        def answer(request: Request) -> Reply | None:
            return Reply(500) if is_request(method, path, request) else self.proxy.answer(request)

        self.proxy.override = answer

    def begin(self, call: Callable[..., object], *arguments: object) -> Future[str]:
        """Makes the call on a connection of its own, and does not wait for its outcome."""
        return self.threads.submit(outcome, call, self.daemon.connect(), *arguments)


@pytest.fixture
def bucket(minio, s3):
    return Bucket(minio, s3.name)


@pytest.fixture
def node(homes, minio, s3):
    """`node(**options)` starts a daemon behind a proxy of its own."""
    proxies = []
    with ThreadPoolExecutor(32) as threads, ExitStack() as cleanup:

        def start(**options: str) -> Node:
            proxy = cleanup.enter_context(Proxy(minio))
            proxies.append(proxy)
            daemon = homes(Store(s3.name, s3.table | {"url": f"{proxy.url}/{s3.name}"}, s3.credential), **options)
            cleanup.callback(daemon.stop)
            return Node(daemon.start(), proxy, threads)

        yield start
        # A daemon does not stop while one of its jobs is held.
        for proxy in proxies:
            proxy.release_all()


def tree(top: str) -> dict[str, bytes]:
    return {f"{top}/{name}": f"content {name}".encode() for name in NAMES}


def is_request(method: str, path: str, request: Request) -> bool:
    return request.method == method and request.path.endswith(f"/{HOME}{path}")


def is_listing(folder: str, request: Request) -> bool:
    # A request for one key only asks whether the folder is there, as any write into it does.
    return request.query.get("prefix") == f"{HOME}{folder}/" and request.query.get("max-keys") != "1"


def count_listings(folder: str, requests: list[Request]) -> int:
    return sum(is_listing(folder, request) for request in requests)


def move(client: Client, source: str, destination: str) -> None:
    client.call("resourceMove", source=f"home:///{source}", destination=f"home:///{destination}")


def copy(client: Client, source: str, destination: str) -> None:
    client.call("resourceCopy", source=f"home:///{source}", destination=f"home:///{destination}")


def delete(client: Client, path: str) -> None:
    client.call("resourceDelete", uri=f"home:///{path}", recursive=True)


def mkdir(client: Client, path: str) -> None:
    client.call("resourceMkdir", uri=f"home:///{path}")


def write(client: Client, path: str) -> None:
    client.write(f"home:///{path}", b"new")


def outcome(call: Callable[..., object], *arguments: object) -> str:
    """Makes the call, and returns DONE, BUSY, CUT_OFF or the text of another error."""
    try:
        call(*arguments)
    except Refused as refused:
        return BUSY if refused.code == CONFLICT and "still running" in refused.message else str(refused)
    except ConnectionClosed:
        return CUT_OFF
    return DONE


def hold_a_move(
    mover: Node, bucket: Bucket, step: str, source: str = "src", destination: str = "dst"
) -> tuple[Future[str], Hold]:
    """Starts to move a new tree, and returns when the step is done for the first file and held for the last."""
    bucket.put(tree(source) | {f"{source}/{MARKER}": b""})
    last_request = ("PUT", f"{destination}/{LAST}") if step == "copying" else ("DELETE", f"{source}/{LAST}")
    hold = mover.hold(*last_request)
    moving = mover.begin(move, source, destination)
    hold.await_arrival()
    if step == "copying":
        eventually(lambda: f"{destination}/{FIRST}" in bucket.paths(), "the first file to be copied")
    else:
        eventually(lambda: f"{source}/{FIRST}" not in bucket.paths(), "the first file to be removed")
    return moving, hold


def test_a_move_that_outlasts_the_timeout_is_answered_when_it_is_done(node, bucket):
    mover = node(timeout="4s")
    moving, hold = hold_a_move(mover, bucket, "copying")

    # This read starts after the move, so the move is past the timeout once the read is.
    mover.hold("GET", f"src/{FIRST}")
    assert "limits.timeout" in refusal(mover.daemon.connect().read, f"home:///src/{FIRST}")
    mover.proxy.release_all()

    assert moving.result(TIMEOUT) == DONE
    assert bucket.files() == tree("dst")
    assert bucket.jobs() == []


@pytest.mark.parametrize("through", ["the same daemon", "another daemon"])
def test_deleting_a_half_made_destination_loses_nothing(node, bucket, through):
    mover = node()
    other = mover if through == "the same daemon" else node()
    moving, hold = hold_a_move(mover, bucket, "copying")

    deleted = outcome(delete, other.daemon.connect(), "dst")
    hold.release()
    moved = moving.result(TIMEOUT)

    assert bucket.files() == tree("dst")
    assert deleted == BUSY
    assert moved == DONE


@pytest.mark.parametrize("step", STEPS)
def test_both_trees_refuse_changes_through_both_daemons_while_a_move_runs(node, bucket, step):
    mover = node()
    other = node()
    bucket.put({"outside": b"outside"})
    moving, hold = hold_a_move(mover, bucket, step)

    for top, file in [("src", f"src/{LAST}"), ("dst", f"dst/{FIRST}")]:
        changes = [
            (write, file),
            (write, f"{top}/new"),
            (mkdir, f"{top}/new"),
            (copy, "outside", f"{top}/new"),
            (move, "outside", f"{top}/new"),
            (move, file, "elsewhere"),
            (move, top, "elsewhere"),
            (delete, file),
            (delete, top),
        ]
        # Each refusal comes after a wait, so the changes are tried together.
        attempts = [(change, each.begin(*change)) for change in changes for each in (mover, other)]
        for change, attempt in attempts:
            assert attempt.result(TIMEOUT) == BUSY, change
    hold.release()

    assert moving.result(TIMEOUT) == DONE
    assert bucket.files() == tree("dst") | {"outside": b"outside"}


def test_a_move_holds_up_no_read_and_no_change_outside_its_trees(node, bucket):
    mover = node()
    clients = [mover.daemon.connect(), node().daemon.connect()]
    moving, hold = hold_a_move(mover, bucket, "copying")

    for client in clients:
        assert client.read(f"home:///src/{FIRST}") == tree("src")[f"src/{FIRST}"]
        # These names start with the names of the trees, but are not inside them.
        write(client, "src2")
        move(client, "src2", "dst2")
    hold.release()

    assert moving.result(TIMEOUT) == DONE
    assert bucket.files() == tree("dst") | {"dst2": b"new"}


def test_sigterm_waits_for_a_move_even_past_the_timeout(node, bucket):
    mover = node(timeout="4s")
    process = mover.daemon.process
    moving, hold = hold_a_move(mover, bucket, "copying")

    process.terminate()
    before = len(mover.proxy.answered)

    def count_renewals() -> int:
        return sum(request.method == "PUT" and JOBS in request.path for request in mover.proxy.answered[before:])

    # A record is renewed every two seconds, so four renewals show that the daemon waits for longer than the timeout.
    eventually(lambda: process.poll() is not None or count_renewals() >= 4, "the job's record to be renewed")
    assert process.poll() is None, f"the daemon ended and left {bucket.paths()}"
    hold.release()

    assert process.wait(TIMEOUT) == 0
    assert bucket.files() == tree("dst")
    assert bucket.jobs() == []
    assert moving.result(TIMEOUT) in (DONE, CUT_OFF)


def assert_moved_or_undone(client: Client, bucket: Bucket, source: str, destination: str) -> None:
    """Asserts that a move was finished or undone, and that repeating it leaves the tree at its destination."""
    files = bucket.files_in(source, destination)
    assert files in (tree(source), tree(destination))
    if files == tree(source):
        assert destination not in client.names("home:///")
        move(client, source, destination)
    else:
        refusal(move, client, source, destination, code=NOT_FOUND)
    assert bucket.files_in(source, destination) == tree(destination)
    assert source not in client.names("home:///")


@pytest.mark.parametrize("heir", ["the next start", "another daemon"])
def test_after_kill_9_every_job_is_finished_or_undone(node, bucket, heir):
    victim = node()
    other = node() if heir == "another daemon" else None
    # One kill interrupts a job of each kind, so that they share the wait for their takeover.
    jobs = [hold_a_move(victim, bucket, step, f"{step}-src", f"{step}-dst") for step in STEPS]
    bucket.put(tree("original") | tree("doomed"))
    copying = victim.hold("PUT", f"copy/{LAST}")
    deleting = victim.hold("DELETE", f"doomed/{LAST}")
    jobs.append((victim.begin(copy, "original", "copy"), copying))
    jobs.append((victim.begin(delete, "doomed"), deleting))
    copying.await_arrival()
    deleting.await_arrival()
    eventually(lambda: f"copy/{FIRST}" in bucket.paths(), "the first file to be copied")
    eventually(lambda: f"doomed/{FIRST}" not in bucket.paths(), "the first file to be deleted")

    victim.daemon.kill()
    for call, hold in jobs:
        hold.drop()
        assert call.result(TIMEOUT) == CUT_OFF
    if other:
        client = other.daemon.connect()
        # Any change in the Home makes this daemon read the job records, so the test need not wait for its next scan.
        write(client, "outside")
    else:
        client = victim.daemon.start().connect()
    eventually(lambda: not bucket.jobs(), "the jobs to be taken over")

    for step in STEPS:
        assert_moved_or_undone(client, bucket, f"{step}-src", f"{step}-dst")
    assert bucket.files_in("original") == tree("original")
    assert bucket.files_in("copy") in (tree("copy"), {})
    assert bucket.files_in("doomed") == {}


@pytest.mark.parametrize("transfer", [move, copy])
def test_a_job_that_cannot_store_a_copy_says_that_it_was_undone(node, bucket, transfer):
    only = node()
    client = only.daemon.connect()
    bucket.put(tree("src"))
    only.fail("PUT", f"dst/{LAST}")

    assert "undone" in refusal(transfer, client, "src", "dst")
    assert bucket.files() == tree("src")
    assert client.names("home:///") == ["src"]
    assert bucket.jobs() == []


def test_a_move_that_cannot_remove_a_source_says_that_it_is_still_running_and_ends_later(node, bucket):
    only = node()
    client = only.daemon.connect()
    bucket.put(tree("src"))
    only.fail("DELETE", f"src/{LAST}")

    assert "still running" in refusal(move, client, "src", "dst")
    assert outcome(delete, client, "dst") == BUSY
    only.proxy.override = None

    # The same move again waits for the first to end, and then finds no source.
    refusal(move, client, "src", "dst", code=NOT_FOUND)
    assert bucket.files() == tree("dst")
    assert bucket.jobs() == []


@pytest.mark.parametrize("changed", ["src", "dst"])
def test_a_source_stays_if_another_program_changes_it_or_its_copy_during_the_move(node, bucket, changed):
    mover = node()
    moving, hold = hold_a_move(mover, bucket, "copying")

    change = {f"{changed}/{FIRST}": b"changed"}
    bucket.put(change)
    hold.release()
    moved = moving.result(TIMEOUT)

    assert bucket.files() == tree("dst") | {f"src/{FIRST}": tree("src")[f"src/{FIRST}"]} | change
    assert "changed meanwhile" in moved
    assert str(CONFLICT) in moved


def test_a_copy_keeps_no_writer_out_of_its_source(node, bucket):
    only = node()
    bucket.put(tree("src"))
    hold = only.hold("PUT", f"dst/{LAST}")
    copying = only.begin(copy, "src", "dst")
    hold.await_arrival()

    write(only.daemon.connect(), "src/new")
    hold.release()

    assert copying.result(TIMEOUT) == DONE
    assert bucket.files() == tree("src") | tree("dst") | {"src/new": b"new"}


def test_a_tree_can_be_deleted_from_a_bucket_that_is_too_full_for_a_record(node, bucket):
    client = node().daemon.connect()
    bucket.put(tree("src"))
    bucket.minio.set_quota(bucket.name, 1)

    assert "QuotaExceeded" in refusal(move, client, "src", "dst")
    delete(client, "src")

    assert bucket.files() == {}


def test_a_move_on_the_directory_store_is_a_rename(homes, directory):
    client = homes(directory).start().connect()
    mkdir(client, "src")
    for path, data in tree("src").items():
        client.write(f"home:///{path}", data)

    def inodes(top: str) -> dict[str, int]:
        folder = Path(directory.table["path"], HOME, top)
        return {name: (folder / name).stat().st_ino for name in [".", *NAMES]}

    before = inodes("src")
    move(client, "src", "dst")

    assert inodes("dst") == before
    assert client.names("home:///") == ["dst"]


@pytest.mark.parametrize("store", ["directory", "s3"], indirect=True)
def test_only_an_empty_directory_is_deleted_without_recursive(homes, store):
    client = homes(store).start().connect()
    mkdir(client, "full/empty")

    refusal(client.call, "resourceDelete", uri="home:///full", code=DENIED)
    client.call("resourceDelete", uri="home:///full/empty")

    assert client.names("home:///full") == []


@pytest.mark.parametrize("through", ["the same daemon", "another daemon"])
def test_a_file_that_is_moved_back_while_its_tree_moves_is_not_lost(node, bucket, through):
    mover = node()
    other = mover if through == "the same daemon" else node()
    bucket.put(tree("src"))
    hold = mover.hold("DELETE", f"src/{FIRST}")
    moving = mover.begin(move, "src", "dst")
    hold.await_arrival()

    moved_back = outcome(move, other.daemon.connect(), f"dst/{FIRST}", f"src/{FIRST}")
    hold.release()
    moved = moving.result(TIMEOUT)

    assert bucket.files() == tree("dst")
    assert moved_back == BUSY
    assert moved == DONE


def test_an_append_into_a_moving_tree_is_told_of_the_job(node, bucket):
    one = node()
    bucket.put(tree("src"))
    hold = one.hold("PUT", f"dst/{LAST}")
    moving = one.begin(move, "src", "dst")
    hold.await_arrival()

    def append(client):
        client.call("resourceWrite", uri=f"home:///src/{FIRST}", data="+", encoding="utf-8", mode="append")

    appended = outcome(append, one.daemon.connect())
    hold.release()

    assert appended == BUSY
    assert moving.result(TIMEOUT) == DONE
    assert bucket.files() == tree("dst")


def test_a_killed_copy_whose_source_has_gone_is_not_called_finished(node, bucket):
    one = node()
    bucket.put(tree("src"))
    hold = one.hold("PUT", f"dst/{LAST}")
    one.begin(copy, "src", "dst")
    hold.await_arrival()
    eventually(lambda: f"dst/{FIRST}" in bucket.paths(), "the first file to be copied")
    one.daemon.kill()
    hold.drop()

    two = node()
    move(two.daemon.connect(), "src", "elsewhere")
    eventually(lambda: "its source has lost files" in two.daemon.log, "the copy to be given up")
    assert bucket.files_in("elsewhere") == tree("elsewhere")


def test_whoever_takes_over_a_confined_copy_copies_nothing_hidden(node, bucket):
    one = node()
    files = tree("src") | {"src/.env": b"hidden"}
    bucket.put(files)
    token = one.daemon.connect().call("alcove/createToken", hide=["**/.env"])["token"]
    hold = one.hold("PUT", f"dst/{LAST}")
    one.threads.submit(outcome, copy, one.daemon.connect(token), "src", "dst")
    hold.await_arrival()
    eventually(lambda: f"dst/{FIRST}" in bucket.paths(), "the first file to be copied")
    one.daemon.kill()
    hold.drop()

    two = node()
    eventually(lambda: "the copy was undone" in two.daemon.log, "the copy to be undone")
    assert bucket.files() == files
    assert bucket.jobs() == []


def test_b_to_a_while_a_to_b_removes_its_source_leaves_the_file(node, bucket):
    one = node()
    two = node()
    bucket.put({"a": b"from a", "b": b"from b"})
    hold = one.hold("DELETE", "a")
    moving = one.begin(move, "a", "b")
    hold.await_arrival()

    moved_back = outcome(move, two.daemon.connect(), "b", "a")
    hold.release()
    moved = moving.result(TIMEOUT)

    assert bucket.files() == {"b": b"from a"}
    assert moved_back == BUSY
    assert moved == DONE


def test_a_to_b_and_b_to_a_that_start_together_leave_a_file(node, bucket):
    one = node()
    two = node()
    # Equal contents have equal versions on S3, so no condition tells one file from the other.
    bucket.put({"a": b"same", "b": b"same"})
    first_writes = [each.proxy.hold(lambda request: request.method == "PUT") for each in (one, two)]
    removals = [one.hold("DELETE", "a"), two.hold("DELETE", "b")]
    moves = [one.begin(move, "a", "b"), two.begin(move, "b", "a")]

    # Neither daemon writes before both have looked at the store and found no other job.
    for hold in first_writes:
        hold.await_arrival()
    for hold in first_writes:
        hold.release()

    def have_both_gone_as_far_as_they_can() -> bool:
        return all(moving.done() or hold.arrived.is_set() for moving, hold in zip(moves, removals, strict=True))

    eventually(have_both_gone_as_far_as_they_can, "each move to end or to reach the removal of its source")
    for hold in removals:
        hold.release()
    outcomes = tuple(moving.result(TIMEOUT) for moving in moves)

    files = bucket.files()
    assert files, f"no file is left after {outcomes}"
    left_after = {(DONE, BUSY): ["b"], (BUSY, DONE): ["a"], (BUSY, BUSY): ["a", "b"]}
    assert outcomes in left_after
    assert files == dict.fromkeys(left_after[outcomes], b"same")


@pytest.mark.parametrize(("source", "destination"), [("src", "dst"), (f"src/{FIRST}", "dst")], ids=["tree", "file"])
def test_a_write_that_lands_just_before_a_move_removes_its_source_is_not_lost(node, bucket, source, destination):
    mover = node()
    writer = node()
    path = f"src/{FIRST}"
    bucket.put(tree("src"))

    # The write has passed its checks before the move begins, so nothing refuses it.
    put = writer.hold("PUT", path)
    writing = writer.begin(write, path)
    put.await_arrival()
    removal = mover.hold("DELETE", path)
    moving = mover.begin(move, source, destination)
    removal.await_arrival()
    put.release()

    def has_the_writer_gone_on() -> bool:
        return any(is_request("PUT", path, request) for request in writer.proxy.answered[:-1])

    # A writer that only looked at its key once more would find it now, before the removal.
    eventually(lambda: writing.done() or has_the_writer_gone_on(), "the write to land")
    removal.release()
    moving.result(TIMEOUT)

    assert writing.result(TIMEOUT) == DONE
    assert set(bucket.files().values()) == {*tree("src").values(), b"new"}


def test_a_watch_hears_this_daemons_write_with_no_listing(node, bucket):
    only = node()
    bucket.put(tree("notes/below"))
    watcher = only.daemon.connect()
    watcher.watch("home:///notes", recursive=True)
    eventually(lambda: count_listings("notes", only.proxy.answered), "the watch's first listing")
    refused = []

    def refuse_listings(request: Request) -> Reply | None:
        if not is_listing("notes", request):
            return only.proxy.answer(request)
        refused.append(request)
        return Reply(403)

    # A poll may fall due at any moment, so listings are refused rather than counted.
    only.proxy.override = refuse_listings
    write(only.daemon.connect(), "notes/below/new")
    hearing = only.threads.submit(outcome, watcher.await_change, "added", "home:///notes/below/new")
    eventually(lambda: hearing.done() or len(refused) >= 4, "the watch to report the write")

    assert hearing.done(), "the watch keeps trying to list the folder, and has not reported the write"
    assert hearing.result() == DONE


def test_ten_watches_of_one_tree_learn_of_another_daemons_write_from_one_poll(node, bucket):
    only = node()
    writer = node().daemon.connect()
    bucket.put(tree("notes"))
    watchers = [only.daemon.connect() for _ in range(10)]
    for watcher in watchers:
        watcher.watch("home:///notes", recursive=True)

    # Polls wait while the file is stored, so the first one that is counted finds it.
    polls = only.proxy.hold(partial(is_listing, "notes"))
    before = len(only.proxy.requests)
    write(writer, "notes/new")
    polls.release()
    for watcher in watchers:
        watcher.await_change("added", "home:///notes/new")

    # The next polls may start before the last watcher has been read.
    assert count_listings("notes", only.proxy.requests[before:]) <= 3
