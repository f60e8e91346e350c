"""Notes, kept in this provider's own Home, and a web server's files below web/.

A refusal by the host goes on to the client. Import every module here at the top,
since none can be loaded once the component is built.
"""

import json
from urllib.parse import quote

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import lister, reader, resolver
from wit_world.imports import files, host, streams
from wit_world.imports.types import (
    Caller,
    Condition,
    Error_Denied,
    Error_Invalid,
    Error_NotFound,
    Error_Other,
    Kind,
    Uri,
)

HOME = files.Place(files.Owner.PROVIDER, None)
WEB = "web/"
CHUNK_BYTES = 64 * 1024


def path_of(uri: Uri) -> str:
    if uri.query is not None:
        raise Err(Error_Invalid("write ? as %3F in a name"))
    return "/".join(name for name in [uri.authority, *uri.path] if name)


def download(path: str) -> bytes:
    """Gets a file of the server at config.url. The host adds any credential."""
    server = json.loads(host.config()).get("url")
    if server is None:
        raise Err(Error_NotFound("the plugin has no config.url"))

    response = streams.fetch(f"{server.rstrip('/')}/{quote(path)}", [])
    with response.body as body:
        if response.status == 404:
            raise Err(Error_NotFound(f"the server has no {path}"))
        if response.status != 200:
            raise Err(Error_Other(f"the server answered {response.status}"))
        return b"".join(iter(lambda: streams.read(body, CHUNK_BYTES), b""))


class Reader(exports.Reader):
    def read(self, caller: Caller, uri: Uri) -> reader.Content:
        path = path_of(uri)
        if path.startswith(WEB):
            return reader.Content(download(path.removeprefix(WEB)), None)
        return reader.Content(files.read(HOME, path).data, None)


class Lister(exports.Lister):
    def list(self, caller: Caller, uri: Uri) -> list[lister.Entry]:
        notes = files.list(HOME, path_of(uri), False)
        return [lister.Entry(note.path.split("/")[-1], note.kind) for note in notes]


class Resolver(exports.Resolver):
    def resolve(
        self, caller: Caller, uri: Uri, follow_symlinks: bool
    ) -> resolver.Metadata:
        path = path_of(uri)
        if f"{path}/".startswith(WEB):
            kind = Kind.FILE if path.startswith(WEB) else Kind.DIRECTORY
            return resolver.Metadata(None, kind, None, None, None, None, None)
        note = files.stat(HOME, path)
        size = note.size if note.kind == Kind.FILE else None
        return resolver.Metadata(
            None, note.kind, size, note.modified_ms, None, None, note.version
        )


class Writer(exports.Writer):
    def write(
        self,
        caller: Caller,
        uri: Uri,
        data: bytes,
        content_type: str | None,
        condition: Condition,
    ) -> None:
        path = path_of(uri)
        if path.startswith(WEB):
            raise Err(Error_Denied("the server's files cannot be written"))
        files.write(HOME, path, data, condition)
