"""Buckets that are down, are full or ignore conditions, and stores that a daemon must not start on."""

import resource
import threading

import pytest

from bucket_mocks import SECRET, Mock, Reply
from bucket_servers import Minio
from harness import INVALID, NOT_FOUND, TIMEOUT
from stores import Store, refusal, refusal_to_start


def test_an_outage_of_minio_is_an_error_until_it_is_back(homes, s3, tmp_path):
    with Minio(tmp_path) as own:
        client = homes(Store("own", s3.table | {"url": own.make_bucket("own")}, s3.credential)).start().connect()
        client.write("home:///a", b"before")
        own.stop()
        for message in [
            refusal(client.read, "home:///a"),
            refusal(client.names, "home:///"),
            refusal(client.write, "home:///a", b"during"),
            refusal(client.call, "resourceDelete", uri="home:///a"),
        ]:
            assert "the bucket of Homes failed" in message and "Connection refused" in message
        own.start()
        client.write("home:///a", b" and after", mode="append")
        assert client.read("home:///a") == b"before and after"


def test_a_full_bucket_on_minio_is_an_error_until_it_has_room(homes, s3, minio):
    client = homes(s3).start().connect()
    client.write("home:///a", b"small")
    minio.set_quota(s3.name, 4096)
    assert "QuotaExceeded" in refusal(client.write, "home:///a", bytes(8192))
    assert client.read("home:///a") == b"small"
    minio.set_quota(s3.name, 0)
    client.write("home:///a", bytes(8192))
    assert client.read("home:///a") == bytes(8192)


def test_a_daemon_starts_on_a_full_bucket_and_can_free_room(homes, s3, minio):
    homes(s3).start().connect().write("home:///a", b"small")
    minio.set_quota(s3.name, 1)
    client = homes(s3).start().connect()
    assert "QuotaExceeded" in refusal(client.write, "home:///b", b"new")
    assert client.read("home:///a") == b"small"
    client.call("resourceDelete", uri="home:///a")
    minio.set_quota(s3.name, 0)
    client.write("home:///b", b"new")
    assert client.names("home:///") == ["b"]


def test_a_bucket_that_was_full_at_the_start_is_probed_before_its_first_write(homes, gcs, mock_gcs):
    mock_gcs.override = lambda request: Reply(507) if request.method == "PUT" else mock_gcs.answer(request)
    client = homes(gcs).start().connect()
    mock_gcs.override, mock_gcs.ignores = None, lambda method, wanted: wanted != "0"
    assert "a stale If-Match" in refusal(client.write, "home:///a", b"new", code=INVALID)
    assert mock_gcs.objects == {}


def test_a_bucket_that_takes_no_delete_stops_the_start(homes, gcs, mock_gcs):
    mock_gcs.override = lambda request: Reply(403) if request.method == "DELETE" else mock_gcs.answer(request)
    assert "a delete with 403" in refusal_to_start(homes(gcs))


def test_a_disk_that_cuts_a_write_short_keeps_the_old_content(homes, directory, tmp_path):
    daemon = homes(directory, log="warn").start()
    client, unlimited = daemon.connect(), resource.RLIM_INFINITY
    client.write("home:///a", b"small")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
    message = refusal(client.write, "home:///a", bytes(200_000))
    assert "File too large" in message and str(tmp_path) not in message
    assert client.read("home:///a") == b"small"
    assert list((tmp_path / "homes/.drafts").iterdir()) == []
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    client.write("home:///a", bytes(200_000))


def test_a_home_at_its_quota_takes_writes_once_another_daemon_frees_room(homes, store):
    client, other = (homes(store, limits="person_home = 1000").start().connect() for _ in range(2))
    client.write("home:///a", bytes(600))
    assert "limits.person_home" in refusal(client.write, "home:///b", bytes(600))
    client.write("home:///a", bytes(500))
    other.call("resourceDelete", uri="home:///a")
    client.write("home:///b", bytes(600))


def test_a_bucket_that_hangs_costs_only_the_calls_to_it(homes, gcs, mock_gcs):
    daemon, over = homes(gcs, timeout="8s").start(), threading.Event()
    client = daemon.connect()
    client.write("home:///a", b"kept")
    mock_gcs.override = lambda _: over.wait(TIMEOUT) and None
    assert "limits.timeout" in refusal(client.read, "home:///a")
    assert client.read(daemon.config.as_uri()) == daemon.config.read_bytes()
    mock_gcs.override = None
    over.set()
    assert client.read("home:///a") == b"kept"


@pytest.mark.parametrize("failure", [None, Reply(503), Reply(429)], ids=["hang-up", "503", "429"])
def test_a_write_that_landed_with_no_answer_succeeds_and_is_not_doubled(homes, gcs, mock_gcs, failure):
    client = homes(gcs).start().connect()
    client.write("home:///log", b"1")
    failing = ["GET", "PUT"]

    def act_then_fail(request):
        reply = mock_gcs.answer(request)
        if request.method not in failing:
            return reply
        failing.remove(request.method)
        return failure

    mock_gcs.override = act_then_fail
    assert client.read("home:///log") == b"1"
    client.write("home:///log", b"2", mode="append")
    assert failing == []
    assert client.read("home:///log") == b"12"


@pytest.mark.parametrize("failing", ["PUT", "DELETE"])
def test_a_move_that_fails_half_way_loses_nothing(homes, gcs, mock_gcs, failing):
    client, names = homes(gcs).start().connect(), list("abcdef")
    client.call("resourceMkdir", uri="home:///from")
    for name in names:
        client.write(f"home:///from/{name}", name.encode())

    def fail_on_one(request):
        return Reply(500) if request.method == failing and request.path.endswith("/d") else mock_gcs.answer(request)

    mock_gcs.override = fail_on_one
    assert "500" in refusal(client.call, "resourceMove", source="home:///from", destination="home:///to")
    whole = "from" if failing == "PUT" else "to"
    assert [client.read(f"home:///{whole}/{name}").decode() for name in names] == names
    if failing == "PUT":
        refusal(client.names, "home:///to", code=NOT_FOUND)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_from_the_bucket_is_not_followed(homes, gcs, mock_gcs, status):
    client = homes(gcs).start().connect()
    client.write("home:///a", b"kept")
    with Mock() as elsewhere:
        redirect = Reply(status, headers={"Location": f"{elsewhere.url}/homes/a"})
        for method, call in [
            ("GET", lambda: client.read("home:///a")),
            ("PUT", lambda: client.write("home:///a", b"new")),
            ("DELETE", lambda: client.call("resourceDelete", uri="home:///a")),
        ]:
            mock_gcs.override = lambda asked, only=method: redirect if asked.method == only else mock_gcs.answer(asked)
            assert str(status) in refusal(call)
        assert elsewhere.requests == []


def test_an_error_that_quotes_the_token_is_cut_to_its_code(homes, gcs, mock_gcs):
    client = homes(gcs).start().connect()
    error = "<Error><Code>AccessDenied</Code><Message>{}</Message></Error>"
    mock_gcs.override = lambda request: Reply(403, error.format(request.headers["Authorization"]).encode())
    assert "AccessDenied" in refusal(client.read, "home:///a")


@pytest.mark.parametrize(
    ("ignores", "reason"),
    [
        (lambda method, wanted: wanted == "0", "a second If-None-Match"),
        (lambda method, wanted: wanted != "0", "a stale If-Match"),
    ],
    ids=["create", "update"],
)
def test_a_bucket_that_ignores_a_condition_is_refused(homes, gcs, mock_gcs, ignores, reason):
    mock_gcs.ignores = ignores
    assert reason in refusal_to_start(homes(gcs))
    assert mock_gcs.objects == {}


def test_a_check_leaves_nothing_in_a_bucket(homes, gcs, mock_gcs):
    homes(gcs).alcove("serve", "--check")
    assert mock_gcs.objects == {}


def test_a_teams_folder_that_is_left_in_an_encrypted_bucket_is_warned_of(homes, gcs):
    daemon = homes(gcs, "a dummy password", log="warn").start()
    daemon.connect().write("home://web/plan", b"")
    assert "web is still there" in daemon.alcove("team", "add", "web", "--users", "users.json").stderr
    assert daemon.alcove("team", "add", "ops", "--users", "users.json").stderr == ""


def test_the_probe_warns_of_minio_and_not_of_azurite(homes, s3, azure):
    warning = "ignores If-Match on a delete and If-Match on a missing object; Alcove checks first"
    assert warning in homes(s3, log="warn").alcove("serve", "--check").stderr
    assert "ignores" not in homes(azure, log="warn").alcove("serve", "--check").stderr


def test_a_bucket_that_cannot_be_used_stops_the_start(homes, s3, azure):
    def refusal_of(store, credential=None, **table):
        table = {key: value for key, value in (store.table | table).items() if value}
        return refusal_to_start(homes(Store(store.name, table, credential or store.credential)))

    assert "no such bucket" in refusal_of(s3, url=f"{s3.table['url']}-missing")
    assert "SignatureDoesNotMatch" in refusal_of(s3, lambda: s3.credential() | {"secret_access_key": f"not-{SECRET}"})
    assert "no user, password or query" in refusal_of(s3, url=s3.table["url"].replace("//", f"//:{SECRET}@"))
    assert "certificate" in refusal_of(azure, ca_file=None)


def test_a_store_of_a_newer_format_is_refused(homes, directory, tmp_path):
    daemon = homes(directory)
    daemon.start().stop()
    assert (tmp_path / "homes/alcove-format").read_text() == "1\n"
    (tmp_path / "homes/alcove-format").write_text("2\n")
    assert "upgrade Alcove" in refusal_to_start(daemon)
