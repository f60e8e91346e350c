"""The history on every store. `tests/e2e/history` has the rules that do not depend on the store."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from bucket_proxy import FaultProxy, Proxy
from harness import eventually
from stores import HOME, JOBS, PART, PASSWORD, refusal


def now():
    return datetime.now(UTC).isoformat()


def tree(client, uri):
    """Returns the content of each file below `uri`, and a dictionary for each folder."""
    found = {}
    for entry in client.call("resourceList", uri=uri)["entries"]:
        read = tree if entry["type"] == "directory" else type(client).read
        found[entry["name"]] = read(client, f"{uri}/{entry['name']}")
    return found


def damage_and_restore(daemon):
    client = daemon.connect()
    top = "home://web/site"
    (daemon.folder / "large").write_bytes(os.urandom(PART + 1))
    for folder in ["docs/empty", "moved", "merged", "other"]:
        client.call("resourceMkdir", uri=f"{top}/{folder}")
    for name in ["docs/a", "docs/b", "moved/c", "merged/d", "other/d", "plan", "twin", "becomes-folder"]:
        client.write(f"{top}/{name}", name.encode())
    daemon.ctl("cp", "large", f"{top}/large")
    client.call("alcove/setAttributes", uri=f"{top}/large", executable=True, modifiedMs=1_700_000_000_123)
    before = tree(client, top)
    time = now()

    client.write(f"{top}/plan", b" appended", mode="append")
    daemon.ctl("put", f"{top}/large", input="small")
    client.call("alcove/setAttributes", uri=f"{top}/large", executable=False)
    client.call("resourceDelete", uri=f"{top}/docs", recursive=True)
    client.call("resourceCopy", source=f"{top}/other", destination=f"{top}/merged")
    client.call("resourceMove", source=f"{top}/moved", destination=f"{top}/away")
    client.call("resourceMove", source=f"{top}/away/c", destination=f"{top}/twin")
    client.call("resourceDelete", uri=f"{top}/becomes-folder")
    client.call("resourceMkdir", uri=f"{top}/becomes-folder")
    client.write(f"{top}/becomes-folder/new", b"new")
    damaged = tree(client, top)

    restored = json.loads(daemon.ctl("--json", "restore", top, "--at", time).stdout)
    assert tree(client, top) == before
    daemon.ctl("sync", top, "back")
    assert os.access(daemon.folder / "back/large", os.X_OK)
    assert (daemon.folder / "back/large").stat().st_mtime_ns == 1_700_000_000_123_000_000

    daemon.ctl("restore", top, "--at", restored["undoAt"])
    assert tree(client, top) == damaged

    versions = client.call("alcove/listHistory", uri=f"{top}/plan")["versions"]
    contents = [client.read(f"{top}/plan?version={version['version']}") for version in versions[1:]]
    assert contents == [b"plan", b"plan appended", b"plan"]
    assert {version["written"]["by"] for version in versions} == {"operator"}


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
def test_a_folder_comes_back_as_it_was_and_that_can_be_undone(homes, store, password):
    damage_and_restore(homes(store.with_keys(history="1h"), password).start())


def test_the_same_with_faults(homes, s3, minio):
    with FaultProxy(minio, seed=20) as proxy:
        damage_and_restore(homes(proxy.before(s3).with_keys(history="1h")).start())


def test_each_version_that_two_daemons_replace_is_kept(homes, store):
    clients = [homes(store.with_keys(history="1h")).start().connect() for _ in range(2)]
    contents = [[b"%d-%d" % (writer, number) for number in range(15)] for writer in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda client, own: [client.write("home:///a", data) for data in own], clients, contents))

    versions = clients[0].call("alcove/listHistory", uri="home:///a")["versions"]
    queries = [f"?version={version['version']}" if "version" in version else "" for version in versions]
    assert sorted(clients[0].read(f"home:///a{query}") for query in queries) == sorted(contents[0] + contents[1])


@pytest.mark.parametrize("store", ["directory", "s3"], indirect=True)
def test_rclone_reads_the_current_files_where_they_were_and_the_old_ones_too(homes, store, rclone):
    client = homes(store.with_keys(history="1h"), PASSWORD).start().connect()
    client.write("home:///a", b"old")
    client.write("home:///a", b"new")

    assert rclone(store, None, "lsf", "-R", "--files-only", "homes:operator").stdout.split() == ["home/a"]
    assert rclone(store, None, "cat", "homes:operator/home/a").stdout == "new"
    assert rclone(store, None, "cat", "homes:alcove-history/operator/a").stdout == "old"


def test_under_crypt_the_bucket_is_not_told_who_wrote(homes, s3, minio):
    with Proxy(minio) as proxy:
        client = homes(proxy.before(s3).with_keys(history="1h"), PASSWORD).start().connect()
        for data in [b"old", b"new"]:
            client.write("home:///a", data)
        assert not any("operator" in f"{request.target} {request.headers}" for request in proxy.requests)


def test_a_delete_that_another_daemon_finishes_is_kept_under_its_author(homes, s3, minio):
    store = s3.with_keys(history="1h")
    with Proxy(minio) as proxy:
        victim = homes(proxy.before(store)).start()
        client = victim.connect()
        client.call("resourceMkdir", uri="home:///tree")
        for number in range(40):
            client.write(f"home:///tree/{number}", b"%d" % number)
        before = tree(client, "home:///tree")
        time = now()

        hold = proxy.hold(lambda request: request.method == "DELETE" and HOME in request.path)
        agent = victim.connect(victim.ctl("token", "create", "--name", "agent").stdout.strip())
        request = {"jsonrpc": "2.0", "id": 9, "method": "resourceDelete"}
        agent.socket.send(json.dumps(request | {"params": {"uri": "home:///tree", "recursive": True}}))
        hold.await_arrival()
        victim.kill()
        hold.drop()

    heir = homes(store).start()
    eventually(lambda: not minio.objects(s3.name, JOBS), "the job to be finished")
    client = heir.connect()
    assert client.names("home:///") == []
    versions = client.call("alcove/listHistory", uri="home:///tree")["versions"]
    assert {version["ended"]["token"] for version in versions} == {"agent"}
    heir.ctl("restore", "home:///tree", "--at", time)
    assert tree(client, "home:///tree") == before


def test_nothing_is_deleted_that_a_full_bucket_cannot_keep(homes, gcs):
    store = gcs.with_credential(gcs.credential() | {"headroom_bytes": 1002}).with_keys(history="1h")
    client = homes(store).start().connect()
    client.call("resourceMkdir", uri="home:///tree")
    client.write("home:///tree/a", bytes(600))

    assert "cannot be kept" in refusal(client.call, "resourceDelete", uri="home:///tree/a")
    assert "1 files, which stay" in refusal(client.call, "resourceDelete", uri="home:///tree", recursive=True)
    assert client.read("home:///tree/a") == bytes(600)
    client.write("home:///tree/b", b"no job is in the way")


def test_what_has_expired_is_pruned(homes, s3, minio):
    client = homes(s3.with_keys(history="3s")).start().connect()
    for data in [b"old", b"new"]:
        client.write("home:///a", data)
    assert len(minio.objects(s3.name, "alcove-history/")) == 1
    eventually(lambda: not minio.objects(s3.name, "alcove-history/"), "the old version to go")
    assert client.read("home:///a") == b"new"
