"""`alcove provider push`, `pull` and `inspect` against a real registry, beside `oras`."""

import json
import os
import subprocess

import pytest

from authoring import SLOPPY, declare, inspect
from component_servers import LOGIN, front, https_server, registry
from harness import ALCOVE, run
from service_servers import Gitea
from shipping import digest, entry, provider, refusal

MIB = 1 << 20
USER, PASSWORD = LOGIN.values()
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"


@pytest.fixture
def host(daemon, tmp_path):
    return daemon(DOCKER_CONFIG=tmp_path / "logins")


@pytest.fixture
def notes(host):
    return declare(SLOPPY, host.folder / "notes.wasm", "notes", "home")


@pytest.fixture
def public(host):
    with registry(host.folder) as address:
        yield address


@pytest.fixture
def private(host):
    with registry(host.folder, wants_login=True) as address:
        yield address


def oras(host, *arguments, **options):
    return run("oras", *arguments, "--plain-http", env=host.env, cwd=host.folder, **options).stdout


def pulled(host, reference, **options):
    provider(host, "pull", reference, "pulled.wasm", **options)
    return (host.folder / "pulled.wasm").read_bytes()


def push_index(host, reference, entries):
    """`entries` has the platform of each manifest, by its reference."""
    manifests = []
    for source, (architecture, system) in entries.items():
        descriptor = json.loads(oras(host, "manifest", "fetch", "--descriptor", source))
        manifests.append(descriptor | {"platform": {"architecture": architecture, "os": system}})
    index = {"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": manifests}
    (host.folder / "index.json").write_text(json.dumps(index))
    oras(host, "manifest", "push", reference, "index.json")


def enlarge(component):
    """Appends a custom section of 8 MiB, whose name is empty."""
    component.write_bytes(component.read_bytes() + b"\0\x80\x80\x80\x04" + bytes(8 * MIB))


def test_oras_pulls_what_is_pushed(host, notes, public):
    provider(host, "push", notes, f"{public}/ana/memo:1")
    provider(host, "push", "builtin:zip", f"{public}/ana/archives:1")

    oras(host, "pull", f"{public}/ana/memo:1", "--output", "out")
    oras(host, "pull", f"{public}/ana/archives:1", "--output", "out")

    assert (host.folder / "out/notes.wasm").read_bytes() == notes.read_bytes()
    assert digest(host.folder / "out/archives.wasm") == inspect("builtin:zip")["sha256"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["notes.wasm"],
        ["--config", "empty.json:application/vnd.wasm.config.v0+json", "notes.wasm:application/wasm"],
        ["empty.json:text/plain", "notes.wasm:application/wasm"],
    ],
    ids=["plain", "the Wasm layout", "beside another file"],
)
def test_what_oras_pushes_is_pulled(host, notes, public, arguments):
    (host.folder / "empty.json").write_text("{}")
    oras(host, "push", f"{public}/ana/notes:1", *arguments)
    assert pulled(host, f"{public}/ana/notes:1") == notes.read_bytes()


def test_an_index_gives_the_manifest_for_wasip2(host, notes, public):
    name = f"{public}/ana/notes"
    oras(host, "push", f"{name}:other", "notes.toml")
    oras(host, "push", f"{name}:wasip1", "alcove.toml")
    oras(host, "push", f"{name}:wasip2", "notes.wasm:application/wasm")
    others = {f"{name}:other": ("amd64", "linux"), f"{name}:wasip1": ("wasm", "wasip1")}
    push_index(host, f"{name}:all", others | {f"{name}:wasip2": ("wasm", "wasip2")})
    push_index(host, f"{name}:none", others)

    provider(host, "add", f"oci://{name}:all")

    assert entry(host)["sha256"] == digest(notes)
    assert "no manifest for wasm/wasip2" in refusal(host, "add", f"oci://{name}:none")


def test_a_reference_is_inspected_as_its_file_is(host, notes, public):
    provider(host, "push", notes, f"{public}/ana/notes:1")
    with https_server(host.folder, notes.read_bytes()) as (origin, certificate):
        host.env["SSL_CERT_FILE"] = str(certificate)
        for source in [f"oci://{public}/ana/notes:1", f"{origin}/latest"]:
            assert json.loads(provider(host, "inspect", source, "--json").stdout) == inspect(notes)
            assert pulled(host, source) == notes.read_bytes()


def test_a_pull_that_fails_leaves_the_file_alone(host, notes, public):
    name, file = f"{public}/ana/notes", host.folder / "out/mine.wasm"
    provider(host, "push", notes, f"{name}:1")
    oras(host, "push", f"{name}:text", "notes.toml")
    oras(host, "push", f"{name}:two", "notes.toml", "notes.wasm")
    file.parent.mkdir()
    file.write_text("mine")

    assert digest(notes) in refusal(host, "pull", f"{name}:1", file, "--sha256", "0" * 64)
    assert "manifest unknown" in refusal(host, "pull", f"{name}:2", file)
    assert "not a WebAssembly component" in refusal(host, "pull", f"{name}:text", file)
    assert "one layer of the type application/wasm" in refusal(host, "pull", f"{name}:two", file)
    assert "not a regular file" in refusal(host, "pull", f"{name}:1", file.parent)
    assert [found.read_text() for found in file.parent.iterdir()] == ["mine"]


def test_a_registry_that_refuses_chunks_gets_one_piece(host, notes, public):
    enlarge(notes)
    with front(public, lambda method, _size: 405 if method == "PATCH" else None) as strict:
        provider(host, "push", notes, f"{strict.address}/ana/notes:1")
    assert pulled(host, f"{public}/ana/notes:1") == notes.read_bytes()


def test_a_registry_that_caps_a_request_gets_chunks(host, notes, public):
    enlarge(notes)
    with front(public, lambda _method, size: 413 if size > 4 * MIB else None) as capped:
        provider(host, "push", notes, f"{capped.address}/ana/notes:1")
    assert pulled(host, f"{public}/ana/notes:1") == notes.read_bytes()


def test_the_variables_go_with_a_push_or_to_the_registry_that_is_named(host, notes, private):
    reference = f"{private}/ana/notes:1"
    assert f"docker login {private}" in refusal(host, "push", notes, reference)
    provider(host, "push", notes, reference, env=host.env | LOGIN)

    assert f"set ALCOVE_REGISTRY={private}" in refusal(host, "add", f"oci://{reference}", env=host.env | LOGIN)
    named = host.env | LOGIN | {"ALCOVE_REGISTRY": private}
    wrong = refusal(host, "add", f"oci://{reference}", env=named | {"ALCOVE_REGISTRY_PASSWORD": "hunter2"})
    assert "check ALCOVE_REGISTRY_USER" in wrong and "hunter2" not in wrong
    provider(host, "add", f"oci://{reference}", env=named)
    assert entry(host)["sha256"] == digest(notes)


def test_no_login_goes_to_another_registry(host, notes, private):
    oras(host, "login", private, "--username", USER, "--password-stdin", input=PASSWORD)
    named = host.env | LOGIN | {"ALCOVE_REGISTRY": private}

    with front(private) as other:
        reference = f"oci://{other.address}/eve/notes:1"
        for env in [host.env | LOGIN, named]:
            refusal(host, "add", reference, env=env)
            refusal(host, "inspect", reference, env=env)
            refusal(host, "pull", reference, "a.wasm", env=env)
        refusal(host, "push", notes, reference, env=named)

    assert {"GET", "POST"} <= set(other.methods) and not other.logins


def test_the_login_that_oras_stores_for_docker_is_used(host, notes, private):
    oras(host, "login", private, "--username", USER, "--password-stdin", input=PASSWORD)
    provider(host, "push", notes, f"{private}/ana/notes:1")
    assert pulled(host, f"{private}/ana/notes:1") == notes.read_bytes()


def use_helper(host, tmp_path, config, script):
    """Installs `script` as the credential helper called `test`, with `config` as Docker's."""
    folder = tmp_path / "logins"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "docker-credential-test").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "docker-credential-test").chmod(0o755)
    host.env["PATH"] += f":{folder}"


@pytest.mark.parametrize("key", ["credHelpers", "credsStore"])
def test_a_credential_helper_is_asked_for_that_registry(host, notes, private, tmp_path, key):
    config = {key: {private: "test"} if key == "credHelpers" else "test"}
    answer = json.dumps({"Username": USER, "Secret": PASSWORD})
    use_helper(host, tmp_path, config, f"test \"$1 $(cat)\" = 'get {private}' && echo '{answer}'")

    provider(host, "push", notes, f"{private}/ana/notes:1")

    assert pulled(host, f"{private}/ana/notes:1") == notes.read_bytes()


def test_a_helper_that_fails_is_named_only_by_a_registry_that_wants_a_login(host, notes, private, tmp_path):
    use_helper(host, tmp_path, {"credsStore": "test"}, "cat >/dev/null; echo hunter2; exit 1")
    printed = refusal(host, "push", notes, f"{private}/ana/notes:1")
    assert "credential helper gave no login" in printed and "hunter2" not in printed

    with registry(tmp_path) as public:
        provider(host, "push", notes, f"{public}/ana/notes:1")


def test_plain_http_needs_no_certificate_and_https_says_what_it_lacks(host, notes, public, tmp_path):
    host.env |= {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": str(tmp_path / "none")}
    provider(host, "push", notes, f"{public}/ana/notes:1")
    provider(host, "add", f"oci://{public}/ana/notes:1")
    provider(host, "add", f"http://{public}/v2/ana/notes/blobs/sha256:{digest(notes)}")
    assert entry(host)["sha256"] == digest(notes)

    with https_server(host.folder, notes.read_bytes()) as (origin, _certificate):
        assert "name no CA certificate" in refusal(host, "add", f"{origin}/notes.wasm")


def test_a_system_without_certificates_still_checks_a_servers(host, notes, public):
    hide = 'for folder in /etc/ssl /etc/pki; do test ! -d $folder || mount -t tmpfs none $folder; done; exec "$@"'
    bare = ["unshare", "--map-root-user", "--mount", "sh", "-ec", hide, "sh"]
    if run(*bare, "true", check=False).returncode != 0:
        pytest.skip("this system gives no mount namespace, in which to hide its certificates")
    env = {name: value for name, value in host.env.items() if not name.startswith("SSL_CERT_")}
    provider(host, "push", notes, f"{public}/ana/notes:1")

    def add(source, **options):
        return run(*bare, ALCOVE, "provider", "add", source, env=env, stdin=subprocess.DEVNULL, **options)

    add(f"oci://{public}/ana/notes:1")
    assert entry(host)["sha256"] == digest(notes)
    with https_server(host.folder, notes.read_bytes()) as (origin, _certificate):
        assert "UnknownIssuer" in add(f"{origin}/notes.wasm", check=False).stderr


def test_a_registry_that_gives_out_tokens_takes_dockers_login(host, notes, tmp_path):
    (tmp_path / "gitea").mkdir()
    with Gitea(tmp_path / "gitea") as gitea:
        address = f"127.0.0.1:{gitea.port}"
        reference = f"{address}/ana/memo:1"
        assert "docker login" in refusal(host, "push", notes, reference)

        oras(host, "login", address, "--username", "ana", "--password-stdin", input=gitea.PASSWORD)
        provider(host, "push", notes, reference)

        assert pulled(host, reference) == notes.read_bytes()
        assert f"write oci://{reference}" in refusal(host, "inspect", reference)
