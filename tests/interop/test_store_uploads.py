"""Uploads in parts to a bucket: their conditions, their bounds, and what is left when they fail."""

import random
import threading
from dataclasses import dataclass

import pytest

from bucket_mocks import Reply
from content import Content
from harness import TIMEOUT, eventually
from stores import HOME, PART, UPLOADS, Store

URI = "home:///a"
DATA = random.Random(4).randbytes(2 * PART + 1000)
# An upload that has been sent this far has given its first part to the bucket.
HALF_WAY = PART + (1 << 20)
BUCKETS = ["azure", "s3", "gcs"]


@dataclass
class Bucket:
    """A store, and a look at it from the server's side."""

    store: Store
    fixture: object

    def leftovers(self, name="a"):
        """Returns the records, staging objects, probes and parts that the server holds."""
        server = self.fixture
        match self.store.table["store"]:
            case "azure":
                keys, uploads = server("azurite").blobs(self.store.name, server("tokens").mint()), []
            case "s3":
                keys = server("minio").objects(self.store.name, "")
                uploads = server("minio").uploads(self.store.name, HOME + name)
            case _:
                keys, uploads = list(server("mock_gcs").objects), list(server("mock_gcs").uploads)
        return {key for key in keys if key.startswith((UPLOADS, "alcove-probe-"))} | set(uploads)

    def await_nothing_left(self):
        eventually(lambda: not self.leftovers(), "the upload to be removed")

    def begin(self, content, name="a", headers=None):
        """Returns an upload that is half way, once the server holds its record and its parts."""
        # The first upload in parts runs a probe, whose own upload must not be taken for this one.
        before = self.leftovers(name)
        content.put("home:///probed", bytes(PART + 1))
        eventually(lambda: self.leftovers(name) == before, "the first upload to be removed")

        upload = content.begin_put(f"home:///{name}", DATA, HALF_WAY, headers)
        eventually(lambda: len(self.leftovers(name) - before) == 2, "the upload to reach the bucket")
        return upload


def bucket_named(request, name):
    return Bucket(request.getfixturevalue(name), request.getfixturevalue)


@pytest.fixture(params=BUCKETS)
def bucket(request):
    return bucket_named(request, request.param)


@pytest.fixture
def mock(request):
    return bucket_named(request, "gcs")


def is_part(request):
    return "partNumber" in request.query and len(request.body) > 1


def is_copy(request):
    return "x-goog-copy-source" in request.headers


@pytest.mark.parametrize("size", [PART, PART + 1, 2 * PART, len(DATA)])
def test_an_upload_is_whole_and_leaves_only_its_object(homes, bucket, size):
    content = Content(homes(bucket.store).start())
    for body in [DATA[:size], iter([DATA[:size]])]:
        assert content.put(URI, body).status == 204
        assert content.get(URI).body == DATA[:size]
    bucket.await_nothing_left()


def test_the_probe_finds_that_the_server_checks_the_commit(homes, bucket):
    daemon = homes(bucket.store, log="warn").start()
    assert Content(daemon).put(URI, DATA).status == 204
    daemon.stop()
    assert "upload" not in daemon.log


def test_an_upload_replaces_the_version_that_it_names(homes, bucket):
    content = Content(homes(bucket.store).start())
    first = content.put(URI, DATA[1:], {"If-None-Match": "*"})
    assert content.put(URI, DATA, {"If-Match": first.headers["ETag"]}).status == 204
    assert content.get(URI).body == DATA


@pytest.mark.parametrize("condition", ["If-None-Match", "If-Match"])
def test_an_upload_loses_to_a_write_of_another_daemon_meanwhile(homes, bucket, condition):
    content, other = (Content(homes(bucket.store).start()) for _ in range(2))
    tag = content.put(URI, b"old").headers["ETag"] if condition == "If-Match" else "*"
    upload = bucket.begin(content, headers={condition: tag})

    other.put(URI, b"meanwhile")
    assert upload.finish().status == 412
    assert content.get(URI).body == b"meanwhile"
    bucket.await_nothing_left()


def test_the_server_refuses_a_commit_that_loses_after_the_last_look(homes, mock, mock_gcs):
    content = Content(homes(mock.store).start())

    def write_first(request):
        if is_copy(request) and request.path.endswith(f"{HOME}a"):
            mock_gcs.store(f"{HOME}a", b"meanwhile", {})
        return mock_gcs.answer(request)

    mock_gcs.override = write_first
    assert content.put(URI, DATA, {"If-None-Match": "*"}).status == 412
    assert content.get(URI).body == b"meanwhile"
    mock.await_nothing_left()


def test_a_server_that_ignores_the_condition_of_a_commit_is_warned_of(homes, mock, mock_gcs):
    daemon = homes(mock.store, log="warn").start()

    def ignore_on_copies(request):
        if is_copy(request):
            del request.headers["x-goog-if-generation-match"]
        return mock_gcs.answer(request)

    mock_gcs.override = ignore_on_copies
    assert Content(daemon).put(URI, DATA, {"If-None-Match": "*"}).status == 204
    daemon.stop()
    assert "ignores conditions on an upload in parts" in daemon.log


def test_of_two_uploads_to_one_file_both_succeed_and_the_later_stays(homes, bucket):
    content = Content(homes(bucket.store).start())
    upload = bucket.begin(content)
    assert content.put(URI, DATA[::-1]).status == 204
    assert upload.finish().status == 204
    assert content.get(URI).body == DATA


def test_a_hang_up_keeps_the_old_file_and_leaves_nothing(homes, bucket):
    content = Content(homes(bucket.store).start())
    old = content.put(URI, b"old")
    bucket.begin(content).hang_up()
    bucket.await_nothing_left()
    answer = content.get(URI)
    assert (answer.body, answer.headers["ETag"]) == (b"old", old.headers["ETag"])


def test_a_stop_removes_an_upload_before_the_daemon_ends(homes, bucket):
    daemon = homes(bucket.store).start()
    upload = bucket.begin(Content(daemon))
    daemon.stop()
    upload.hang_up()
    assert bucket.leftovers() == set()


def test_a_later_start_removes_a_killed_upload_and_spares_a_live_one(homes, request):
    # The buckets share one test, because each must wait half a minute for a record to go stale.
    live_uploads = []
    for bucket in (bucket_named(request, name) for name in BUCKETS):
        live, killed = (homes(bucket.store, limits='stall = "10m"').start() for _ in range(2))
        upload = bucket.begin(Content(live), "live")
        of_live = bucket.leftovers()
        cut_off = bucket.begin(Content(killed))
        killed.kill()
        cut_off.hang_up()
        assert bucket.leftovers() > of_live
        killed.start()
        live_uploads.append((bucket, live, upload, of_live))

    for bucket, live, upload, of_live in live_uploads:
        eventually(lambda bucket=bucket, rest=of_live: bucket.leftovers() == rest, "the killed upload to be removed")
        assert upload.finish().status == 204
        assert Content(live).get("home:///live").body == DATA
        assert Content(live).get(URI).status == 404


def test_a_part_that_lands_after_a_hang_up_is_removed_too(homes, mock, mock_gcs):
    content, released = Content(homes(mock.store).start()), threading.Event()
    content.put("home:///probed", DATA)
    mock.await_nothing_left()
    order = []

    def hold_parts(request):
        if is_part(request):
            order.append("arrived")
            released.wait(TIMEOUT)
            order.append("landed")
        elif request.path.endswith(".json") and "arrived" in order:
            # The record is renewed only some seconds after the hang-up.
            released.set()
        elif request.method == "DELETE" and "uploadId" in request.query:
            order.append("aborted")
        return mock_gcs.answer(request)

    mock_gcs.override = hold_parts
    upload = content.begin_put(URI, DATA, HALF_WAY)
    eventually(lambda: order, "the part")
    upload.hang_up()
    mock.await_nothing_left()
    assert order == ["arrived", "landed", "aborted"]


@pytest.mark.parametrize("failure", [None, Reply(503)], ids=["hang-up", "503"])
def test_a_part_that_fails_once_is_sent_again(homes, mock, mock_gcs, failure):
    content, failures = Content(homes(mock.store).start()), [failure]
    mock_gcs.override = lambda request: failures.pop() if is_part(request) and failures else mock_gcs.answer(request)
    assert content.put(URI, DATA).status == 204
    assert not failures and content.get(URI).body == DATA


@pytest.mark.parametrize(
    ("fails", "reply"),
    [
        (lambda request: is_part(request) and len(request.body) < PART, Reply(403)),
        (lambda request: request.method == "POST" and request.body, Reply(200, b"<Error><Code>Oops</Code></Error>")),
        (is_copy, Reply(500)),
    ],
    ids=["a part", "the join", "the copy"],
)
def test_a_failure_of_the_bucket_keeps_the_old_file_and_leaves_nothing(homes, mock, mock_gcs, fails, reply):
    content = Content(homes(mock.store).start())
    content.put(URI, DATA[1:])
    mock_gcs.override = lambda request: reply if fails(request) else mock_gcs.answer(request)
    answer = content.put(URI, DATA)
    assert answer.status >= 500 and b"the bucket of Homes failed: it answered" in answer.body
    mock.await_nothing_left()
    assert content.get(URI).body == DATA[1:]


def test_an_announced_size_past_the_headroom_is_refused_before_any_part(homes, mock, mock_gcs, tokens):
    tokens.headroom = len(DATA) - 1
    answer = Content(homes(mock.store).start()).begin_put(URI, DATA, 0).connection.getresponse()
    assert answer.status == 507 and b"the bucket is full" in answer.read()
    assert not any(is_part(request) for request in mock_gcs.requests)


def test_parts_take_headroom_and_an_abandoned_upload_gives_it_back(homes, mock, tokens):
    tokens.headroom = len(DATA) - 1
    content = Content(homes(mock.store).start())
    assert content.put(URI, iter([DATA])).status == 507
    eventually(lambda: content.put(URI, iter([DATA[:1000], DATA[:PART]])).status == 204, "the refund")
    assert content.put("home:///b", iter([DATA[: PART + 1000]])).status == 507


def test_a_budget_with_room_for_one_part_is_enough(homes, mock):
    limits = 'in_flight = "7MiB"\nmessage = "7MiB"\nresource = "1MiB"'
    content = Content(homes(mock.store, limits=limits).start())
    assert content.put(URI, DATA).status == 204
    assert content.get(URI).body == DATA


def test_a_budget_without_room_for_a_part_refuses_the_upload(homes, mock):
    limits = 'in_flight = "4MiB"\nmessage = "4MiB"\nresource = "1MiB"'
    content = Content(homes(mock.store, limits=limits).start())
    answer = content.begin_put(URI, DATA, 300_000).connection.getresponse()
    assert answer.status == 503 and b"limits.in_flight" in answer.read()
