"""Behaviour that every store must have, on a directory, Azurite, MinIO, and a mock of Google Cloud Storage."""

import base64
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from harness import CONFLICT, EXISTS, NOT_FOUND, TIMEOUT, Refused, eventually
from stores import PASSWORD, refusal


def assert_suite_passes(daemon, root):
    verdicts = daemon.suite(root)
    assert verdicts
    unproven = {verdict["case"]: verdict["outcome"] for verdict in verdicts if verdict["outcome"] != "pass"}
    assert unproven == {"each_sample_is_read": "skipped", "each_sample_is_read_in_ranges": "skipped"}


def bridge(daemon, action, **fields):
    return json.loads(daemon.ctl("bridge", json.dumps({"action": action} | fields), check=False).stdout)


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
def test_the_behaviour_suite(homes, store, password):
    assert_suite_passes(homes(store, password).start(), "home:///")


def test_the_behaviour_suite_in_a_team_on_azurite_while_tokens_expire(homes, azure, azurite, tokens):
    tokens.life = 15
    daemon = homes(azure).start()

    def count_expired():
        assert_suite_passes(daemon, "home://web/")
        return sum(azurite.status("GET", f"{azure.name}/alcove-format", token) == 403 for token in list(tokens.tokens))

    eventually(lambda: count_expired() >= 2, "Azurite to refuse two tokens that the daemon has used")
    assert_suite_passes(daemon, "home://web/")


def test_names_are_stored_as_they_are(homes, store):
    daemon = homes(store).start()
    names = [
        "a b",
        "100%",
        "%41",
        "a+b",
        "q?x=1&y",
        "#1",
        "<&>'\"",
        "café ☕",
        "back\\slash",
        ".hidden",
        "a;b,c=d",
        "*",
    ]
    if store.table["store"] == "azure":
        names.remove("back\\slash")
        assert "backslash" in bridge(daemon, "mkdir", path="back\\slash")["error"]["message"]
    for name in names:
        data = base64.b64encode(name.encode()).decode()
        version = bridge(daemon, "write", path=f"{name}/{name}", data=data, **{"if": "absent"})["version"]
        assert bridge(daemon, "read", path=f"{name}/{name}") == {"data": data, "version": version}
        assert [file["path"] for file in bridge(daemon, "list", folder=name)["files"]] == [f"{name}/{name}"]
        assert bridge(daemon, "delete", path=f"{name}/{name}", **{"if": {"version": version}}) == {"deleted": True}
        assert bridge(daemon, "read", path=f"{name}/{name}") == {"missing": True}
    assert daemon.connect().names("home:///") == sorted(names)


def test_a_stale_version_neither_writes_nor_deletes(homes, store):
    daemon = homes(store).start()

    def index(action, condition, **fields):
        return bridge(daemon, f"index-{action}", name="words/manifest.json", **{"if": condition}, **fields)

    first = index("put", "absent", data="MQ==")
    second = index("put", first, data="Mg==")
    assert index("put", "absent", data="Mw==")["error"]["code"] == EXISTS
    assert index("put", first, data="Mw==")["error"]["code"] == CONFLICT
    assert index("delete", first)["error"]["code"] == CONFLICT
    assert bridge(daemon, "index-get", name="words/manifest.json") == second | {"data": "Mg=="}
    assert index("delete", second) == index("delete", second) == {"deleted": True}
    assert index("put", second, data="Mw==")["error"]["code"] == CONFLICT
    assert bridge(daemon, "index-list", engine="words") == {"files": []}


def test_a_listing_spans_pages(homes, s3, minio):
    names = [f"{number:04}" for number in range(1010)]
    for name in names:
        assert minio.signed("PUT", f"/{s3.name}/operator/home/{name}")[0] == 200
    assert homes(s3).start().connect().names("home:///") == names


def test_two_daemons_lose_and_double_no_append(homes, store):
    daemons = [homes(store).start() for _ in range(2)]
    clients = [daemon.connect() for daemon in daemons for _ in range(2)]
    lines = [[f"{writer}-{number}" for number in range(25)] for writer in range(len(clients))]

    def append(client, own):
        for line in own:
            client.write("home:///log", f"{line}\n".encode(), mode="append")

    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(append, clients, lines))
    log = clients[0].read("home:///log").decode().split()
    assert [[line for line in log if line.startswith(f"{writer}-")] for writer in range(len(clients))] == lines
    assert len(log) == 100


def test_of_two_daemons_that_create_one_file_one_wins(homes, store):
    clients = [homes(store).start().connect() for _ in range(2)]

    def create(writer, uri):
        try:
            clients[writer].write(uri, b"%d" % writer, createOnly=True)
        except Refused as refused:
            return refused.code

    with ThreadPoolExecutor(2) as pool:
        for uri in (f"home:///{number}" for number in range(20)):
            outcomes = list(pool.map(create, [0, 1], [uri, uri]))
            assert set(outcomes) == {None, EXISTS}
            assert clients[0].read(uri) == b"%d" % outcomes.index(None)


def test_a_watch_sees_what_another_daemon_writes(homes, store):
    watcher, writer = (homes(store).start().connect() for _ in range(2))
    writer.call("resourceMkdir", uri="home://web/notes")
    watcher.watch("home://web/", recursive=True)
    uri = "home://web/notes/today"
    writer.write(uri, b"one")
    watcher.await_change("added", uri)
    writer.write(uri, b"two")
    watcher.await_change("updated", uri)
    writer.call("resourceDelete", uri=uri)
    watcher.await_change("deleted", uri)
    refusal(watcher.read, uri, code=NOT_FOUND)


class Writer:
    """Replaces one file with ever newer contents until its daemon dies."""

    def __init__(self, name):
        self.uri, self.answered, self.sent = f"home:///{name}", 0, 0

    def content(self, number):
        rng = random.Random(f"{self.uri} {number}")
        return b"%08d" % number + rng.randbytes(rng.randrange(200_000))

    def run(self, client, progress):
        with pytest.raises(ConnectionClosed):
            while True:
                self.sent += 1
                client.write(self.uri, self.content(self.sent))
                self.answered = self.sent
                progress.set()

    def check(self, client):
        found = client.read(self.uri)
        assert self.answered <= int(found[:8]) <= self.sent
        assert found == self.content(int(found[:8]))


@pytest.mark.parametrize(
    ("store", "password", "rounds"),
    [("directory", None, 12), ("directory", PASSWORD, 4), ("azure", None, 4), ("s3", None, 4)],
    ids=["directory", "directory-crypt", "azure", "s3"],
    indirect=["store"],
)
def test_kill_9_loses_no_answered_write_and_tears_nothing(homes, store, password, rounds):
    daemon, rng, writers = homes(store, password).start(), random.Random(9), [Writer(name) for name in "abc"]
    for _ in range(rounds):
        with ThreadPoolExecutor(len(writers)) as pool:
            progress = [threading.Event() for _ in writers]
            runs = pool.map(Writer.run, writers, [daemon.connect() for _ in writers], progress)
            are_under_way = all(event.wait(TIMEOUT) for event in progress)
            time.sleep(rng.uniform(0, 0.2))
            daemon.process.kill()
            list(runs)
        assert are_under_way
        daemon.stop()
        client = daemon.start().connect()
        for writer in writers:
            writer.check(client)
        assert client.names("home:///") == ["a", "b", "c"]
