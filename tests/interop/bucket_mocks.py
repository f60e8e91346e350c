"""Mock servers: a token service, and a bucket that can be told to misbehave."""

import base64
import itertools
import json
import re
import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

# Every secret in these tests contains this text, so one search finds any leak.
SECRET = "s3cr3t"


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    # The path and the query as they were sent, which a signature covers.
    target: str


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # The server hangs up after this many bytes of the body.
    cut_at: int | None = None
    # The server pauses for this many seconds in the middle of the body.
    pause: float = 0


# What an answer function returns to have the connection reset, where None has it closed.
RESET = Reply(0)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        request = Request(self.command, unquote(url.path), query, self.headers, body, self.path)
        self.server.requests.append(request)
        reply = (self.server.override or self.server.answer)(request)
        if reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        if reply is None or reply is RESET:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        body = b"" if self.command == "HEAD" else reply.body[: reply.cut_at]
        if reply.pause:
            self.wfile.write(body[: len(body) // 2])
            time.sleep(reply.pause)
            body = body[len(body) // 2 :]
        self.wfile.write(body)
        if reply.cut_at is not None:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PROPFIND = serve

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """An HTTP server on loopback that records each request in `requests`.

    A test can set `override` to a function that is called in place of `answer`. If either returns None, the server
    closes the connection without a reply.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests, self.override = f"http://127.0.0.1:{self.server_port}", [], None
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        return Reply(404)

    def handle_error(self, request: object, client_address: object) -> None:
        # A daemon that is killed leaves broken connections, which are no fault of the server.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class TokenService(Mock):
    """Refreshes OAuth access tokens as in RFC 6749, section 6. Each refresh token works only once."""

    def __init__(self):
        super().__init__()
        self.life, self.headroom = 3600, None
        self.grants, self.tokens, self.refreshed_at = set(), {}, []
        self.numbers = itertools.count()

    def mint(self, life=None):
        """Returns a new access token. Its signature is fake, because Azurite reads only the claims."""
        now, number = time.time(), next(self.numbers)
        expires = int(now) + 1 + (life or self.life)
        claims = {"iat": int(now) - 60, "nbf": int(now) - 60, "exp": expires}
        claims |= {"iss": "https://sts.windows.net/test/", "aud": "https://storage.azure.com"}
        parts = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "RS256"}, claims)]
        token = ".".join([*(part.decode().rstrip("=") for part in parts), f"{SECRET}{number:06}"])
        self.tokens[token] = expires
        return token

    def grant(self):
        self.grants.add(grant := f"{SECRET} &=+{next(self.numbers)}")
        return {"refresh_token": grant} | ({} if self.headroom is None else {"headroom_bytes": self.headroom})

    def credential(self):
        token = self.mint()
        return {"token": token, "expires": self.tokens[token], "refresh_url": f"{self.url}/token"} | self.grant()

    def answer(self, request):
        form = dict(parse_qsl(request.body.decode()))
        is_form = request.method == "POST" and request.headers["Content-Type"] == "application/x-www-form-urlencoded"
        with self.lock:
            if not is_form or form.get("grant_type") != "refresh_token" or form["refresh_token"] not in self.grants:
                return Reply(400, b'{"error": "invalid_grant"}')
            self.grants.remove(form["refresh_token"])
            self.refreshed_at.append(time.time())
            answer = {"access_token": self.mint(), "token_type": "Bearer", "expires_in": self.life} | self.grant()
        return Reply(200, json.dumps(answer).encode())


@dataclass
class GcsObject:
    data: bytes
    metadata: dict[str, str]
    generation: str
    modified: float = field(default_factory=time.time)

    def headers(self):
        version = {"x-goog-generation": self.generation, "ETag": f'"tag-{self.generation}"'}
        return self.metadata | version | {"Last-Modified": formatdate(self.modified, usegmt=True)}


@dataclass
class GcsUpload:
    key: str
    metadata: dict[str, str]
    parts: dict[int, bytes] = field(default_factory=dict)


def metadata_of(request):
    return {name: value for name, value in request.headers.items() if name.lower().startswith("x-goog-meta-")}


class MockGcs(Mock):
    """The part of Google Cloud Storage's XML API that Alcove uses, for one bucket at `/homes`."""

    # The most entries in a page. It is so small that most listings take several pages.
    PAGE = 7
    # The smallest part of an upload, but for its last.
    MIN_PART = 5 << 20

    def __init__(self, tokens):
        super().__init__()
        self.tokens, self.objects, self.generations = tokens, {}, itertools.count(1)
        self.uploads = {}
        self.ignores = lambda method, wanted: False

    def answer(self, request):
        if self.tokens.tokens.get(request.headers["Authorization"].removeprefix("Bearer "), 0) <= time.time():
            return Reply(401)
        key = request.path.removeprefix("/homes").removeprefix("/")
        with self.lock:
            if "uploads" in request.query or "uploadId" in request.query:
                return self.act_on_upload(request, key)
            return self.act(request, key) if key else self.list(request.query)

    def act(self, request, key):
        found = self.objects.get(key)
        generation = found.generation if found else "0"
        wanted = request.headers.get("x-goog-if-generation-match", generation)
        if not found and request.method != "PUT":
            return Reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        if wanted != generation and not self.ignores(request.method, wanted):
            return Reply(412)
        if request.method == "DELETE":
            del self.objects[key]
            return Reply(204)
        if request.method != "PUT":
            return self.read(request, found)
        if "x-goog-copy-source" in request.headers:
            return self.copy(request, key)
        return self.store(key, request.body, metadata_of(request))

    def store(self, key, data, metadata):
        self.objects[key] = GcsObject(data, metadata, str(next(self.generations)))
        return Reply(200, headers=self.objects[key].headers())

    def read(self, request, found):
        if "Range" not in request.headers:
            return Reply(200, found.data, found.headers())
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        size = len(found.data)
        start, end = int(first), min(int(last or size) + 1, size)
        if start >= size:
            return Reply(416)
        return Reply(206, found.data[start:end], found.headers() | {"Content-Range": f"bytes {start}-{end - 1}/{size}"})

    def copy(self, request, key):
        source = self.objects.get(unquote(request.headers["x-goog-copy-source"]).removeprefix("homes/"))
        if not source:
            return Reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        if request.headers.get("x-goog-copy-source-if-generation-match", source.generation) != source.generation:
            return Reply(412)
        replaces = request.headers["x-goog-metadata-directive"] == "REPLACE"
        return self.store(key, source.data, metadata_of(request) if replaces else source.metadata)

    def act_on_upload(self, request, key):
        # Google documents that an upload in parts takes no precondition.
        if "x-goog-if-generation-match" in request.headers:
            return Reply(400, b"<Error><Code>NotImplemented</Code></Error>")
        if "uploads" in request.query:
            upload_id = f"upload+{next(self.generations)}="
            self.uploads[upload_id] = GcsUpload(key, metadata_of(request))
            return Reply(200, f"<Result><UploadId>{upload_id}</UploadId></Result>".encode())

        upload_id = request.query["uploadId"]
        upload = self.uploads.get(upload_id)
        if not upload or upload.key != key:
            return Reply(404, b"<Error><Code>NoSuchUpload</Code></Error>")
        if request.method == "PUT":
            number = int(request.query["partNumber"])
            upload.parts[number] = request.body
            return Reply(200, headers={"ETag": f'"part-{number}"'})
        if request.method == "DELETE":
            del self.uploads[upload_id]
            return Reply(204)

        named = re.findall(rb'<PartNumber>(\d+)</PartNumber><ETag>"part-\1"</ETag>', request.body)
        parts = [upload.parts[int(number)] for number in named]
        if any(len(part) < self.MIN_PART for part in parts[:-1]):
            return Reply(400, b"<Error><Code>EntityTooSmall</Code></Error>")
        del self.uploads[upload_id]
        return self.store(key, b"".join(parts), upload.metadata)

    def list(self, query):
        prefix, entries = query.get("prefix", ""), {}
        for key, found in self.objects.items():
            data, generation, modified = found.data, found.generation, found.modified
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if not key.startswith(prefix):
                continue
            if slash and "delimiter" in query:
                folder = f"{prefix}{name}/"
                entries[folder] = f"<CommonPrefixes><Prefix>{escape(folder)}</Prefix></CommonPrefixes>"
            else:
                when = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(modified)) + f".{int(modified % 1 * 1000):03}Z"
                entries[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size>"
                    f'<LastModified>{when}</LastModified><ETag>"tag-{generation}"</ETag></Contents>'
                )
        after = bytes.fromhex(query.get("continuation-token", "")).decode()
        left = sorted(name for name in entries if name > after)
        page = left[: min(self.PAGE, int(query.get("max-keys", self.PAGE)))]
        body = "".join(sorted(entries[name] for name in page))
        if len(page) < len(left):
            body += f"<NextContinuationToken>{page[-1].encode().hex()}</NextContinuationToken>"
        return Reply(200, f"<ListBucketResult>{body}</ListBucketResult>".encode())
