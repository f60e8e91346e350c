"""Notes, kept in this provider's own Home. A refusal by the Home goes on to the client."""

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import lister, reader, resolver
from wit_world.imports import files
from wit_world.imports.types import Caller, Condition, Error_Invalid, Kind, Uri

HOME = files.Place(files.Owner.PROVIDER, None)


def path_of(uri: Uri) -> str:
    if uri.query is not None:
        raise Err(Error_Invalid("write ? as %3F in a name"))
    return "/".join(name for name in [uri.authority, *uri.path] if name)


class Reader(exports.Reader):
    def read(self, caller: Caller, uri: Uri) -> reader.Content:
        return reader.Content(files.read(HOME, path_of(uri)).data, None)


class Lister(exports.Lister):
    def list(self, caller: Caller, uri: Uri) -> list[lister.Entry]:
        notes = files.list(HOME, path_of(uri), False)
        return [lister.Entry(note.path.split("/")[-1], note.kind) for note in notes]


class Resolver(exports.Resolver):
    def resolve(
        self, caller: Caller, uri: Uri, follow_symlinks: bool
    ) -> resolver.Metadata:
        note = files.stat(HOME, path_of(uri))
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
        files.write(HOME, path_of(uri), data, condition)
