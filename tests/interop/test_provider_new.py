"""Each scaffold is built, checked and served as its own README says, outside the checkout."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from authoring import AUTHORING, check, follow_readme, inspect, scaffold, shell
from harness import ALCOVE, DENIED, EXISTS, FAILED, INVALID, NOT_FOUND, Refused, eventually, run

BUILD = "cargo build --release --target wasm32-wasip2"
COMPONENT = "target/wasm32-wasip2/release/my_notes.wasm"
PAGE = b"from the web\n" * 10_000


@pytest.fixture(scope="module")
def rust(tmp_path_factory):
    folder = scaffold(tmp_path_factory.mktemp("rust"), "my-notes")
    return folder, follow_readme(folder)


@pytest.fixture
def website(tmp_path):
    """The origin of a web server whose one file has a name that needs escaping."""
    (tmp_path / "www").mkdir()
    (tmp_path / "www/a b?.txt").write_bytes(PAGE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "www")) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def follow_readme_patiently(folder):
    """These components hold an interpreter, which a debug build of Alcove compiles for a minute or more."""
    with (folder / "alcove.toml").open("a") as config:
        config.write('[plugins.limits]\ncompile_time = "20min"\n')
    return follow_readme(folder, "--config alcove.toml")


def assert_keeps_notes(served, scheme):
    served.ctl("put", f"{scheme}:///todo", input="milk\n")
    assert served.ctl("cat", f"{scheme}:///todo").stdout == "milk\n"
    assert served.ctl("ls", f"{scheme}:///").stdout == "todo\n"
    client = served.connect()
    for code, call in [
        (NOT_FOUND, lambda: client.read(f"{scheme}:///none")),
        (EXISTS, lambda: client.write(f"{scheme}:///todo", b"eggs", createOnly=True)),
        (INVALID, lambda: client.write(f"{scheme}:///todo?.md", b"eggs")),
    ]:
        with pytest.raises(Refused) as refusal:
            call()
        assert refusal.value.code == code
    # More calls than a guest may hold handles, each of which lends it a caller.
    assert {client.read(f"{scheme}:///todo") for _ in range(300)} == {b"milk\n"}
    served.stop()
    assert served.start().ctl("cat", f"{scheme}:///todo").stdout == "milk\n"


def assert_serves_the_web(daemon, folder, website):
    """Fills in the last lines of the project's config, as its README says."""
    config = folder / "alcove.toml"
    before, example = config.read_text().split("grant its origin:")
    config.write_text(before + example.replace("\n# ", "\n").replace("https://example.com", website))
    client = daemon("", "--config", config).start().connect()

    assert client.read(f"{folder.name}:///web/a%20b%3F.txt") == PAGE
    for code, call in [
        (NOT_FOUND, lambda: client.read(f"{folder.name}:///web/none")),
        (DENIED, lambda: client.write(f"{folder.name}:///web/new", b"")),
    ]:
        with pytest.raises(Refused) as refusal:
            call()
        assert refusal.value.code == code


def test_cargo_builds_the_scaffold_and_it_serves(rust, daemon):
    folder, printed = rust
    assert "test result: ok. 1 passed" in printed
    assert "my-notes: 19 passed, 0 failed" in printed
    found = inspect(folder / COMPONENT)
    assert (found["schemes"], found["asks"]) == (["my-notes"], ["home"])
    assert set(found["operations"]) == {"get", "list", "resolve", "put", "watch"}
    assert found["size"] < 200_000
    assert_keeps_notes(daemon("", "--config", folder / "alcove.toml").start(), "my-notes")


def test_the_scaffold_compiles_no_procedural_macro(rust):
    """That of the bindings would be nearly all of a first build."""
    tree = shell(rust[0], "cargo tree --target all --edges normal,build --features alcove-guest/http").stdout
    assert "wit-bindgen" in tree and "(proc-macro)" not in tree


def test_a_provider_that_streams_nothing_imports_no_streams(rust):
    component = (rust[0] / COMPONENT).read_bytes()
    assert b"alcove:provider/files@" in component
    assert b"alcove:provider/streams@" not in component
    assert b"alcove:provider/file-streams@" not in component
    assert b"alcove:provider/resources@" not in component


def test_the_scaffold_passes_rustfmt_and_clippy(rust):
    shell(rust[0], "rustfmt --edition 2024 --check src/lib.rs; cargo clippy --all-targets -- -D warnings")


@pytest.mark.cargo_component
def test_cargo_component_builds_the_same_scaffold(rust, daemon):
    folder, _ = rust
    shell(folder, "cargo component build --release")
    component = folder / COMPONENT.replace("wasip2", "wasip1")
    assert inspect(component)["size"] < 200_000
    outcomes = check(component)
    assert not outcomes["fail"] and len(outcomes["pass"]) == 19
    config = (folder / "alcove.toml").read_text().replace(COMPONENT, str(component))
    assert_keeps_notes(daemon(config).start(), "my-notes")


def test_a_rebuild_takes_over_and_its_panic_explains_itself(rust, daemon, tmp_path):
    folder = shutil.copytree(rust[0], tmp_path / "my-notes")
    served = daemon("", "--config", folder / "alcove.toml", "--reload").start()
    client, source = served.connect(), folder / "src/lib.rs"
    client.write("my-notes:///todo", b"milk")
    lines = source.read_text().splitlines()
    index = next(index for index, line in enumerate(lines) if "fn read(" in line) + 1
    lines.insert(index, 'assert!(uri.path() != "cursed", "this note bites");')
    source.write_text("\n".join(lines))
    shell(folder, BUILD)
    eventually(lambda: "reloaded" in served.log, "the reload")

    with pytest.raises(Refused, match=rf"src/lib\.rs:{index + 1}:.*this note bites") as refusal:
        client.read("my-notes:///cursed")
    assert refusal.value.code == FAILED
    assert client.read("my-notes:///todo") == b"milk"
    served.stop()
    assert "core::panicking::panic_fmt" in served.log and "reader@0.1.0#read" in served.log


def test_componentize_py_builds_the_python_scaffold(tmp_path, daemon, website):
    folder = scaffold(tmp_path, "py-notes", "--lang", "python")
    assert "py-notes: 18 passed, 0 failed" in follow_readme_patiently(folder)
    assert inspect(folder / "py-notes.wasm")["asks"] == ["home", "http:config.url"]
    assert_keeps_notes(daemon("", "--config", folder / "alcove.toml").start(), "py-notes")
    assert_serves_the_web(daemon, folder, website)


def test_jco_builds_the_javascript_scaffold(tmp_path, daemon, website):
    folder = scaffold(tmp_path, "js-notes", "--lang", "js")
    (folder / "node_modules").symlink_to(AUTHORING / "node_modules")
    assert "js-notes: 18 passed, 0 failed" in follow_readme_patiently(folder)
    assert inspect(folder / "js-notes.wasm")["asks"] == ["home", "http:config.url"]
    assert_keeps_notes(daemon("", "--config", folder / "alcove.toml").start(), "js-notes")
    assert_serves_the_web(daemon, folder, website)


def test_the_python_scaffold_passes_ruff_and_mypy(tmp_path):
    folder = scaffold(tmp_path, "notes", "--lang", "python")
    shell(folder, "componentize-py -d wit -w plugin bindings .")
    shell(folder, "ruff check app.py; ruff format --check app.py; mypy --strict --follow-imports=silent app.py")


def test_the_javascript_scaffold_passes_eslint_and_tsc(tmp_path):
    folder = scaffold(tmp_path, "notes", "--lang", "js")
    (folder / "node_modules").symlink_to(AUTHORING / "node_modules")
    (folder / "eslint.config.js").write_text('import js from "@eslint/js"; export default [js.configs.recommended];')
    shell(folder, "npm run types; node_modules/.bin/eslint app.js; node_modules/.bin/tsc -p jsconfig.json")


@pytest.mark.parametrize("name", ["my_notes", "2notes", "file", "mem"])
def test_a_name_that_can_be_no_scheme_is_refused(tmp_path, name):
    done = run(ALCOVE, "provider", "new", tmp_path / name, check=False)
    assert done.returncode == 1 and "the folder's name is the scheme" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/README.md").write_text("mine")
    done = run(ALCOVE, "provider", "new", tmp_path / "notes", check=False)
    assert done.returncode == 1 and "not empty" in done.stderr
    assert [file.read_text() for file in (tmp_path / "notes").iterdir()] == ["mine"]
