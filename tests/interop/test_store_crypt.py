"""Encrypted stores, and their compatibility with rclone's crypt."""

import random
from http.client import IncompleteRead
from urllib.parse import quote

import pytest

from bucket_mocks import SECRET
from content import Content
from harness import INVALID
from stores import PART, PASSWORD, refusal, refusal_to_start

BLOCK = 65_536
SIZES = [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 33 * BLOCK + 7]
NAMES = ["fifteen bytes..", "sixteen bytes...", "café ☕.txt", ".hidden", "100% <a&b>?", "n" * 143]


@pytest.fixture
def files():
    rng = random.Random(6)
    return {name: rng.randbytes(size) for name, size in zip(NAMES, SIZES, strict=True)}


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


@each_store_and_salt
@pytest.mark.parametrize("announced", [True, False], ids=["announced", "chunked"])
def test_rclone_reads_what_alcove_streamed(homes, store, salt, rclone, files, tmp_path, announced):
    content = Content(homes(store, PASSWORD, salt).start())
    files |= {"one batch": bytes(4 * BLOCK), "parts": random.Random(7).randbytes(2 * PART + 1)}
    for name, data in files.items():
        pieces = (data[start : start + 50_000] for start in range(0, len(data), 50_000))
        assert content.put(f"home:///{quote(name)}", data if announced else pieces).status == 204
    rclone(store, salt, "copy", "homes:operator/home", tmp_path / "copy")
    assert {path.name: data for path, data in stored(tmp_path / "copy").items()} == files


@each_store_and_salt
def test_alcove_streams_what_rclone_wrote(homes, store, salt, rclone, files, tmp_path):
    (tmp_path / "source").mkdir()
    for name, data in files.items():
        (tmp_path / "source" / name).write_bytes(data)
    rclone(store, salt, "copy", tmp_path / "source", "homes:operator/home")
    content = Content(homes(store, PASSWORD, salt).start())
    for name, data in files.items():
        assert content.get(f"home:///{quote(name)}").body == data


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


def test_a_damaged_block_ends_a_stream_and_spares_other_ranges(homes, directory, tmp_path):
    content, data = Content(homes(directory, PASSWORD).start()), random.Random(8).randbytes(20 * BLOCK)
    content.put("home:///a", data)
    path, whole = max(stored(tmp_path / "homes").items(), key=lambda item: len(item[1]))
    # The header has 32 bytes, and each block a tag of 16.
    at = 32 + 10 * (BLOCK + 16)
    path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])

    with pytest.raises((IncompleteRead, ConnectionError)):
        content.get("home:///a")
    assert content.get_range("home:///a", 9 * BLOCK, 10 * BLOCK).body == data[9 * BLOCK : 10 * BLOCK]
    assert content.get_range("home:///a", 11 * BLOCK, 20 * BLOCK).body == data[11 * BLOCK :]


@pytest.mark.parametrize("left", [5, 16, 1000], ids=["in its tag", "after its tag", "in its data"])
def test_a_last_block_that_is_cut_is_never_a_whole_stream(homes, directory, tmp_path, left):
    content = Content(homes(directory, PASSWORD).start())
    content.put("home:///a", bytes(9 * BLOCK))
    path, whole = max(stored(tmp_path / "homes").items(), key=lambda item: len(item[1]))
    path.write_bytes(whole[: 32 + 8 * (BLOCK + 16) + left])

    try:
        answer = content.get("home:///a")
    except (IncompleteRead, ConnectionError):
        assert left > 16
    else:
        assert answer.status >= 500 and b"damaged" in answer.body


def test_a_wrong_password_stops_the_start(homes, store):
    homes(store, PASSWORD).start().stop()
    assert "password or salt is not the one" in refusal_to_start(homes(store, f"another {SECRET}"))
    assert "password or salt is not the one" in refusal_to_start(homes(store, PASSWORD, "salt"))
    assert "is encrypted" in refusal_to_start(homes(store))
    homes(store, PASSWORD).alcove("serve", "--check")


def test_a_password_for_a_plain_store_stops_the_start(homes, store):
    homes(store).start().stop()
    assert "is not encrypted" in refusal_to_start(homes(store, PASSWORD))
