"""`alcove provider inspect`, `declare` and `check`."""

import hashlib
import json
import zipfile

import pytest

from authoring import ROGUE, SLOPPY, check, declare, inspect
from harness import ALCOVE, GUESTS, run
from shipping import with_schema

VIEW = GUESTS / "toolkit_view.wasm"


def refusal(*arguments):
    done = run(ALCOVE, "provider", *arguments, check=False)
    assert done.returncode == 1
    return done.stderr


def test_inspect_shows_what_a_component_is():
    wasm, found = SLOPPY.read_bytes(), inspect(SLOPPY)
    assert (found["size"], found["sha256"]) == (len(wasm), hashlib.sha256(wasm).hexdigest())
    assert (found["schemes"], found["asks"], found["abi"]) == (["sloppy"], ["home"], "0.1.0")
    assert set(found["operations"]) == {"get", "list", "resolve", "put", "move", "watch"}
    assert "http" not in found["imports"]
    assert {"files", "http", "dirs", "sockets (never granted)"} <= set(inspect(ROGUE)["imports"])
    rows = dict(line.split(maxsplit=1) for line in run(ALCOVE, "provider", "inspect", SLOPPY).stdout.splitlines())
    assert rows.keys() == found.keys() and rows["sha256"] == found["sha256"]


@pytest.mark.parametrize("command", ["inspect", "check"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"<html>", "not a WebAssembly component"),
        (lambda: b"\0asm\1\0\0\0", "a core module"),
        (lambda: b"\0asm\x0d\0\1\0", "does not export alcove:provider/reader"),
        (lambda: SLOPPY.read_bytes()[:5000], "damaged"),
        (lambda: SLOPPY.read_bytes().replace(b"@0.1.0", b"@0.9.0"), "version 0.9.0"),
    ],
)
def test_what_is_no_provider_is_refused_with_its_cause(tmp_path, command, content, cause):
    (tmp_path / "bad.wasm").write_bytes(content())
    assert cause in refusal(command, tmp_path / "bad.wasm")


def test_declare_replaces_the_declaration(tmp_path):
    asks = ["team:web", *(f"http:https://api-{number}.example.com" for number in range(8))]
    found = inspect(declare(SLOPPY, tmp_path / "other.wasm", "neat", *asks))
    assert (found["schemes"], found["asks"]) == (["neat"], asks)


@pytest.mark.parametrize(("text", "cause"), [('version = 1\nasks = ["root"]', '"root"'), ("version = 2", "version 2")])
def test_declare_writes_nothing_of_a_bad_declaration(tmp_path, text, cause):
    (tmp_path / "plugin.toml").write_text(text)
    assert cause in refusal("declare", SLOPPY, tmp_path / "plugin.toml", "-o", tmp_path / "out.wasm")
    assert not (tmp_path / "out.wasm").exists()


def test_check_skips_what_a_sound_provider_does_not_export():
    outcomes = check(SLOPPY)
    assert not outcomes["fail"] and "a_watch_reports_each_change" in outcomes["pass"]
    assert outcomes["skipped"]["a_deleted_file_is_gone"] == "it has no delete"


@pytest.mark.parametrize(
    ("fault", "case", "reason"),
    [
        ("ignores-conditions", "create_only_leaves_what_is_there", "ignores the condition"),
        ("lists-a-ghost", "what_is_listed_can_be_read", "a-ghost cannot be read"),
        ("announces-nothing", "a_watch_reports_each_change", "announce it"),
    ],
)
def test_check_catches_a_fault(tmp_path, fault, case, reason):
    (tmp_path / "alcove.toml").write_text(f'[[plugins]]\nsource = "{SLOPPY}"\nconfig.fault = "{fault}"\n')
    assert reason in check(SLOPPY, "--config", tmp_path / "alcove.toml")["fail"][case]


def test_check_reads_the_samples_of_a_read_only_provider(tmp_path):
    (tmp_path / "archives").mkdir()
    with zipfile.ZipFile(tmp_path / "archives/a.zip", "w") as archive:
        archive.writestr("docs/x.txt", "x")
    config = tmp_path / "alcove.toml"
    config.write_text('[[plugins]]\nsource = "builtin:zip"\nallow.dirs = [{ host = "archives", guest = "/archives" }]')

    outcomes = check("builtin:zip", "--config", config, "--sample", "zip:///a.zip/docs/x.txt")
    assert not outcomes["fail"] and {"each_sample_is_read", "what_is_listed_can_be_read"} <= outcomes["pass"].keys()
    assert {"each_sample_is_read_in_ranges", "a_page_has_the_names_of_a_listing"} <= outcomes["pass"].keys()
    assert outcomes["skipped"]["bytes_come_back_as_written"] == "it has no put"
    outcomes = check("builtin:zip", "--config", config, "--sample", "zip:///a.zip/none")
    assert list(outcomes["fail"]) == ["each_sample_is_read"]
    assert "not of its schemes" in refusal("check", "builtin:zip", "--sample", "mem:///a")


def test_check_knows_a_scheme_of_records():
    record = {"scope": "all", "kind": "model", "effect": "allow", "match": {"model": ["*"]}}
    outcomes = check("builtin:policy", "--record", json.dumps(record))
    assert not outcomes["fail"] and set(outcomes["skipped"]) == {"each_sample_is_read", "each_sample_is_read_in_ranges"}
    assert "a_record_comes_back_as_json" in outcomes["pass"] and "bytes_come_back_as_written" not in outcomes["pass"]
    outcomes = check("builtin:policy")
    assert not outcomes["fail"] and "--record" in outcomes["skipped"]["a_record_comes_back_as_json"]


def test_check_fails_a_name_that_no_uri_could_have(tmp_path):
    assert 'listed ".." in rogue://,' in check(ROGUE)["fail"]["what_is_listed_can_be_read"]
    paged = check(
        declare(GUESTS / "rogue_streams.wasm", tmp_path / "a.wasm", "rogue"), "--write-under", "rogue://untidy"
    )
    assert 'listed ".." in rogue://untidy' in paged["fail"]["pages_list_each_entry_once_with_its_details"]


def test_check_says_when_it_proved_nothing():
    assert "proved nothing" in run(ALCOVE, "provider", "check", "builtin:zip").stdout
    assert "proved nothing" in run(ALCOVE, "provider", "check", "builtin:zip", "--json").stderr
    assert "proved nothing" not in run(ALCOVE, "provider", "check", SLOPPY).stdout


@pytest.mark.parametrize("root", ["home:///", "home:///deep/down", "mem:///", "other:///a"])
def test_check_stands_in_for_the_resource_that_a_provider_builds_on(tmp_path, root):
    (tmp_path / "archives/old").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "archives/old/a.zip", "w") as archive:
        archive.writestr("x.txt", "x")
    flags = ["--set", f"root={root}", "--seed", tmp_path / "archives", root, "--sample", "zip:///old/a.zip/x.txt"]

    outcomes = check("builtin:zip", *flags)

    assert not outcomes["fail"] and {"each_sample_is_read", "what_is_listed_can_be_read"} <= outcomes["pass"].keys()


def test_check_seeds_the_callers_home(tmp_path):
    reader = declare(ROGUE, tmp_path / "reader.wasm", "reader", "caller_home")
    sample = ["--sample", "reader://read-home?notes/a"]
    assert "each_sample_is_read" in check(reader, *sample)["fail"]
    seed = ["--seed", tmp_path / "reader.toml", "home:///notes/a"]
    assert "each_sample_is_read" in check(reader, *sample, *seed)["pass"]


def test_check_writes_where_it_is_told(tmp_path):
    inbox = declare(VIEW, tmp_path / "inbox.wasm", "view", "resource:mem:", "resource-write:mem:///inbox")
    done = run(ALCOVE, "provider", "check", inbox, "--set", "root=mem:///", check=False)
    assert done.returncode == 1 and "--write-under" in done.stdout

    outcomes = check(inbox, "--set", "root=mem:///", "--write-under", "view:///inbox")

    assert not outcomes["fail"] and "a_tree_is_copied_and_moved_but_not_into_itself" in outcomes["pass"]


def test_check_names_the_config_that_is_missing(tmp_path):
    strict = with_schema(SLOPPY, tmp_path / "strict.wasm", {"required": ["fault"]})
    assert "config.fault" in refusal("check", strict)
    assert "what_is_listed_can_be_read" in check(strict, "--set", "fault=lists-a-ghost")["fail"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([SLOPPY, "--write-under", "mem:///a"], "not of its schemes"),
        ([SLOPPY, "--write-under", "sloppy:///a", "--write-under", "sloppy:///b"], "twice"),
        (["builtin:bot", "--write-under", "bot:///a"], "no directories"),
        ([SLOPPY, "--seed", "/none/such", "sloppy:///a"], "/none/such"),
        ([SLOPPY, "--seed", SLOPPY, "file:///a"], "serves no file:"),
    ],
)
def test_check_refuses_a_flag_that_it_cannot_honour(arguments, cause):
    assert cause in refusal("check", *arguments)
