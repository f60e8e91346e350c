"""Ranges, attributes and pages on every store, and downloads from a bucket that hangs up."""

import json
import random
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.client import IncompleteRead

import pytest

from content import Content
from harness import INVALID
from stores import HOME, PART, PASSWORD, refusal

BLOCK = 65_536
URI = "home:///a"
DATA = random.Random(1).randbytes(9 * BLOCK + 100)
MODIFIED_MS = 1_700_000_000_123
ATTRIBUTES = {"Alcove-Modified-Ms": str(MODIFIED_MS), "Alcove-Executable": "true"}

plain_and_crypt = pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])


def attributes_of(answer):
    return {name: answer.headers[name] for name in ATTRIBUTES}


def list_page(client, uri, **page):
    return client.call("resourceList", uri=uri, _meta={"alcove.page": page})


def file_requests(mock_gcs, method):
    """Returns the requests for files, which leaves out listings and the look for the marker."""
    return [asked for asked in mock_gcs.requests if asked.method == method and asked.path.count("/") > 2]


@plain_and_crypt
def test_a_range_is_right_at_each_edge_of_a_block(homes, store, password):
    content = Content(homes(store, password).start())
    content.put(URI, DATA)
    edges = [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 5 * BLOCK, 9 * BLOCK, len(DATA) - 1, len(DATA), 1 << 63]
    for start, end in ((start, end) for start in edges for end in edges if start < end):
        answer = content.get_range(URI, start, end)
        if start < len(DATA):
            assert (answer.status, answer.body == DATA[start:end]) == (206, True), (start, end)
        else:
            assert answer.status == 416


@plain_and_crypt
def test_a_range_far_past_the_end_or_of_an_empty_file_is_not_satisfiable(homes, store, password):
    content = Content(homes(store, password).start())
    content.put(URI, b"")
    assert content.get(URI).body == b""
    for start in [0, 1, 3 * BLOCK, 1 << 62, (1 << 64) - 3]:
        assert content.get_range(URI, start, start + 1).status == 416, start


def test_a_range_under_crypt_fetches_only_the_header_and_its_block(homes, gcs, mock_gcs):
    content = Content(homes(gcs, PASSWORD).start())
    content.put(URI, DATA)
    mock_gcs.requests.clear()
    content.get_range(URI, 5 * BLOCK + 10, 5 * BLOCK + 4106)
    start = 32 + 5 * (BLOCK + 16)
    ranges = {asked.headers["Range"] for asked in file_requests(mock_gcs, "GET")}
    assert ranges == {"bytes=0-31", f"bytes={start}-{start + BLOCK + 15}"}


@plain_and_crypt
def test_a_small_file_is_one_put_and_one_get(homes, gcs, mock_gcs, password):
    content = Content(homes(gcs, password).start())
    mock_gcs.requests.clear()
    content.put(URI, iter([DATA]), {"If-None-Match": "*"})
    assert content.get(URI).body == DATA
    [put] = file_requests(mock_gcs, "PUT")
    assert put.headers["x-goog-if-generation-match"] == "0"
    assert len(file_requests(mock_gcs, "GET")) == 1


def test_a_range_under_crypt_takes_its_header_and_its_blocks_from_one_version(homes, gcs, mock_gcs):
    content = Content(homes(gcs, PASSWORD).start())
    content.put(URI, bytes(len(DATA)))
    key, old = max(mock_gcs.objects.items(), key=lambda item: len(item[1].data))
    content.put(URI, DATA)
    stale = [old]

    def give_the_old_header_once(request):
        if request.path.endswith(key) and request.headers["Range"] == "bytes=0-31" and stale:
            return mock_gcs.read(request, stale.pop())
        return mock_gcs.answer(request)

    mock_gcs.override = give_the_old_header_once
    assert content.get_range(URI, 2 * BLOCK, 3 * BLOCK).body == DATA[2 * BLOCK : 3 * BLOCK]
    assert not stale


def cut_downloads(mock_gcs, size, then=lambda: None):
    """Makes the bucket call `then` and hang up after `size` bytes of each download of a file."""

    def answer(request):
        reply = mock_gcs.answer(request)
        if request.method == "GET" and request.path.count("/") > 2:
            reply.cut_at = size
            then()
        return reply

    mock_gcs.override = answer


@plain_and_crypt
def test_a_download_goes_on_each_time_that_the_bucket_hangs_up(homes, gcs, mock_gcs, password):
    content = Content(homes(gcs, password).start())
    content.put(URI, DATA)
    cut_downloads(mock_gcs, 50_000)
    assert content.get(URI).body == DATA


def test_a_download_does_not_go_on_in_another_version(homes, gcs, mock_gcs):
    content = Content(homes(gcs).start())
    content.put(URI, DATA)
    cut_downloads(mock_gcs, 50_000, then=lambda: mock_gcs.store(f"{HOME}a", bytes(len(DATA)), {}))
    with pytest.raises(IncompleteRead) as raised:
        content.get(URI)
    assert DATA.startswith(raised.value.partial)


def test_a_download_that_gets_no_further_is_given_up(homes, gcs, mock_gcs):
    content = Content(homes(gcs).start())
    content.put(URI, DATA)
    cut_downloads(mock_gcs, 0)
    with suppress(IncompleteRead, ConnectionError):
        assert content.get(URI).status >= 500
    assert len(file_requests(mock_gcs, "GET")) == 4


def test_a_slow_reader_holds_up_no_writer(homes, store):
    content, data = Content(homes(store).start()), random.Random(2).randbytes(8 * PART)
    content.put(URI, data)
    with ThreadPoolExecutor(1) as pool, content.begin_get(URI) as download:
        write = pool.submit(content.put, URI, b"new")
        # The reader keeps reading, since MinIO hangs up by itself on one that stops.
        while not wait([write], timeout=0.2).done:
            assert download.length > len(data) / 2, "the write is waiting for the download to end"
            download.read(BLOCK)
        assert write.result().status == 204


def test_a_reader_that_waits_for_a_write_of_the_same_bytes_gets_the_rest_from_minio(homes, s3):
    # The write ends only once the download has let go of MinIO's lock, and it gives the same version.
    content, data = Content(homes(s3).start()), random.Random(2).randbytes(8 * PART)
    content.put(URI, data)
    with content.begin_get(URI) as download:
        start = download.read(BLOCK)
        assert content.put(URI, data).status == 204
        assert start + download.read() == data


@plain_and_crypt
@pytest.mark.parametrize("size", [10, PART + 1], ids=["small", "parts"])
def test_an_upload_keeps_its_attributes(homes, store, password, size):
    daemon = homes(store, password).start()
    content = Content(daemon)
    written = content.put(URI, bytes(size), ATTRIBUTES)
    read = content.get_range(URI, 0, 1)
    assert attributes_of(read) == ATTRIBUTES
    assert read.headers["ETag"] == written.headers["ETag"]

    [entry] = list_page(daemon.connect(), "home:///")["entries"]
    assert (entry["size"], entry["modifiedMs"], entry["executable"]) == (size, MODIFIED_MS, True)
    assert f'"{entry["etag"]}"' == written.headers["ETag"]


@pytest.mark.parametrize("size", [10, PART + 1], ids=["small", "parts"])
def test_setting_one_attribute_keeps_the_other_and_the_content(homes, store, size):
    daemon, data = homes(store).start(), random.Random(3).randbytes(size)
    content, client, uri = Content(daemon), daemon.connect(), "home:///a%20%2B%C3%A9"
    content.put(uri, data)
    written_at = content.get(uri).headers["Alcove-Modified-Ms"]

    client.call("alcove/setAttributes", uri=uri, executable=True)
    assert attributes_of(content.get(uri)) == ATTRIBUTES | {"Alcove-Modified-Ms": written_at}
    client.call("alcove/setAttributes", uri=uri, modifiedMs=MODIFIED_MS)
    assert attributes_of(content.get(uri)) == ATTRIBUTES
    client.call("alcove/setAttributes", uri=uri, executable=False)
    answer = content.get(uri)
    assert attributes_of(answer) == ATTRIBUTES | {"Alcove-Executable": None}
    assert answer.body == data


def test_rclone_and_alcove_read_each_others_attributes_in_a_bucket(homes, s3, rclone, tmp_path):
    content = Content(homes(s3).start())
    content.put(URI, b"#!/bin/sh\n", ATTRIBUTES)
    rclone(s3, None, "copyto", "--metadata", f"bucket:{s3.name}/{HOME}a", tmp_path / "a")
    copied = (tmp_path / "a").stat()
    assert (copied.st_mtime_ns, copied.st_mode & 0o100) == (MODIFIED_MS * 1_000_000, 0o100)

    rclone(s3, None, "copyto", "--metadata", tmp_path / "a", f"bucket:{s3.name}/{HOME}b")
    assert attributes_of(content.get("home:///b")) == ATTRIBUTES


@plain_and_crypt
def test_pages_give_each_entry_once(homes, store, password):
    client = homes(store, password).start().connect()
    names = [f"{number:02}" for number in range(12)]
    for name in names[:4]:
        client.call("resourceMkdir", uri=f"home:///{name}")
        client.write(f"home:///{name}/inner", b"")
    for name in names[4:]:
        client.write(f"home:///{name}", b"data")

    pages = [list_page(client, "home:///", limit=5)]
    while cursor := pages[-1]["_meta"]["alcove.next"]:
        pages.append(list_page(client, "home:///", limit=5, cursor=cursor))
    assert all(len(page["entries"]) <= 5 for page in pages), json.dumps(pages)
    assert sorted(entry["name"] for page in pages for entry in page["entries"]) == names


def test_a_cursor_from_another_folder_of_a_bucket_is_refused(homes, s3):
    client = homes(s3).start().connect()
    for name in ["a", "a/1", "a/2", "b"]:
        client.call("resourceMkdir", uri=f"home:///{name}")
    cursor = list_page(client, "home:///a", limit=1)["_meta"]["alcove.next"]
    for wrong in [cursor, "nonsense"]:
        assert "cursor" in refusal(list_page, client, "home:///b", cursor=wrong, code=INVALID)
