"""Daemons that follow the `policy:` rows in a bucket, through an outage too."""

import hashlib
import json

import pytest

from bucket_mocks import Reply
from bucket_proxy import Proxy
from harness import DENIED, Refused, eventually
from stores import Store, refusal


def denying(name):
    row = {"scope": "all", "kind": "resource", "effect": "deny", "match": {"uri": [f"file:///**/{name}"]}}
    return json.dumps(row).encode()


def reads(client, uri):
    try:
        client.read(uri)
    except Refused as error:
        assert error.code == DENIED, error
        return False
    return True


def is_on_policies(request):
    return "provider-policy" in request.path + request.query.get("prefix", "")


def is_listing(request):
    return is_on_policies(request) and "list-type" in request.query


def fail_on_policies(proxy):
    proxy.override = lambda request: Reply(403) if is_on_policies(request) else proxy.answer(request)


@pytest.fixture
def files(tmp_path):
    """The URIs of three files, by name."""
    for name in ("one", "two", "free"):
        (tmp_path / name).write_text(name)
    return {name: (tmp_path / name).as_uri() for name in ("one", "two", "free")}


@pytest.fixture
def team(homes):
    """`team(store)` makes a daemon with one person, whose token is "ana"."""

    def make(store):
        daemon = homes(store, log="info")
        daemon.config.write_text(f'users = "users.json"\n{daemon.config.read_text()}')
        digest = hashlib.sha256(b"ana").hexdigest()
        ana = {"id": "ana", "roles": ["reader"], "token": f"sha256:{digest}"}
        (daemon.folder / "users.json").write_text(json.dumps({"roles": {"reader": ["file:read"]}, "users": [ana]}))
        return daemon

    return make


def test_a_daemon_follows_the_rows_on_minio_through_an_outage(team, minio, s3, files):
    writer = team(s3).start().connect()
    with Proxy(minio) as proxy:
        follower = team(Store(s3.name, s3.table | {"url": f"{proxy.url}/{s3.name}"}, s3.credential)).start()
        ana = follower.connect("ana")
        writer.write("policy://one", denying("one"))
        eventually(lambda: not reads(ana, files["one"]), "the row to bind")

        # While nothing changes, a poll is one listing, and nobody is charged for it.
        before = len(proxy.answered)
        eventually(lambda: sum(map(is_listing, proxy.answered[before:])) >= 2, "two polls")
        assert all(is_listing(request) for request in proxy.answered[before:] if is_on_policies(request))
        assert not any('"policy"' in ledger.read_text() for ledger in follower.data_dir.glob("usage/*.jsonl"))

        # The last known rows bind through the outage.
        fail_on_policies(proxy)
        eventually(lambda: "what was last known binds" in follower.log, "a poll to fail")
        writer.write("policy://two", denying("two"))
        assert not reads(ana, files["one"])
        assert reads(ana, files["free"])

        # After a restart none are known, so only the operator is served.
        follower.stop()
        ana = follower.start().connect("ana")
        assert "cannot read its policies" in refusal(ana.read, files["free"], code=DENIED)
        assert reads(follower.connect(), files["free"])

        proxy.override = None
        eventually(lambda: reads(ana, files["free"]), "the recovery")
        assert not reads(ana, files["one"])
        assert not reads(ana, files["two"])

        # A poll that hangs does not hold up a shutdown: it is not even given up first.
        hold = proxy.hold(is_listing)
        eventually(hold.arrived.is_set, "a poll to be held")
        follower.stop()
        proxy.release_all()
        assert "took more than" not in follower.log
        assert follower.log.count("the policies cannot be read") == 2


def test_a_rewrite_of_the_same_size_is_followed_on_every_store(team, store, files):
    writer = team(store).start().connect()
    writer.write("policy://p", denying("one"))
    ana = team(store).start().connect("ana")
    assert not reads(ana, files["one"])

    writer.write("policy://p", denying("two"))

    eventually(lambda: not reads(ana, files["two"]), "the new row to bind")
    assert reads(ana, files["one"])


def test_rows_are_not_read_again_where_a_listing_gives_no_version(team, gcs, mock_gcs):
    team(gcs).start().connect().write("policy://p", denying("one"))

    def last_two_requests_are_listings():
        requests = [request for request in mock_gcs.requests if is_on_policies(request)]
        assert any(request.path.endswith("/p.json") for request in requests)
        return all(map(is_listing, requests[-2:]))

    eventually(last_two_requests_are_listings, "a poll that reads no row")
