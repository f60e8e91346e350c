"""The storage credential: how it is refreshed, how it ends, and how many bytes it allows to be written."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bucket_mocks import SECRET, Mock, Reply
from harness import NOT_FOUND, Refused, eventually
from stores import PASSWORD, Store, refusal, refusal_to_start


def saved(daemon):
    return json.loads((daemon.folder / "credential.json").read_text())


def succeeds(call, *arguments):
    try:
        call(*arguments)
    except Refused as refused:
        assert SECRET not in refused.message
        return False
    return True


def with_credential(store, **fields):
    return Store(store.name, store.table, lambda: store.credential() | fields)


def test_it_is_refreshed_once_two_thirds_of_its_life_have_passed(homes, gcs, tokens):
    tokens.life = 12
    homes(with_credential(gcs, expires=0)).start()
    eventually(lambda: len(tokens.refreshed_at) >= 2, "a second refresh")
    # A token's life is counted from when the daemon asked for it, a little before the service answered.
    assert tokens.refreshed_at[1] - tokens.refreshed_at[0] > 6


def test_a_rotated_refresh_token_survives_a_restart(homes, azure, tokens):
    daemon = homes(with_credential(azure, expires=0))
    first = saved(daemon)
    daemon.start().connect().write("home:///a", b"kept")
    daemon.process.kill()
    daemon.stop()
    second, file = saved(daemon), daemon.folder / "credential.json"
    assert tokens.grants == {second["refresh_token"]} != {first["refresh_token"]}
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text(json.dumps(second | {"expires": 0}))
    assert daemon.start().connect().read("home:///a") == b"kept"
    assert len(tokens.refreshed_at) == len(tokens.requests) == 2


def test_calls_near_its_end_wait_for_one_refresh(homes, gcs, mock_gcs, tokens):
    tokens.life = 15
    daemon = homes(gcs).start()
    clients = [daemon.connect() for _ in range(8)]

    def answer_from_afar(request):
        time.sleep(0.1)
        return mock_gcs.answer(request)

    def answer_after_expiry(request):
        tokens.life = 3600
        time.sleep(max(0, saved(daemon)["expires"] + 0.1 - time.time()))
        return tokens.answer(request)

    def list_until_refreshed(client):
        while saved(daemon)["expires"] < time.time() + 60:
            assert client.names("home:///") == []

    tokens.override, mock_gcs.override = answer_after_expiry, answer_from_afar
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(list_until_refreshed, clients))
    assert len({request.body for request in tokens.requests}) == len(tokens.requests)


@pytest.mark.parametrize("status", [400, 401])
def test_after_a_refused_refresh_it_serves_until_it_expires_and_a_new_file_revives_it(
    homes, gcs, mock_gcs, tokens, status
):
    tokens.life = 12
    daemon = homes(gcs).start()
    client = daemon.connect()
    tokens.override = lambda request: Reply(status, request.body)
    eventually(lambda: "credential has ended" in daemon.log, "the refusal")
    tokens.override = None
    refreshes = len(tokens.requests)
    client.write("home:///a", b"kept")

    time.sleep(saved(daemon)["expires"] + 0.1 - time.time())
    sent = len(mock_gcs.requests)
    assert "put a new one in its file" in refusal(client.read, "home:///a")
    assert "put a new one in its file" in refusal(client.write, "home:///a", b"")
    assert (len(tokens.requests), len(mock_gcs.requests)) == (refreshes, sent)

    (daemon.folder / "credential.json").write_text(json.dumps(tokens.credential()))
    assert client.read("home:///a") == b"kept"


def test_any_other_failure_of_a_refresh_passes(homes, gcs, tokens):
    tokens.life = 3
    daemon = homes(gcs).start()
    client = daemon.connect()
    with Mock() as elsewhere:
        failures = [
            Reply(307, headers={"Location": elsewhere.url}),
            None,
            Reply(200, json.dumps({"access_token": SECRET, "expires_in": SECRET}).encode()),
        ]
        tokens.override = lambda request: failures.pop(0) if failures else Reply(503, request.body)
        eventually(lambda: "credential: 503" in daemon.log and saved(daemon)["expires"] < time.time(), "its expiry")
        assert "cannot refresh the storage credential: 503" in refusal(client.names, "home:///")
        tokens.life, tokens.override = 3600, None
        eventually(lambda: succeeds(client.names, "home:///"), "service to return")
        assert elsewhere.requests == []


def test_the_old_token_serves_while_refreshes_fail(homes, gcs, tokens):
    daemon = homes(with_credential(gcs, expires=0))
    tokens.life = 12
    client = daemon.start().connect()
    tokens.override = lambda _: Reply(403)
    eventually(lambda: len(tokens.requests) >= 3, "two failed refreshes")
    assert client.names("home:///") == []


def test_a_write_past_its_room_is_refused_before_it_is_sent(homes, gcs, mock_gcs, tokens):
    # The marker of the store's format takes two bytes.
    client = homes(with_credential(gcs, headroom_bytes=1002)).start().connect()
    client.write("home:///a", bytes(600))
    mock_gcs.requests.clear()
    assert "needs 401 bytes, and its credential has room for 400" in refusal(client.write, "home:///b", bytes(401))
    assert "PUT" not in [request.method for request in mock_gcs.requests]

    mock_gcs.override = lambda request: Reply(403) if request.method == "PUT" else mock_gcs.answer(request)
    assert "403" in refusal(client.write, "home:///b", bytes(400))
    mock_gcs.override = None
    client.write("home:///b", bytes(400))
    assert "room for 0" in refusal(client.write, "home:///c", b"1")
    client.call("resourceDelete", uri="home:///a")
    assert client.names("home:///") == ["b"]


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
def test_the_record_of_a_job_takes_none_of_its_room(homes, gcs, password):
    # There is room for the file and one copy of it, but not for every save of a record as well.
    client = homes(with_credential(gcs, headroom_bytes=20_550), password).start().connect()
    client.call("resourceMkdir", uri="home:///from")
    client.write("home:///from/a", bytes(10_000))

    client.call("resourceMove", source="home:///from", destination="home:///to")
    assert "undone" in refusal(client.call, "resourceMove", source="home:///to", destination="home:///from")
    assert client.read("home:///to/a") == bytes(10_000)
    client.call("resourceDelete", uri="home:///to", recursive=True)

    assert client.names("home:///") == []


def test_a_full_bucket_on_azurite_has_room_again_when_a_refresh_says_so(homes, azure, tokens):
    tokens.life, tokens.headroom = 12, 0
    client = homes(azure, PASSWORD).start().connect()
    # The write is counted at its stored size, which includes crypt's header and tag.
    assert "the bucket is full: the write needs 148 bytes" in refusal(client.write, "home:///a", bytes(100))
    refusal(client.read, "home:///a", code=NOT_FOUND)
    tokens.headroom = 148
    eventually(lambda: succeeds(client.write, "home:///a", bytes(100)), "room")
    assert client.read("home:///a") == bytes(100)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"refresh_url": f"ftp://127.0.0.1/{SECRET}"}, "must be an https URL"),
        ({"expires": SECRET}, "expected JSON with token, expires"),
        ({SECRET: 1}, "expected JSON with token, expires"),
        ({"token": f"{SECRET}\n"}, "plain ASCII"),
        ({"expires": 0, "refresh_token": SECRET}, "credential has ended"),
    ],
    ids=["url", "type", "field", "token", "grant"],
)
def test_a_bad_one_stops_the_start_and_is_not_quoted(homes, gcs, fields, reason):
    assert reason in refusal_to_start(homes(with_credential(gcs, **fields)))
