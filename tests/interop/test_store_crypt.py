"""Encrypted stores, and their compatibility with rclone's crypt."""

import os
import random
from urllib.parse import quote

import pytest

from bucket_mocks import SECRET
from harness import INVALID, run
from stores import PASSWORD, refusal, refusal_to_start

BLOCK = 65_536
SIZES = [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 33 * BLOCK + 7]
NAMES = ["fifteen bytes..", "sixteen bytes...", "café ☕.txt", ".hidden", "100% <a&b>?", "n" * 143]


@pytest.fixture
def files():
    rng = random.Random(6)
    return {name: rng.randbytes(size) for name, size in zip(NAMES, SIZES, strict=True)}


@pytest.fixture
def rclone(tmp_path):
    """Runs rclone with `homes:` as a crypt remote over the store, and with none of the user's settings."""

    def call(store, salt, *arguments):
        settings = {"HOMES_TYPE": "crypt", "HOMES_REMOTE": store.table.get("path", f"bucket:{store.name}")}
        for key, secret in {"HOMES_PASSWORD": PASSWORD, "HOMES_PASSWORD2": salt}.items():
            settings |= {key: run("rclone", "obscure", secret).stdout.strip()} if secret else {}
        if store.credential:
            settings |= {f"BUCKET_{key.upper()}": value for key, value in store.credential().items()}
            settings |= {"BUCKET_TYPE": "s3", "BUCKET_PROVIDER": "Minio", "BUCKET_ENV_AUTH": "false"}
            settings |= {"BUCKET_ENDPOINT": store.table["url"].removesuffix(store.name), "BUCKET_REGION": "us-east-1"}
        env = {f"RCLONE_CONFIG_{key}": value for key, value in settings.items()}
        return run("rclone", *arguments, env=env | {"PATH": os.environ["PATH"], "HOME": str(tmp_path)})

    return call


def stored(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


each_store_and_salt = pytest.mark.parametrize(
    ("store", "salt"), [("directory", None), ("directory", f"{SECRET} salt"), ("s3", None)], indirect=["store"]
)


@each_store_and_salt
def test_rclone_reads_what_alcove_wrote(homes, store, salt, rclone, files, tmp_path):
    client = homes(store, PASSWORD, salt).start().connect()
    client.call("resourceMkdir", uri="home:///a/b")
    for name, data in files.items():
        client.write(f"home:///a/b/{quote(name)}", data)
    rclone(store, salt, "copy", "homes:operator/home/a/b", tmp_path / "copy")
    assert {path.name: data for path, data in stored(tmp_path / "copy").items()} == files | {".alcove-dir": b""}


@each_store_and_salt
def test_alcove_reads_what_rclone_wrote(homes, store, salt, rclone, files, tmp_path):
    (tmp_path / "source").mkdir()
    for name, data in files.items():
        (tmp_path / "source" / name).write_bytes(data)
    rclone(store, salt, "copy", tmp_path / "source", "homes:operator/home/a/b")
    client = homes(store, PASSWORD, salt).start().connect()
    assert sorted(client.names("home:///a/b")) == sorted(files)
    for name, data in files.items():
        assert client.read(f"home:///a/b/{quote(name)}") == data
        assert client.call("resourceResolve", uri=f"home:///a/b/{quote(name)}")["size"] == len(data)


def test_rclone_moves_plain_homes_from_a_disk_into_an_encrypted_bucket(homes, directory, s3, rclone):
    before = homes(directory).start()
    before.connect().call("resourceMkdir", uri="home://web/empty")
    before.connect().write("home:///a", b"moved")
    before.stop()
    rclone(s3, None, "copy", "--exclude", "/.drafts/**", directory.table["path"], "homes:")
    client = homes(s3, PASSWORD).start().connect()
    assert (client.read("home:///a"), client.names("home://web/")) == (b"moved", ["empty"])


def test_no_name_or_content_is_stored_in_the_clear(homes, gcs, mock_gcs):
    homes(gcs, PASSWORD).start().connect().write("home:///telltale", b"telltale")
    assert len(mock_gcs.objects) == 2
    assert not any(word in repr(mock_gcs.objects) for word in ["telltale", "operator", "home"])


@pytest.mark.parametrize(
    ("name", "reason"), [("n" * 144, "the name is too long"), ("a-v2001-02-03-040506-123.txt", "a stamp")]
)
def test_a_name_that_cannot_be_stored_leaves_nothing_behind(homes, directory, tmp_path, name, reason):
    client = homes(directory, PASSWORD).start().connect()
    before = set((tmp_path / "homes").rglob("*"))
    assert reason in refusal(client.write, f"home:///{name}", b"data", code=INVALID)
    assert set((tmp_path / "homes").rglob("*")) == before


def test_a_damaged_block_is_an_error_and_gives_no_plaintext(homes, directory, tmp_path):
    client = homes(directory, PASSWORD).start().connect()
    client.write("home:///a", b"telltale" * BLOCK)
    path, whole = max(stored(tmp_path / "homes").items(), key=lambda item: len(item[1]))
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 8, 32, 3 * BLOCK, len(whole) - 1)]
    for damaged in [*flipped, whole[:-1], whole[:40], b""]:
        path.write_bytes(damaged)
        message = refusal(client.read, "home:///a")
        assert "damaged" in message and "telltale" not in message
        refusal(client.write, "home:///a", b"more", mode="append")
        assert path.read_bytes() == damaged
    path.write_bytes(whole)
    assert client.read("home:///a") == b"telltale" * BLOCK


def test_a_wrong_password_stops_the_start(homes, store):
    homes(store, PASSWORD).alcove("serve", "--check")
    assert "password or salt is not the one" in refusal_to_start(homes(store, f"another {SECRET}"))
    assert "password or salt is not the one" in refusal_to_start(homes(store, PASSWORD, "salt"))
    assert "is encrypted" in refusal_to_start(homes(store))
    homes(store, PASSWORD).alcove("serve", "--check")


def test_a_password_for_a_plain_store_stops_the_start(homes, store):
    homes(store).alcove("serve", "--check")
    assert "is not encrypted" in refusal_to_start(homes(store, PASSWORD))
