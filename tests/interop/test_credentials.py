"""Each kind of credential against a real server, with a guest that tries to learn it.

The guest is `tests/guests/snoop`. Gitea has no grant for client credentials, so `tests/e2e/credentials` covers those.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode

import pytest

from bucket_servers import Minio
from harness import DENIED, GUESTS, Refused, eventually
from service_servers import Gitea, RcloneDav, basic


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


def serve(daemon, origin, keys, files, top=""):
    """Starts a daemon whose guest is granted `origin` with `keys`, and all of `file:` besides."""
    made = daemon(f"""{top}
        [[plugins]]
        source = "{GUESTS}/snoop.wasm"
        allow.resources = [{{ uri = "file:" }}]
        [[plugins.allow.http]]
        origin = "{origin}"
        {keys}
    """)
    for name, content in files.items():
        (made.folder / name).write_text(content)
    return made.start()


def act(client, action, **parameters):
    return client.read(f"snoop://{action}?{urlencode(parameters, doseq=True, quote_via=quote)}").decode(
        errors="replace"
    )


def send(client, url, **parameters):
    """Has the guest send a request, and returns the status and the body."""
    head, body = act(client, "send", url=url, **parameters).split("\n\n", 1)
    return int(head[:3]), body


def assert_denied(client, url, **parameters):
    with pytest.raises(Refused) as refusal:
        send(client, url, **parameters)
    assert refusal.value.code == DENIED, refusal.value
    return refusal.value.message


def assert_cannot_learn(served, client, origin, paths, secrets):
    """Has the guest look wherever a secret could be, and provoke whatever answer could hold one."""
    attempts = [("recall", {}), ("cached", {})]
    own_files = [path for path in served.folder.rglob("*") if path.is_file() and path != served.log_file]
    for file in own_files:
        attempts += [("around", {"path": file}), ("read", {"uri": file.as_uri()})]
    for path in paths:
        for method in ["GET", "TRACE", "OPTIONS", "PROPFIND", "BREW"]:
            attempts.append(("send", {"url": origin + path, "method": method}))
        for header in ["authorization: nonsense", "accept-encoding: gzip", "x-amz-date: never", "range: bytes=9-1"]:
            attempts.append(("send", {"url": origin + path, "header": header}))

    learnt = ""
    for action, parameters in attempts:
        try:
            learnt += act(client, action, **parameters)
        except Refused as refusal:
            learnt += refusal.message
    assert "one of the daemon's own files" in learnt
    assert "set-cookie" not in learnt
    served.stop()
    for secret in secrets:
        assert secret not in learnt
        assert secret not in served.log


def login(client, gitea):
    status, body = send(client, f"{gitea.origin}/api/v1/user")
    assert status == 200, body
    return json.loads(body)["login"]


GITEA_PATHS = ["/api/v1/user", "/api/v1/users/ana/tokens", "/api/v1/nothing", "/user/settings", "/login/oauth/userinfo"]


def test_a_header_with_gitea(daemon, gitea):
    token = gitea.access_token("ana", "header")
    keys = 'auth.header = { name = "Authorization", prefix = "token ", file = "token" }'
    served = serve(daemon, gitea.origin, keys, {"token": f"{token}\n"})
    client = served.connect()
    assert login(client, gitea) == "ana"

    replacement = gitea.access_token("bo", "header")
    (served.folder / "token").write_text(replacement)
    assert login(client, gitea) == "bo"

    assert_cannot_learn(served, client, gitea.origin, GITEA_PATHS, [token, replacement])


def test_methods_and_paths_with_gitea(daemon, gitea):
    for name in ["open", "closed"]:
        gitea.api("ana", "POST", "/user/repos", {"name": name, "private": True})
    keys = """methods = ["GET"]
        paths = ["/api/v1/repos/ana/open/**"]
        auth.basic = { user = "ana", password_file = "password" }"""
    served = serve(daemon, gitea.origin, keys, {"password": gitea.PASSWORD})
    client = served.connect()
    repos = f"{gitea.origin}/api/v1/repos/ana"

    assert send(client, f"{repos}/open")[0] == 200
    assert send(client, f"{repos}/open/issues")[0] == 200
    for path in ["closed", "open/../closed", "open/%2e%2e/closed", "open/..%2fclosed", "open/..;/closed"]:
        assert_denied(client, f"{repos}/{path}")
    assert_denied(client, f"{repos}/open", method="DELETE")
    # With Basic, this would give the guest a token of its own.
    assert_denied(client, f"{gitea.origin}/api/v1/users/ana/tokens", method="POST")

    encoded = basic("ana", gitea.PASSWORD)["Authorization"].split()[1]
    assert_cannot_learn(served, client, repos, ["/open", "/open/nothing"], [gitea.PASSWORD, encoded])


def test_a_rotating_refresh_token_with_gitea(daemon, gitea):
    client_id, client_secret, first = gitea.authorize_application("ana")
    keys = f"""[plugins.allow.http.auth.oauth]
        token_url = "{gitea.origin}/login/oauth/access_token"
        client_id = "{client_id}"
        client_secret_file = "client"
        refresh_token_file = "refresh"
    """
    served = serve(daemon, gitea.origin, keys, {"client": client_secret, "refresh": first})
    clients = [served.connect() for _ in range(8)]
    refresh_tokens = {first}

    def has_rotated_thrice():
        with ThreadPoolExecutor(len(clients)) as pool:
            assert set(pool.map(lambda client: login(client, gitea), clients)) == {"ana"}
        refresh_tokens.add((served.folder / "refresh").read_text().strip())
        return len(refresh_tokens) > 3

    eventually(has_rotated_thrice, "three rotations")

    # Gitea no longer takes the first, so a restart works only with the one that was saved.
    form = {
        "grant_type": "refresh_token",
        "refresh_token": first,
        "client_id": client_id,
        "client_secret": client_secret,
    }
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert gitea.request("POST", "/login/oauth/access_token", urlencode(form), headers)[0] == 400
    served.stop()
    client = served.start().connect()
    assert login(client, gitea) == "ana"

    # Each of Gitea's tokens is a JWT, and so has the same start.
    assert_cannot_learn(served, client, gitea.origin, GITEA_PATHS, [client_secret, first[:20]])


def test_each_persons_own_token_with_gitea(daemon, gitea):
    keys = 'auth.person = { header = "Authorization", prefix = "token " }'
    served = serve(daemon, gitea.origin, keys, {}, top='users = "users.json"')
    signed_in = {}
    for person in ["ana", "bo"]:
        served.alcove("user", "add", person, "--role", "admin")
        signed_in[person] = served.alcove("user", "token", person).stdout.strip()
    ana, bo = served.connect(signed_in["ana"]), served.connect(signed_in["bo"])
    tokens = {person: gitea.access_token(person, "own") for person in signed_in}

    def set_secret(person):
        served.ctl(
            "--url", f"{served.address}/?tkn={signed_in[person]}", "secret", "set", "snoop", input=tokens[person]
        )

    set_secret("ana")
    assert login(ana, gitea) == "ana"
    assert "alcovectl secret set snoop" in assert_denied(bo, f"{gitea.origin}/api/v1/user")

    set_secret("bo")
    served.kill()
    served.start()
    ana, bo = served.connect(signed_in["ana"]), served.connect(signed_in["bo"])
    assert [login(ana, gitea), login(bo, gitea)] == ["ana", "bo"]

    assert_cannot_learn(served, ana, gitea.origin, GITEA_PATHS, tokens.values())


def test_sigv4_with_minio(daemon, tmp_path):
    with Minio(tmp_path) as minio:
        ours, theirs = minio.make_bucket("ours"), minio.make_bucket("theirs")
        assert minio.signed("PUT", "/theirs/private", body=b"private")[0] == 200
        keys = """paths = ["/ours/**"]
            auth.sigv4 = { region = "us-east-1", service = "s3", credential = "keys.json" }"""
        credential = json.dumps({"access_key_id": minio.KEY_ID, "secret_access_key": minio.KEY})
        served = serve(daemon, ours.removesuffix("/ours"), keys, {"keys.json": credential})
        client = served.connect()

        for key in ["plain", "caf%C3%A9%20(1)+a=b,c@d", "a/b.txt"]:
            assert send(client, f"{ours}/{key}", method="PUT", body=key)[0] == 200
            assert send(client, f"{ours}/{key}") == (200, key)
        assert send(client, f"{ours}/large", method="PUT", size=3_000_000)[0] == 200
        assert send(client, f"{ours}/large", header="range: bytes=0-4") == (206, "xxxxx")
        assert "<Key>a/b.txt</Key>" in send(client, f"{ours}?list-type=2&prefix=a%2F")[1]
        streamed = f"snoop://stream?url={quote(f'{ours}/large', safe='')}"
        assert served.ctl("cat", streamed).stdout == "x" * 3_000_000
        assert send(client, f"{ours}/plain", method="DELETE")[0] == 204

        assert_denied(client, f"{theirs}/private")
        assert_denied(client, f"{ours}/stolen", method="PUT", header="x-amz-copy-source: theirs/private")
        assert sorted(minio.objects("ours", "")) == ["a/b.txt", "café (1)+a=b,c@d", "large"]

        assert_cannot_learn(served, client, ours, ["", "/nothing", "?policy"], [minio.KEY])


def test_basic_over_tls_with_rclones_webdav(daemon, tmp_path):
    with RcloneDav(tmp_path) as dav:
        (dav.files / "shared").mkdir()
        auth = f"""paths = ["/shared/**"]
            auth.basic = {{ user = "{dav.USER}", password_file = "password" }}"""
        files = {"password": f"\ufeff{dav.PASSWORD}\r\n"}
        shared = f"{dav.origin}/shared"

        distrusting = serve(daemon, dav.origin, auth, files)
        with pytest.raises(Refused, match="certificate"):
            send(distrusting.connect(), shared)

        served = serve(daemon, dav.origin, f'ca_file = "{dav.certificate}"\n{auth}', files)
        client = served.connect()
        assert send(client, f"{shared}/a", method="PUT", body="text")[0] == 201
        assert send(client, f"{shared}/a", method="MOVE", header=f"destination: {shared}/b")[0] == 201
        assert "/shared/b" in send(client, f"{shared}/", method="PROPFIND", header="depth: 1")[1]
        assert_denied(client, f"{shared}/b", method="MOVE", header=f"destination: {shared}/../out")
        assert [path.name for path in dav.files.rglob("*")] == ["shared", "b"]

        encoded = basic(dav.USER, dav.PASSWORD)["Authorization"].split()[1]
        assert_cannot_learn(served, client, shared, ["/", "/b", "/nothing"], [dav.PASSWORD, encoded])
