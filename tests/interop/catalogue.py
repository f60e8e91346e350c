"""What the tests of `git:`, `sqlite:`, `s3:`, `dav:` and `forge:` share: entries of the config, and their data."""

import io
import json
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bucket_servers import Minio
from harness import GUESTS, Client, Daemon, environment, run

SQLITE = GUESTS / "alcove_sqlite.wasm"

HOME = '[[plugins]]\nsource = "builtin:home"\nallow.caller_home = true\n'

# A debug build on a busy machine is slow, and only the tests of the limit should meet it.
PATIENT = 'limits.timeout = "120s"'


def mounted(source: object, guest: str, folder: Path, lines: str = PATIENT) -> str:
    return f'[[plugins]]\nsource = "{source}"\n{lines}\nallow.dirs = [{{ host = "{folder}", guest = "{guest}" }}]\n'


def stacked(source: object, root: str) -> str:
    grant = f'allow.resources = [{{ uri = "{root}" }}]'
    return f'[[plugins]]\nsource = "{source}"\n{PATIENT}\nconfig.root = "{root}"\n{grant}\n'


def remote(name: str, url: str, grant: str = "", lines: str = PATIENT) -> str:
    """The entry of a bundled provider that takes `config.url`. `grant` has the other keys of its origin."""
    origin = "/".join(url.split("/")[:3])
    entry = f'[[plugins]]\nsource = "builtin:{name}"\nconfig.url = "{url}"\n{lines}\n'
    return f'{entry}[[plugins.allow.http]]\norigin = "{origin}"\n{grant}\n'


def s3_on(minio: Minio, folder: Path, grant: str = "", lines: str = PATIENT) -> str:
    """The entry of `s3:`, whose keys are saved in `folder`."""
    keys = folder / "keys.json"
    keys.write_text(json.dumps({"access_key_id": minio.KEY_ID, "secret_access_key": minio.KEY}))
    auth = f'auth.sigv4 = {{ region = "us-east-1", service = "s3", credential = "{keys}" }}'
    return remote("s3", f"http://127.0.0.1:{minio.port}", f"{auth}\n{grant}", lines)


def git(repository: Path, *arguments: object, **options: Any) -> Any:
    """Runs git with none of the user's settings, and returns what it prints."""
    env = environment(GIT_CONFIG_GLOBAL="/dev/null", GIT_CONFIG_SYSTEM="/dev/null", **options.pop("variables", {}))
    for role in ["AUTHOR", "COMMITTER"]:
        env |= {f"GIT_{role}_NAME": "Tést", f"GIT_{role}_EMAIL": "test@example.com"}
    settings = ["-c", "safe.directory=*", "-c", "gc.auto=0", "-c", "maintenance.auto=false"]
    return run("git", "-C", repository, *settings, *arguments, env=env, **options).stdout


def new_repository(folder: Path, *flags: str) -> Path:
    folder.mkdir(parents=True)
    git(folder, "init", "--initial-branch=main", *flags)
    return folder


def commit(repository: Path, files: dict[str, str | bytes | None], message: str = "Change") -> str:
    """Writes `files`, or removes those that are None, commits all that has changed, and returns the hash."""
    for name, content in files.items():
        path = repository / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    git(repository, "add", "--all")
    git(repository, "commit", "--allow-empty", "--message", message)
    return str(git(repository, "rev-parse", "HEAD").strip())


def sqlite3(database: Path, sql: str, *flags: str) -> str:
    return str(run("sqlite3", "-init", "/dev/null", "-bail", *flags, database, input=sql).stdout)


def files_of_tar(archive: bytes) -> dict[str, tuple[bytes, bool, int]]:
    """The content, the executable bit and the time of each regular file."""
    found = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        for member in opened:
            if member.isreg() and (content := opened.extractfile(member)):
                found[member.name.removeprefix("./")] = (content.read(), bool(member.mode & 0o100), int(member.mtime))
    return found


def synced(host: Daemon, uri: str, folder: Path) -> dict[str, tuple[bytes, bool, int]]:
    """Syncs `uri` to `folder`, and returns its files as `files_of_tar` does. Links are left out."""
    complaints = host.ctl("sync", uri, folder, check=False).stderr.splitlines()
    assert all(re.search("it is a link|all was synced but", line) for line in complaints), complaints
    found = {}
    for path in folder.rglob("*"):
        if path.is_file() and not path.is_symlink():
            facts = path.stat()
            found[str(path.relative_to(folder))] = (path.read_bytes(), bool(facts.st_mode & 0o100), int(facts.st_mtime))
    return found


def pages(client: Client, uri: str, limit: int = 1000) -> Iterator[list[dict[str, Any]]]:
    page: dict[str, object] = {"limit": limit}
    while True:
        answer = client.call("resourceList", uri=uri, _meta={"alcove.page": page})
        yield answer["entries"]
        page["cursor"] = answer["_meta"]["alcove.next"]
        if page["cursor"] is None:
            return


def paged_names(client: Client, uri: str, limit: int = 1000) -> list[str]:
    return [entry["name"] for page in pages(client, uri, limit) for entry in page]


def token(host: Daemon, *flags: str) -> Client:
    """A client whose token has been narrowed by `flags`."""
    return host.connect(host.ctl("token", "create", *flags).stdout.strip())
