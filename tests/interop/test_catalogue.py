"""What holds for all of `git:`, `sqlite:`, `s3:`, `dav:` and `forge:`: each way in, stacking, and `provider add`."""

import json
import tarfile
import tomllib
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from authoring import ROGUE, declare
from catalogue import HOME, SQLITE, commit, git, mounted, new_repository, remote, s3_on, sqlite3, stacked
from harness import DENIED, NOT_FOUND, TIMEOUT
from mcp_clients import connect, text
from mounts import needs_fuse, soon
from service_servers import Gitea
from shipping import at_a_terminal, entry, provider, refusal
from stores import refusal as refused_call

pytestmark = pytest.mark.anyio

NEEDLE = "a needle"


@pytest.fixture
def data(tmp_path):
    """A folder with a repository, a database and an archive, each of which holds `NEEDLE`."""
    folder = tmp_path / "data"
    commit(new_repository(folder / "app"), {"src/a.txt": f"{NEEDLE}\n"})
    git(folder / "app", "gc")
    commit(folder / "app", {"loose.txt": "hay\n"})
    sqlite3(folder / "shop.db", f"CREATE TABLE notes(text); INSERT INTO notes VALUES ('{NEEDLE}'), ('hay');")
    with tarfile.open(folder / "site.tar.gz", "w:gz") as archive:
        archive.add(folder / "app/src", "src")
    return folder


# The folder to search in each scheme, and the path from there to the one file that holds the needle.
STACKED = {"git:///app/main": "src/a.txt", "sqlite:///shop.db": "notes/1.json", "zip:///site.tar.gz": "src/a.txt"}


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        server.api("ana", "POST", "/user/repos", {"name": "app"})
        for body in [NEEDLE, "hay"]:
            server.api("ana", "POST", "/repos/ana/app/issues", {"title": "One", "body": body})
        (server.folder / "token").write_text(server.access_token("ana", "all"))
        yield server


@pytest.fixture
def everything(daemon, data, minio, s3, gitea, tmp_path):
    """A daemon that serves every scheme of the catalogue, and the places of the needle in it."""
    other = daemon(f'homes.path = "homes"\n{HOME}').start()
    config = mounted("builtin:git", "/repos", data) + mounted(SQLITE, "/databases", data)
    config += mounted("builtin:zip", "/archives", data) + s3_on(minio, tmp_path)
    config += remote(
        "dav", other.address.replace("ws:", "http:") + "/dav/home", f'bearer_file = "{other.data_dir}/token"'
    )
    config += remote("forge", gitea.origin, f'bearer_file = "{gitea.folder}/token"')
    host = daemon(config).start()

    places = STACKED | {f"s3:///{s3.name}/d": "src/a.txt", "dav:///d": "src/a.txt", "forge:///ana/app": "issues/1.md"}
    for root in [f"s3:///{s3.name}/d", "dav:///d"]:
        host.ctl("sync", data / "app/src", f"{root}/src")
    return host, places


def path_of(uri):
    return uri.replace(":///", "/")


async def test_each_works_through_grep_webdav_and_mcp(everything):
    host, places = everything
    dav = host.address.replace("ws:", "http:") + "/dav/"

    def ask(method, uri):
        request = Request(dav + path_of(uri), method=method, headers={"Authorization": f"Bearer {host.token}"})
        request.add_header("Depth", "1")
        return build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT).read().decode()

    async with connect(host, "http") as model:
        for root, path in places.items():
            uri, (folder, name) = f"{root}/{path}", path.split("/")
            assert host.ctl("grep", "-l", NEEDLE, root).stdout == f"{uri}\n"
            assert NEEDLE in ask("GET", uri) and f"{path}<" in ask("PROPFIND", f"{root}/{folder}/")
            assert NEEDLE in await text(model, "ahp_resource", uri=uri)
            assert name in await text(model, "ahp_list", uri=f"{root}/{folder}")
            assert uri in await text(model, "ahp_search", uri=root, pattern=NEEDLE)
        assert '"n":2' in await text(model, "ahp_resource", uri="sqlite:///shop.db?sql=SELECT count(*) n FROM notes")


@needs_fuse
def test_each_works_through_the_mount(everything, mount, data, s3):
    host, places = everything
    folder = mount(host)

    for root, path in places.items():
        assert folder.shell(f"cd {path_of(root)}; grep -rl '{NEEDLE}'") == f"{path}\n"
    for root in [f"s3/{s3.name}/d", "dav/d"]:
        script = "mkdir new; echo a >new/a; echo b >>new/a; head -c 3000000 /dev/zero >new/big; mv new old; cat old/a"
        assert folder.shell(f"cd {root}; {script}; wc -c <old/big; rm -r old src; ls") == "a\nb\n3000000\n"
    assert folder.shell("cd forge/ana/app/issues; echo Mended >>2.md; tail -n 1 2.md") == "> Mended\n"

    head = commit(data / "app", {"src/a.txt": "moved on\n"})
    sqlite3(data / "shop.db", "UPDATE notes SET text = 'moved on';")
    assert folder.shell(f"ls git/app >/dev/null; cat git/app/{head[:8]}/src/a.txt") == "moved on\n"
    for path in ["git/app/main/src/a.txt", "git/app/.diff/main", "sqlite/shop.db/notes/1.json"]:
        soon(lambda path=path: "moved on" in (folder / path).read_text())


@pytest.mark.parametrize("scheme", ["home", "s3"])
def test_archives_repositories_and_databases_are_read_from_another_scheme(daemon, data, minio, s3, tmp_path, scheme):
    root = f"s3:///{s3.name}/data" if scheme == "s3" else "home:///data"
    below = "".join(stacked(source, root) for source in ["builtin:git", SQLITE, "builtin:zip"])
    host = daemon(f'homes.path = "homes"\n{HOME}{s3_on(minio, tmp_path)}{below}').start()
    sqlite3(data / "empty.db", "SELECT 1;")
    host.ctl("sync", data, root)
    client = host.connect()

    for top, path in STACKED.items():
        assert host.ctl("grep", "-l", NEEDLE, top).stdout == f"{top}/{path}\n"
    assert client.read("git:///app/.log/main").decode() == git(data / "app", "log", "--no-decorate")

    client.watch("git:///app/main")
    commit(data / "app", {"loose.txt": "new\n"})
    host.ctl("sync", data / "app/.git/objects", f"{root}/app/.git/objects")
    client.write(f"{root}/app/.git/refs/heads/main", git(data / "app", "rev-parse", "HEAD").encode())
    client.await_change("updated", "git:///app/main/loose.txt")


def test_what_one_person_has_read_from_their_home_serves_no_other(daemon, data):
    below = "".join(stacked(source, "home:///") for source in ["builtin:git", SQLITE, "builtin:zip"])
    host = daemon(f'users = "users.json"\nhomes.path = "homes"\n{HOME}{below}').start()
    tokens = {}
    for person in ["ana", "bo"]:
        host.alcove("user", "add", person, "--role", "admin")
        tokens[person] = host.alcove("user", "token", person).stdout.strip()
    as_ana = ["--url", f"{host.address}/?tkn={tokens['ana']}"]
    host.ctl(*as_ana, "sync", data, "home:///")
    ana, bo = host.connect(tokens["ana"]), host.connect(tokens["bo"])

    for top, path in STACKED.items():
        assert NEEDLE.encode() in ana.read(f"{top}/{path}")
        refused_call(bo.read, f"{top}/{path}", code=NOT_FOUND)
        without_home = host.connect(host.ctl(*as_ana, "token", "create", "--read", top).stdout.strip())
        refused_call(without_home.read, f"{top}/{path}", code=DENIED)


def test_add_asks_for_the_directory_of_git_and_serves_at_once(daemon, data):
    host = daemon().start()

    shown = at_a_terminal(host, f"{data}/nowhere\n~/data\n".encode(), "add", "builtin:git", HOME=str(data.parent))

    assert "The directory to mount at /repos:" in shown and "nowhere" in shown and "has taken it up" in shown
    mounts = [{"host": str(data), "guest": "/repos", "write": False}]
    assert entry(host) == {"source": "builtin:git", "scheme": "git", "allow": {"dirs": mounts}}
    assert NEEDLE.encode() in host.connect().read("git:///app/main/src/a.txt")
    assert not list(host.data_dir.glob("plugins/*"))


def test_add_takes_a_directory_or_a_root_from_its_flags(daemon, data):
    host = daemon().start()
    for flags, cause in [
        (["builtin:git", "--dir", data / "shop.db"], "is not a directory"),
        (["builtin:git", "--dir", host.folder], "the daemon's own files"),
        (["builtin:git", "--sha256", "0" * 64], "leave out --sha256"),
        (["builtin:mem", "--dir", data], "asks for no directory"),
        (["builtin:git", "--dir", f"/repos/../etc={data}"], "at or below /repos"),
        (["builtin:sqlite"], "sqlite.wasm"),
        (["builtin:s3"], "config.url"),
        (["builtin:gti"], "choose from git"),
    ]:
        assert cause in refusal(host, "add", *flags)

    provider(host, "add", "builtin:git", "--dir", f"/repos/one={data}/app/.git")
    assert "without asking" not in provider(host, "add", "builtin:git", "--dir", f"/repos/two={data}/app").stdout
    for _ in range(2):
        provider(host, "add", SQLITE, "--dir", data)
    provider(host, "add", "builtin:zip", "--set", f"root={data.as_uri()}", "--yes")
    assert "`auth`" in provider(host, "add", "builtin:dav", "--set", "url=http://127.0.0.1:1/a", "--yes").stdout

    client = host.connect()
    assert client.names("git:///") == ["one", "two"]
    assert all(NEEDLE.encode() in client.read(f"{top}/{path}") for top, path in list(STACKED.items())[1:])


def test_the_new_names_are_neither_served_nor_reserved(daemon, tmp_path):
    host = daemon().start()
    available = json.loads(provider(host, "list", "--available", "--json").stdout)
    names = {"git", "s3", "dav", "forge"}
    assert {f"builtin:{name}" for name in names} < {found["source"] for found in available}
    assert all(word in provider(host, "list", "--available").stdout for word in ["builtin:git ", "sqlite.wasm"])
    assert not names & {*json.loads(host.ctl("schemes", "--json").stdout)}

    provider(host, "add", declare(ROGUE, tmp_path / "mine.wasm", "git"))
    assert "replaces" in provider(host, "add", "builtin:git", "--yes").stdout
    assert tomllib.loads(host.config.read_text())["plugins"] == [{"source": "builtin:git", "scheme": "git"}]
