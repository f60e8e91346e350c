"""The SDK's ways to serve a large file, each built into a scaffold and served."""

import re
import threading
import urllib.error
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from authoring import check, scaffold, shell
from harness import REPOSITORY

BUILD = "cargo build --release --target wasm32-wasip2"
COMPONENT = "target/wasm32-wasip2/release/large.wasm"
SMALL_LIMIT = 'limits.resource = "1 MiB"\n'
CONTENT = bytes(range(251)) * 20_000

MIRROR = """
use alcove_guest::streaming::{ByteRange, Part, ReadRange};
use alcove_guest::{Caller, Content, Error, Metadata, Read, Resolve, Result, Uri, http};

#[derive(Default)]
struct Mirror;

alcove_guest::export!(Mirror: Read, Resolve, ReadRange; schemes = ["large"], stateless);

impl Read for Mirror {
    fn read(&mut self, _: &Caller, _: &Uri) -> Result<Content> {
        Err(Error::other("a download must not read it whole"))
    }
}

impl Resolve for Mirror {
    fn resolve(&mut self, caller: &Caller, uri: &Uri, _: bool) -> Result<Metadata> {
        Ok(self.read_range(caller, uri, ByteRange::new(0, 0))?.metadata)
    }
}

impl ReadRange for Mirror {
    fn read_range(&mut self, _: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        http::Request::get(&format!("ORIGIN/{}", uri.path())).open(range)
    }
}
"""


def transfer(served, uri, data=None, **headers):
    """Sends a GET to /v1/content, or a PUT if there is `data`, and returns the body of the answer."""
    url = f"{served.address.replace('ws://', 'http://')}/v1/content?uri={urllib.parse.quote(uri, safe='')}"
    headers["Authorization"] = f"Bearer {served.token}"
    request = urllib.request.Request(url, data, headers, method="GET" if data is None else "PUT")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


def test_the_example_in_the_manual_serves_a_large_file(tmp_path, daemon):
    manual = (REPOSITORY / "docs/writing-a-provider.md").read_text()
    example = manual.split("## Large files")[1].split("```rust\n")[1].split("```")[0]
    folder = scaffold(tmp_path, "large")
    source = folder / "src/lib.rs"
    kept = re.sub(r"alcove_guest::export!\(.*?\);|impl Watch for Notes \{\}", "", source.read_text(), flags=re.S)
    source.write_text(kept + example.replace('["notes"]', '["large"]'))
    shell(folder, BUILD)
    assert not check(folder / COMPONENT)["fail"]

    served = daemon(f'{SMALL_LIMIT}plugins = [{{ source = "{folder / COMPONENT}", allow.home = true }}]').start()
    client = served.connect()
    client.watch("large:///")
    transfer(served, "large:///video", CONTENT)
    client.await_change("added", "large:///video")
    assert transfer(served, "large:///video") == CONTENT
    assert transfer(served, "large:///video", Range="bytes=3000000-3000009") == CONTENT[3_000_000:3_000_010]


class Files(BaseHTTPRequestHandler):
    """Serves CONTENT with ranges at /ranged, and with none at /plain."""

    def do_GET(self):
        if self.path not in ("/ranged", "/plain"):
            self.send_error(404)
            return
        body = CONTENT
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if asked and self.path == "/ranged":
            first = int(asked[1])
            body = CONTENT[first : int(asked[2] or len(CONTENT)) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(CONTENT)}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_http_body_is_served_in_ranges(tmp_path, daemon, origin):
    folder = scaffold(tmp_path, "large")
    manifest = folder / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace("files-client", "http"))
    (folder / "src/lib.rs").write_text(MIRROR.replace("ORIGIN", origin))
    shell(folder, BUILD)
    plugin = f'{{ source = "{folder / COMPONENT}", allow.http = [{{ origin = "{origin}" }}] }}'
    served = daemon(f"{SMALL_LIMIT}plugins = [{plugin}]").start()

    assert transfer(served, "large:///plain") == CONTENT
    assert transfer(served, "large:///ranged", Range="bytes=7-3000000") == CONTENT[7:3_000_001]
    for uri, cause in [("large:///none", "answered 404"), ("large:///plain", "range that was asked for")]:
        with pytest.raises(urllib.error.HTTPError) as refusal:
            transfer(served, uri, Range="bytes=7-9")
        with refusal.value as answer:
            assert cause in answer.read().decode()
