"""What real clouds do that an emulator does not, and what each call costs there."""

import gzip
import os
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from bucket_mocks import SECRET, Reply
from bucket_proxy import FaultProxy, Proxy, error
from harness import CONFLICT, DENIED, EXISTS, INVALID, NOT_FOUND, Refused, eventually
from stores import HOME, PART, PASSWORD, refusal, refusal_to_start
from test_stores import assert_suite_passes, bridge

SEED = int(os.environ.get("ALCOVE_SEED", "20"))


@pytest.fixture(params=["s3", "azure"])
def served(request):
    """A store, and the real server that holds it."""
    server = request.getfixturevalue("minio" if request.param == "s3" else "azurite")
    return request.getfixturevalue(request.param), server


@pytest.fixture
def proxy(minio):
    with Proxy(minio) as server:
        yield server


def once(matches, act, otherwise):
    """Returns an override that has `act` answer the first request that `matches`."""
    pending = [True]

    def answer(request):
        if pending and matches(request):
            pending.clear()
            return act(request)
        return otherwise(request)

    return answer


def is_put_of(name):
    return lambda request: request.method == "PUT" and request.path.endswith(f"/{name}")


def put_foreign(minio, store, path, body=b""):
    assert minio.signed("PUT", quote(f"/{store.name}/{HOME}{path}"), body=body)[0] == 200


def test_the_behaviour_suite_with_faults(homes, served):
    store, server = served
    with FaultProxy(server, SEED) as proxy:
        daemon = homes(proxy.before(store).with_keys(history="1h")).start()

        def has_met_every_fault():
            assert_suite_passes(daemon, "home:///")
            return set(proxy.faults) >= set(FaultProxy.KINDS)

        eventually(has_met_every_fault, "each kind of fault")


def test_with_faults_two_daemons_lose_and_double_nothing(homes, served):
    store, server = served
    with FaultProxy(server, SEED, share=0.15) as proxy:
        daemons = [homes(proxy.before(store)).start() for _ in range(2)]
        clients = [daemon.connect() for daemon in daemons]
        rounds = range(25)

        def work(writer):
            created = []
            for number in rounds:
                clients[writer].write("home:///log", f"{writer}-{number}\n".encode(), mode="append")
                try:
                    clients[writer].write(f"home:///{number}", b"%d" % writer, createOnly=True)
                    created.append(number)
                except Refused as refused:
                    assert refused.code == EXISTS, refused
            return created

        with ThreadPoolExecutor(2) as pool:
            created = list(pool.map(work, [0, 1]))
        log = clients[0].read("home:///log").decode().split()
        assert sorted(log) == sorted(f"{writer}-{number}" for writer in [0, 1] for number in rounds)
        assert sorted(created[0] + created[1]) == list(rounds)
        assert [number for number in rounds if clients[0].read(f"home:///{number}") == b"0"] == created[0]


def test_large_files_with_faults(homes, served):
    store, server = served
    content = os.urandom(2 * PART + 1)
    with FaultProxy(server, SEED, share=0.25) as proxy:
        daemon = homes(proxy.before(store)).start()
        (daemon.folder / "large").write_bytes(content)
        for number in range(3):
            daemon.ctl("cp", "large", f"home:///{number}")
            daemon.ctl("mv", f"home:///{number}", "home:///moved")
            assert daemon.ctl("cat", "home:///moved", text=False).stdout == content
        assert daemon.connect().names("home:///") == ["moved"]


@pytest.mark.parametrize("has_landed", [True, False])
def test_an_append_with_no_answer_is_there_once_after_others_have_followed(homes, s3, proxy, has_landed):
    client = homes(proxy.before(s3)).start().connect()
    other = homes(s3).start().connect()
    client.write("home:///log", b"0")

    def let_others_follow(request):
        if has_landed:
            proxy.forward(request)
        for digit in [b"2", b"3"]:
            other.write("home:///log", digit, mode="append")

    proxy.override = once(is_put_of("log"), let_others_follow, proxy.forward)
    client.write("home:///log", b"1", mode="append")
    assert client.read("home:///log") == (b"0123" if has_landed else b"0231")


def test_a_write_says_so_if_another_program_has_hidden_its_outcome(homes, s3, proxy, minio):
    client = homes(proxy.before(s3)).start().connect()
    client.write("home:///log", b"0")
    proxy.override = once(is_put_of("log"), lambda _: put_foreign(minio, s3, "log", b"theirs"), proxy.forward)
    assert "may or may not have been written" in refusal(client.write, "home:///log", b"1", mode="append")
    assert client.read("home:///log") == b"theirs"


def test_a_create_with_no_answer_is_not_taken_for_a_rivals_of_the_same_bytes(homes, s3, proxy):
    client = homes(proxy.before(s3)).start().connect()
    other = homes(s3).start().connect()
    proxy.override = once(is_put_of("lock"), lambda _: other.write("home:///lock", b"x"), proxy.forward)
    refusal(client.write, "home:///lock", b"x", createOnly=True, code=EXISTS)


def test_a_create_with_no_answer_is_not_doubled_after_many_have_followed(homes, s3, proxy):
    client = homes(proxy.before(s3)).start().connect()
    other = homes(s3).start().connect()

    def let_others_follow(request):
        proxy.forward(request)
        for _ in range(30):
            other.write("home:///log", b".", mode="append")

    proxy.override = once(is_put_of("log"), let_others_follow, proxy.forward)
    assert "may or may not have been written" in refusal(client.write, "home:///log", b"1", mode="append")
    assert client.read("home:///log").count(b"1") == 1


def is_delete(request):
    return request.method == "DELETE"


def test_a_delete_with_no_answer_spares_the_next_file_of_that_name(homes, served):
    store, server = served
    with Proxy(server) as proxy:
        client = homes(proxy.before(store)).start().connect()
        other = homes(store).start().connect()
        client.write("home:///a", b"old")
        assert other.read("home:///a") == b"old"

        def delete_and_create(request):
            proxy.forward(request)
            other.write("home:///a", b"new")

        proxy.override = once(is_delete, delete_and_create, proxy.forward)
        client.call("resourceDelete", uri="home:///a")
        assert client.read("home:///a") == b"new"


def test_a_delete_that_fails_once_removes_a_folder_that_was_made_again(homes, s3, proxy):
    client = homes(proxy.before(s3)).start().connect()
    other = homes(s3).start().connect()
    client.call("resourceMkdir", uri="home:///a")
    other.call("resourceDelete", uri="home:///a")
    other.call("resourceMkdir", uri="home:///a")

    proxy.override = once(is_delete, lambda _: error(503, "SlowDown"), proxy.forward)
    client.call("resourceDelete", uri="home:///a")
    assert client.names("home:///") == []


def test_a_folder_that_another_program_marked_is_made_again_through_a_fault(homes, s3, proxy, minio):
    put_foreign(minio, s3, "a/.alcove-dir")
    client = homes(proxy.before(s3)).start().connect()
    proxy.override = once(is_put_of(".alcove-dir"), lambda _: error(503, "SlowDown"), proxy.forward)
    client.call("resourceMkdir", uri="home:///a")
    assert client.names("home:///") == ["a"]


def test_a_look_that_is_refused_has_its_cause(homes, s3, proxy):
    client = homes(proxy.before(s3)).start().connect()
    proxy.override = lambda _: error(400, "ExpiredToken")
    assert "ExpiredToken" in refusal(client.call, "resourceResolve", uri="home:///a")


def test_gcs_gives_a_compressed_object_as_it_is_stored(homes, gcs, mock_gcs):
    mock_gcs.store(f"{HOME}page", gzip.compress(b"text"), {})

    def decompress_unless_accepted(request):
        reply = mock_gcs.answer(request)
        if request.path.endswith("/page") and request.headers["Accept-Encoding"] != "gzip":
            reply.body = gzip.decompress(reply.body)
        return reply

    mock_gcs.override = decompress_unless_accepted
    client = homes(gcs).start().connect()
    content = client.read("home:///page")
    assert gzip.decompress(content) == b"text"
    assert client.call("resourceResolve", uri="home:///page")["size"] == len(content)


def test_azure_moves_a_file_whose_url_is_too_long_for_a_copy(homes, azure, azurite):
    with Proxy(azurite) as proxy:

        def with_limit(request):
            is_too_long = len(request.headers.get("x-ms-copy-source", "")) > 2048
            return error(400, "InvalidHeaderValue") if is_too_long else proxy.forward(request)

        proxy.override = with_limit
        client = homes(proxy.before(azure)).start().connect()
        folder = "home:///" + "/".join([quote("é" * 120)] * 3)
        client.call("resourceMkdir", uri=folder)
        client.write(f"{folder}/a", b"kept")
        client.call("resourceMove", source=f"{folder}/a", destination="home:///b")
        assert client.read("home:///b") == b"kept"


@pytest.mark.parametrize("code", ["ConditionalRequestConflict", "OperationAborted"])
def test_a_409_on_a_create_is_tried_again(homes, s3, proxy, code):
    client = homes(proxy.before(s3)).start().connect()
    proxy.override = once(is_put_of("a"), lambda _: error(409, code), proxy.forward)
    client.write("home:///a", b"new", createOnly=True)
    assert client.read("home:///a") == b"new"


def test_a_retry_waits_for_as_long_as_the_bucket_asks(homes, gcs, mock_gcs):
    client = homes(gcs).start().connect()
    times = []

    def throttle_once(request):
        if is_put_of("a")(request):
            times.append(time.monotonic())
            if len(times) == 1:
                return error(429, "TooManyRequests", **{"Retry-After": "2"})
        return mock_gcs.answer(request)

    mock_gcs.override = throttle_once
    client.write("home:///a", b"new")
    assert len(times) == 2 and times[1] - times[0] >= 2


@pytest.mark.parametrize("failing", ["PUT", "DELETE"])
def test_one_503_does_not_stop_a_move(homes, s3, proxy, minio, failing):
    for number in range(200):
        put_foreign(minio, s3, f"from/{number}", b"%d" % number)
    before = minio.objects(s3.name, f"{HOME}from/")
    client = homes(proxy.before(s3)).start().connect()

    def matches(request):
        return request.method == failing and request.path.endswith("/150")

    proxy.override = once(matches, lambda _: error(503, "SlowDown"), proxy.forward)
    client.call("resourceMove", source="home:///from", destination="home:///to")
    assert minio.objects(s3.name, HOME) == {f"to/{name}": digest for name, digest in before.items()}


def test_one_write_a_second_to_a_key_is_waited_for(homes, gcs, mock_gcs):
    last_write = {}

    def throttle(request):
        if request.method in ("PUT", "DELETE"):
            if time.monotonic() - last_write.get(request.path, 0) < 1:
                return error(429, "TooManyRequests")
            last_write[request.path] = time.monotonic()
        return mock_gcs.answer(request)

    mock_gcs.override = throttle
    client = homes(gcs, timeout="10s").start().connect()
    for digit in b"1234":
        client.write("home:///log", bytes([digit]), mode="append")
    client.call("resourceMove", source="home:///log", destination="home:///moved")
    assert client.read("home:///moved") == b"1234"


def lacks_conditional(method, proxy):
    def answer(request):
        is_conditional = "If-Match" in request.headers or "If-None-Match" in request.headers
        return error(501, "NotImplemented") if request.method == method and is_conditional else proxy.forward(request)

    return answer


def test_a_bucket_with_no_conditional_write_stops_the_start(homes, s3, proxy, minio):
    proxy.override = lacks_conditional("PUT", proxy)
    assert "no conditional write" in refusal_to_start(homes(proxy.before(s3)))
    assert minio.objects(s3.name, "") == {}


def test_a_bucket_with_no_conditional_delete_works(homes, s3, proxy):
    proxy.override = lacks_conditional("DELETE", proxy)
    daemon = homes(proxy.before(s3)).start()
    assert_suite_passes(daemon, "home://web/")
    assert "ignores If-Match on a delete" in daemon.log

    stale = bridge(daemon, "write", path="a", data="MQ==", **{"if": "any"})
    bridge(daemon, "write", path="a", data="Mg==", **{"if": "any"})
    assert bridge(daemon, "delete", path="a", **{"if": stale})["error"]["code"] == CONFLICT


def test_a_write_that_outlasts_the_providers_timeout_succeeds(homes, s3, proxy):
    client = homes(proxy.before(s3), timeout="3s").start().connect()
    proxy.override = once(is_put_of("a"), lambda request: time.sleep(4) or proxy.forward(request), proxy.forward)
    client.write("home:///a", b"slow")
    assert client.read("home:///a") == b"slow"


def test_another_programs_key_is_passed_over(homes, s3, minio):
    put_foreign(minio, s3, "in/Icon\r")
    put_foreign(minio, s3, "in/a", b"kept")
    put_foreign(minio, s3, "only/\x01")
    daemon = homes(s3).start()
    client = daemon.connect()

    assert client.names("home:///") == ["in", "only"]
    assert (client.names("home:///in"), client.names("home:///only")) == (["a"], [])
    client.write("home:///new", b"")
    client.call("resourceMove", source="home:///in", destination="home:///out")
    assert client.read("home:///out/a") == b"kept"
    assert list(minio.objects(s3.name, f"{HOME}out/")) == [".alcove-dir", "a"]
    daemon.stop()
    assert daemon.log.count(r'in/Icon\r" can be no file') == 1


def test_keys_that_no_url_reaches_are_passed_over(homes, gcs, mock_gcs):
    for key in ["in//a", "in/../b", "in/./c", "in/" + "n" * 300, "in/good"]:
        mock_gcs.store(HOME + key, b"x", {})
    daemon = homes(gcs).start()
    client = daemon.connect()
    assert client.names("home:///in") == ["good"]
    assert daemon.ctl("find", "home:///in").stdout.split() == ["home:///in/good"]
    client.call("resourceDelete", uri="home:///in", recursive=True)
    assert sum(key.startswith(HOME) for key in mock_gcs.objects) == 4


@pytest.mark.parametrize("history", [{}, {"history": "1h"}], ids=["plain", "history"])
def test_a_consoles_empty_object_is_a_folder(homes, s3, minio, history):
    for key in ["trip/", "trip/photo", "trip/empty/", "alone/"]:
        put_foreign(minio, s3, key)
    daemon = homes(s3.with_keys(**history)).start()
    client = daemon.connect()

    def tree(top):
        return [(file["path"], file["kind"]) for file in bridge(daemon, "list", folder=top, recursive=True)["files"]]

    assert tree("trip") == [("trip/empty", "directory"), ("trip/photo", "file")]
    assert client.names("home:///alone") == []
    refusal(client.write, "home:///alone", b"", code=DENIED)
    client.call("resourceCopy", source="home:///trip", destination="home:///copy")
    client.call("resourceMove", source="home:///trip", destination="home:///moved")
    client.call("resourceDelete", uri="home:///alone")

    assert client.names("home:///") == ["copy", "moved"]
    for top in ["copy", "moved"]:
        assert tree(top) == [(f"{top}/empty", "directory"), (f"{top}/photo", "file")]


def test_azure_takes_no_name_that_ends_in_a_dot(homes, azure):
    daemon = homes(azure).start()
    client = daemon.connect()
    client.write("home:///notes", b"kept")
    assert "end in a dot" in refusal(client.write, "home:///notes.", b"other", code=INVALID)
    assert "end in a dot" in refusal(client.call, "resourceMkdir", uri="home:///a./b", code=INVALID)
    assert "end in a dot" in refusal(client.read, "home://web./a", code=INVALID)
    daemon.stop()

    daemon.flags = ["--users", "users.json"]
    token = daemon.alcove("user", "add", "ana.", "--role", "admin", "--token", *daemon.flags).stdout.split()[-1]
    assert "end in a dot" in refusal(daemon.start().connect(token).names, "home:///", code=INVALID)


def test_azure_with_real_folders_stops_the_start(homes, azure, azurite):
    with Proxy(azurite) as proxy:
        folders = set()

        def with_real_folders(request):
            if request.method == "PUT":
                folders.add(request.path.rpartition("/")[0])
            if request.path in folders and request.method == "HEAD":
                return Reply(200, headers={"ETag": '"0x1"', "x-ms-meta-hdi_isfolder": "true"})
            return proxy.forward(request)

        proxy.override = with_real_folders
        assert "hierarchical namespace" in refusal_to_start(homes(proxy.before(azure)))


@pytest.mark.parametrize("store", ["directory", "s3"], indirect=True)
def test_crypt_takes_no_folder_that_rclone_would_skip(homes, store):
    client = homes(store, PASSWORD).start().connect()
    stamped = "home:///b-v2024-01-02-030405-000"
    client.call("resourceMkdir", uri="home:///a")
    assert "stamp" in refusal(client.call, "resourceMkdir", uri=stamped, code=INVALID)
    for method in ["resourceMove", "resourceCopy"]:
        assert "stamp" in refusal(client.call, method, source="home:///a", destination=stamped, code=INVALID)
    assert client.names("home:///") == ["a"]


@pytest.mark.parametrize("store", ["directory", "s3"], indirect=True)
def test_a_tree_of_more_than_a_listing_holds_is_moved_and_deleted(homes, store):
    client = homes(store, limits="entries = 5").start().connect()
    client.call("resourceMkdir", uri="home:///a")
    for number in range(12):
        client.write(f"home:///a/{number}", b"x")
    client.call("resourceMove", source="home:///a", destination="home:///b")
    assert client.read("home:///b/11") == b"x"
    client.call("resourceDelete", uri="home:///b", recursive=True)
    assert client.names("home:///") == []


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
def test_a_copy_stays_in_the_bucket(homes, served, password):
    store, server = served
    content = os.urandom(1 << 20)
    with Proxy(server) as proxy:
        client = homes(proxy.before(store).with_keys(history="1h"), password).start().connect()
        client.call("resourceMkdir", uri="home:///a")
        client.write("home:///a/large", content)
        bodies = []

        def measure(request):
            reply = proxy.forward(request)
            bodies.append(len(request.body) + (0 if request.method == "HEAD" else len(reply.body)))
            return reply

        proxy.override = measure
        client.call("resourceCopy", source="home:///a/large", destination="home:///a/twin")
        client.call("resourceCopy", source="home:///a", destination="home:///b")
        client.call("resourceMove", source="home:///b", destination="home:///c")
        client.call("resourceDelete", uri="home:///a", recursive=True)
        assert max(bodies) < 10_000
        assert client.read("home:///c/twin") == content


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
@pytest.mark.parametrize("top", ["home:///", "home://web/"])
def test_a_new_file_costs_three_requests(homes, served, top, password):
    store, server = served
    with Proxy(server) as proxy:
        daemon = homes(proxy.before(store).with_keys(history="1h"), password).start()
        client = daemon.connect()
        client.call("resourceMkdir", uri=f"{top}a/b/c")
        (daemon.folder / "photo").write_bytes(bytes(1 << 20))

        def cost(call, *arguments, **options):
            proxy.requests.clear()
            call(*arguments, **options)
            return len(proxy.requests)

        assert cost(client.write, f"{top}top", b"new") == 3
        assert cost(client.write, f"{top}a/b/c/once", b"new", createOnly=True) == 3
        assert cost(daemon.ctl, "put", f"{top}a/b/c/photo", "photo") == 3
        assert cost(lambda: [client.write(f"{top}a/b/{number}", b"new") for number in range(120)]) <= 3 * 120 + 1

        # None of the checks has gone with the requests.
        refusal(client.write, f"{top}a/b/c", b"", code=DENIED)
        refusal(client.write, f"{top}a/missing/new", b"", code=NOT_FOUND)
        refusal(client.write, f"{top}top/new", b"", code=NOT_FOUND)
        client.call("resourceDelete", uri=f"{top}a/b", recursive=True)
        refusal(client.write, f"{top}a/b/new", b"", code=NOT_FOUND)


def test_the_log_has_the_stores_own_words_and_a_person_no_address(homes, s3, proxy):
    daemon = homes(proxy.before(s3).with_keys(prefix="private")).start()
    client = daemon.connect()
    words = f"<Error><Code>AccessDenied</Code><Message>No s3:GetObject on {s3.name}\nfor testkey</Message></Error>"

    messages = []
    for reply in [Reply(403, words.encode(), {"x-amz-request-id": "R1"}), Reply(200, b"<Key>operator/</Key>"), None]:
        proxy.override = lambda _, reply=reply: reply
        messages.append(refusal(client.names, "home:///a"))
    assert "AccessDenied" in messages[0]
    for private in [s3.name, "127.0.0.1", str(proxy.server_port), "private", "operator/", "testkey", SECRET]:
        assert private not in " ".join(messages)

    expected = rf"No s3:GetObject on {s3.name}\nfor [secret] (request id: R1)"
    eventually(lambda: expected in daemon.log, "the cause in the log")
