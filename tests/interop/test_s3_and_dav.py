"""`s3:` against MinIO, and `dav:` against rclone's server and a second Alcove. Mocks give what those never would."""

import os
import random
from dataclasses import dataclass
from urllib.parse import quote

import pytest

from authoring import check
from bucket_mocks import Mock, Reply
from catalogue import PATIENT, paged_names, pages, remote, s3_on
from content import Content
from harness import CONFLICT, DENIED, HOME_AND_MEM, INVALID, NOT_FOUND, Refused, eventually
from service_servers import RcloneDav, basic
from stores import refusal

MIB = 1 << 20
NAMES = ["two  spaces ", "café ☕.txt", "100% <a&b>?", "%2F%41", "#1 + [2]; x=y", "\"a\" 'b'", "a:b@c", "..."]


@dataclass
class Served:
    config: str
    # An empty directory, with no slash at its end.
    root: str
    is_rclone: bool = False


@pytest.fixture
def rclone_dav(tmp_path):
    (tmp_path / "rclone").mkdir()
    with RcloneDav(tmp_path / "rclone") as server:
        yield server


def dav_on(server, folder, password=None):
    (folder / "password").write_text(password or server.PASSWORD)
    auth = f'auth.basic = {{ user = "{server.USER}", password_file = "{folder}/password" }}'
    return remote("dav", server.origin, f'{auth}\nca_file = "{server.certificate}"')


@pytest.fixture(params=["minio", "rclone", "alcove"])
def served(request, daemon, tmp_path):
    if request.param == "minio":
        config = s3_on(request.getfixturevalue("minio"), tmp_path)
        return Served(config, f"s3:///{request.getfixturevalue('s3').name}")
    if request.param == "rclone":
        return Served(dav_on(request.getfixturevalue("rclone_dav"), tmp_path), "dav://", is_rclone=True)
    other = daemon(HOME_AND_MEM).start()
    url = other.address.replace("ws:", "http:") + "/dav/home"
    return Served(remote("dav", url, f'bearer_file = "{other.data_dir}/token"'), "dav://")


@pytest.fixture
def host(daemon, served):
    return daemon(served.config).start()


def test_it_passes_provider_check(served, tmp_path):
    (tmp_path / "check.toml").write_text(served.config)
    scheme = served.root.split(":")[0]

    outcomes = check(f"builtin:{scheme}", "--config", tmp_path / "check.toml", "--write-under", f"{served.root}/suite")

    assert not outcomes["fail"]
    assert {*outcomes["skipped"]} <= {
        "attributes_are_set_without_a_write",
        "each_sample_is_read",
        "each_sample_is_read_in_ranges",
    }


def test_a_large_file_goes_in_and_out_whether_or_not_its_size_is_told(host, served):
    content, data, uri = Content(host), random.Random(1).randbytes(70 * MIB), f"{served.root}/large"
    pieces = (data[start : start + MIB] for start in range(0, 17 * MIB, MIB))

    assert content.put(uri, pieces).status < 300 and content.get(uri).body == data[: 17 * MIB]
    written = content.put(uri, data, {"If-Match": content.get_range(uri, 0, 1).headers["ETag"]})
    read = content.get(uri)
    assert written.status < 300 and read.body == data and read.headers["ETag"] == written.headers["ETag"]
    assert content.get_range(uri, 66 * MIB, 66 * MIB + 5).body == data[66 * MIB :][:5]
    assert host.connect().names(f"{served.root}/") == ["large"]


def test_an_upload_shows_only_when_it_is_whole_and_its_condition_still_holds(host, served):
    client, content, uri, data = host.connect(), Content(host), f"{served.root}/f", bytes(24 * MIB)
    client.write(uri, b"old")
    condition = {"If-Match": content.get(uri).headers["ETag"]}

    abandoned = content.begin_put(uri, data, 20 * MIB)
    overtaken = content.begin_put(uri, data, 20 * MIB, condition)
    assert client.read(uri) == b"old"
    if not served.is_rclone:
        assert client.names(f"{served.root}/") == ["f"]
    abandoned.hang_up()
    client.write(uri, b"the rival's")

    assert overtaken.finish().status == 412 and client.read(uri) == b"the rival's"


def test_an_upload_that_breaks_off_leaves_nothing_on_the_server(daemon, minio, s3, rclone_dav, tmp_path):
    host = daemon(s3_on(minio, tmp_path) + dav_on(rclone_dav, tmp_path)).start()
    for uri, leftovers in [
        (f"s3:///{s3.name}/f", lambda: minio.uploads(s3.name, "f")),
        ("dav:///f", lambda: list(rclone_dav.files.iterdir())),
    ]:
        upload = Content(host).begin_put(uri, bytes(9 * MIB), 5 * MIB)
        eventually(leftovers, "the upload to begin")
        upload.hang_up()
        eventually(lambda leftovers=leftovers: not leftovers(), "the upload to be removed")


def test_a_tree_of_awkward_names_is_listed_merged_moved_and_removed(host, served):
    client, root = host.connect(), served.root
    for folder in ["a/sub/empty", "b/sub"]:
        client.call("resourceMkdir", uri=f"{root}/{folder}")
    for name in NAMES:
        client.write(f"{root}/a/sub/{quote(name)}", name.encode())
    client.write(f"{root}/b/sub/kept", b"kept")

    client.call("resourceCopy", source=f"{root}/a", destination=f"{root}/b")
    client.call("resourceMove", source=f"{root}/b", destination=f"{root}/a/moved")

    assert sorted(paged_names(client, f"{root}/a/moved/sub", limit=3)) == sorted([*NAMES, "empty", "kept"])
    assert [client.read(f"{root}/a/moved/sub/{quote(name)}").decode() for name in NAMES] == NAMES
    refusal(client.read, f"{root}/a/sub", code=NOT_FOUND)
    refusal(client.names, f"{root}/a/moved/sub/kept", code=NOT_FOUND)
    refusal(client.write, f"{root}/a/moved/sub/kept/below", b"", code=NOT_FOUND)
    client.call("resourceDelete", uri=f"{root}/a", recursive=True)
    assert client.names(f"{root}/") == []


def test_s3_pages_and_removes_more_keys_than_one_answer_has(daemon, minio, s3, tmp_path):
    client, root = daemon(s3_on(minio, tmp_path)).start().connect(), f"s3:///{s3.name}"
    names = [f"{number:04}" for number in range(1100)]
    for name in names:
        assert minio.signed("PUT", f"/{s3.name}/top/many/{name}")[0] == 200

    assert [len(page) for page in pages(client, f"{root}/top/many", limit=4096)] == [1000, 100]
    assert client.names(f"{root}/top/many") == names
    client.call("resourceDelete", uri=f"{root}/top/many", recursive=True)
    # No key is left to imply the parent, which must stay all the same.
    assert list(minio.objects(s3.name, "")) == ["top/"]


def test_s3_with_its_least_grant_reaches_one_bucket(daemon, minio, s3, tmp_path):
    lines = f'config.buckets = ["{s3.name}"]\n{PATIENT}'
    client = daemon(s3_on(minio, tmp_path, f'paths = ["/{s3.name}/**"]', lines)).start().connect()

    client.write(f"s3:///{s3.name}/a", b"1")
    client.call("resourceMove", source=f"s3:///{s3.name}/a", destination=f"s3:///{s3.name}/b")

    assert client.names("s3:///") == [s3.name] and client.names(f"s3:///{s3.name}") == ["b"]
    refusal(client.names, "s3:///other", code=NOT_FOUND)


def test_a_bucket_is_made_and_removed_as_a_directory(daemon, minio, tmp_path):
    client = daemon(s3_on(minio, tmp_path)).start().connect()
    assert "NoSuchBucket" in refusal(client.write, "s3:///made-here/a", b"", code=NOT_FOUND)
    assert "must be in a bucket" in refusal(client.write, "s3:///a", b"", code=DENIED)

    client.call("resourceMkdir", uri="s3:///made-here/inside")
    assert "made-here" in client.names("s3:///")
    refusal(client.call, "resourceDelete", uri="s3:///made-here", code=DENIED)
    client.call("resourceDelete", uri="s3:///made-here", recursive=True)
    assert "made-here" not in client.names("s3:///")


def test_a_wrong_credential_and_a_server_that_is_down_are_named(daemon, minio, s3, rclone_dav, tmp_path):
    config = s3_on(minio, tmp_path) + dav_on(rclone_dav, tmp_path, "a wrong password")
    (tmp_path / "keys.json").write_text('{"access_key_id": "testkey", "secret_access_key": "a wrong secret"}')
    host = daemon(config).start()
    client = host.connect()

    assert "SignatureDoesNotMatch" in refusal(client.read, f"s3:///{s3.name}/a", code=DENIED)
    assert b"SignatureDoesNotMatch" in Content(host).get(f"s3:///{s3.name}/a").body
    assert "401" in refusal(client.names, "dav:///", code=DENIED)

    (tmp_path / "password").write_text(rclone_dav.PASSWORD)
    rclone_dav.stop()
    assert rclone_dav.origin in refusal(client.names, "dav:///")
    rclone_dav.start()
    assert client.names("dav:///") == []


@pytest.fixture
def mock():
    with Mock() as server:
        yield server


def listing(keys, prefixes=(), following=None):
    contents = "".join(f"<Contents><Key>{key}</Key><Size>1</Size></Contents>" for key in keys)
    folders = "".join(f"<CommonPrefixes><Prefix>{prefix}</Prefix></CommonPrefixes>" for prefix in prefixes)
    rest = f"<IsTruncated>{str(bool(following)).lower()}</IsTruncated><EncodingType>url</EncodingType>"
    rest += f"<NextContinuationToken>{following}</NextContinuationToken>" if following else ""
    return Reply(200, f"<ListBucketResult>{contents}{folders}{rest}</ListBucketResult>".encode())


def test_s3_passes_over_keys_that_no_uri_can_name(daemon, mock):
    """Those below a key are among them. The host does not judge them, so they could be hidden from the caller."""
    unnamed = ["d/.", "d/..", "d/%00", "d/%FF"]

    def answer(request):
        if request.method != "GET":
            return Reply(404 if request.method == "HEAD" and request.path != "/b/d/both" else 200)
        if "delimiter" not in request.query:
            return listing(["d/a+b", *unnamed, "d//x", "d/../x", "d/./x", "d/both", "d/both/x", "d/full/"])
        if "continuation-token" not in request.query:
            return listing([*unnamed, "d/a+b", "d/both"], ["d//", "d/../"], following="more")
        return listing(["d/both.txt"], ["d/both/"])

    mock.override = answer
    client = daemon(remote("s3", mock.url)).start().connect()

    assert paged_names(client, "s3:///b/d") == ["a b", "both", "both.txt"]
    assert "still has keys" in refusal(client.call, "resourceDelete", uri="s3:///b/d", recursive=True)
    assert sorted(request.path for request in mock.requests if request.method == "DELETE") == ["/b/d/a b", "/b/d/both"]


def test_a_damaged_answer_fails_that_call_with_its_cause(daemon, mock):
    client = daemon(remote("s3", mock.url) + remote("dav", mock.url)).start().connect()
    for reply, s3_cause, dav_cause in [
        (Reply(200, b"<html><body>Sign in</body></html>"), "not that of S3", "config.url"),
        (Reply(207, b"<multistatus><response><href>/"), "not that of S3", "answer is damaged"),
        (Reply(500, b"<Error><Code>Oops</Code><message>Disk</message></Error>"), "500: Oops", "500: Disk"),
        (Reply(207, bytes(9999), cut_at=10), mock.url, mock.url),
    ]:
        mock.override = lambda _, reply=reply: reply
        assert s3_cause in refusal(client.names, "s3:///b")
        assert dav_cause in refusal(client.names, "dav:///")

    mock.override = lambda _: Reply(503, b"<Error><Code>SlowDown</Code></Error>")
    with pytest.raises(Refused) as raised:
        client.read("s3:///b/a")
    assert raised.value.data["alcove.busy"]


def test_s3_removes_nothing_after_a_copy_that_failed_with_the_status_of_a_success(daemon, mock):
    def answer(request):
        if request.method == "PUT":
            return Reply(200, b"<Error><Code>InternalError</Code></Error>")
        if request.method == "HEAD":
            return Reply(200 if request.path == "/b/a" else 404)
        return listing([])

    mock.override = answer
    client = daemon(remote("s3", mock.url)).start().connect()

    assert "InternalError" in refusal(client.call, "resourceMove", source="s3:///b/a", destination="s3:///b/c")
    assert "DELETE" not in [request.method for request in mock.requests]


def described(href, properties):
    missing = "<D:propstat><D:prop><D:getetag/></D:prop><D:status>HTTP/1.1 404 Not Found</D:status></D:propstat>"
    found = f"<D:propstat><D:prop>{properties}</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat>"
    return f"<D:response><D:href>{href}</D:href>{missing}{found}</D:response>"


def multi_status(*responses):
    return Reply(207, f'<D:multistatus xmlns:D="DAV:">{"".join(responses)}</D:multistatus>'.encode())


FOLDER = "<D:resourcetype><D:collection/></D:resourcetype>"


def test_dav_takes_any_form_of_href_and_lists_a_directory_once_for_all_its_pages(daemon, mock):
    file = "<D:resourcetype/><D:getcontentlength>3</D:getcontentlength>"
    hrefs = ["https://proxy/inner/a%20b", "/inner/c", "/inner/%2E%2E", "/inner/x%2Fy", "/inner/%FF", "/inner/d/deep"]
    folders = [described("/inner/d/", FOLDER), described("/inner/", FOLDER)]
    mock.override = lambda _: multi_status(*(described(href, file) for href in hrefs), *folders)
    client = daemon(remote("dav", f"{mock.url}/outer", lines="instances = 1")).start().connect()

    listed = [(entry["name"], entry["type"]) for page in pages(client, "dav:///", limit=1) for entry in page]

    assert listed == [("a b", "file"), ("c", "file"), ("d", "directory")] and len(mock.requests) == 1


@pytest.mark.parametrize(("status", "expected"), [(507, 500), (403, 403), (429, 503)])
def test_an_upload_that_the_server_refuses_is_not_published(daemon, mock, status, expected):
    def answer(request):
        if request.method == "PROPFIND":
            return multi_status(described("/", FOLDER)) if request.path == "/" else Reply(404)
        return Reply(status, b"Its own words") if request.method == "PUT" else Reply(204)

    mock.override = answer
    host = daemon(remote("dav", mock.url)).start()

    refused = Content(host).put("dav:///f", bytes(3 * MIB))

    assert refused.status == expected and str(status).encode() in refused.body and b"own words" in refused.body
    assert [request.method for request in mock.requests if request.method != "PROPFIND"] == ["PUT", "DELETE"]


def test_an_upload_is_held_to_the_grant(daemon, mock):
    mock.override = lambda request: multi_status(described("/", FOLDER)) if request.path == "/" else Reply(404)
    host = daemon(remote("dav", mock.url, 'methods = ["GET", "PROPFIND"]')).start()

    refused = Content(host).put("dav:///f", bytes(2 * MIB + 1))

    assert refused.status == 403 and {request.method for request in mock.requests} == {"PROPFIND"}


def test_dav_fails_a_listing_that_the_server_cuts_short(daemon, rclone_dav, tmp_path):
    """rclone ends its XML at a file that is being uploaded, with a status of success."""
    host = daemon(dav_on(rclone_dav, tmp_path)).start()
    client = host.connect()
    client.write("dav:///kept", b"")
    upload = Content(host).begin_put("dav:///f", bytes(9 * MIB), 5 * MIB)
    eventually(lambda: len(list(rclone_dav.files.iterdir())) == 2, "the upload to begin")

    assert "broke off" in refusal(client.names, "dav:///")
    assert upload.finish().status < 300 and client.names("dav:///") == ["f", "kept"]


def test_dav_keeps_a_condition_that_the_server_ignores(daemon, rclone_dav, tmp_path):
    client = daemon(dav_on(rclone_dav, tmp_path)).start().connect()
    client.write("dav:///f", b"one")
    etag = client.call("resourceResolve", uri="dav:///f")["etag"]
    rclone_dav.request("PUT", "/f", b"somebody else's", basic(rclone_dav.USER, rclone_dav.PASSWORD))

    refusal(client.write, "dav:///f", b"two", ifMatch=etag, code=CONFLICT)


def test_dav_destroys_nothing_that_it_was_not_asked_to(daemon, rclone_dav, tmp_path):
    client = daemon(dav_on(rclone_dav, tmp_path)).start().connect()
    (rclone_dav.files / "n\u00e9").write_text("kept")
    (rclone_dav.files / "d").mkdir()
    unnamed = rclone_dav.files / "d" / os.fsdecode(b"caf\xe9")
    unnamed.write_text("kept")

    # rclone takes the two forms of the accent for one name, and would remove the destination first.
    for method in ["resourceMove", "resourceCopy"]:
        refusal(client.call, method, source="dav:///n%C3%A9", destination="dav:///ne%CC%81", code=INVALID)
    assert client.names("dav:///d") == []
    refusal(client.call, "resourceDelete", uri="dav:///d", code=DENIED)

    assert client.read("dav:///n%C3%A9") == unnamed.read_bytes() == b"kept"
