"""Each kind of credential that the clouds give out, and the ways in which a bucket is addressed."""

import base64
import json
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from bucket_mocks import SECRET, Reply
from bucket_proxy import Proxy, error
from bucket_servers import Minio
from harness import eventually
from stores import PART, PASSWORD, Store, refusal, refusal_to_start


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


def token_reply(tokens):
    return Reply(200, json.dumps({"access_token": tokens.mint(), "expires_in": 3600}).encode())


def assert_works(daemon):
    """Makes each kind of request that a bucket gets."""
    client = daemon.connect()
    large = bytes(range(256)) * (PART // 256 + 1)
    (daemon.folder / "large").write_bytes(large)

    client.call("resourceMkdir", uri="home:///a%20b")
    client.write("home:///a%20b/caf%C3%A9+1", b"one")
    client.write("home:///a%20b/caf%C3%A9+1", b" two", mode="append")
    daemon.ctl("cp", "large", "home:///a%20b/large")
    client.call("alcove/setAttributes", uri="home:///a%20b/large", executable=True)
    client.call("resourceMove", source="home:///a%20b", destination="home:///c")

    assert client.names("home:///c") == ["café+1", "large"]
    assert client.read("home:///c/caf%C3%A9+1") == b"one two"
    assert client.read("home:///c/large") == large
    client.call("resourceDelete", uri="home:///c", recursive=True)
    assert client.names("home:///") == []


def test_an_azure_account_key(homes, azure, azurite):
    credential = {"account_name": azurite.ACCOUNT, "account_key": azurite.KEY}
    assert_works(homes(azure.with_credential(credential)).start())

    wrong = credential | {"account_key": base64.b64encode(SECRET.encode()).decode()}
    assert "InvalidAuthenticationInfo" in refusal_to_start(homes(azure.with_credential(wrong)))


def test_an_azure_sas_works_and_is_in_no_message(homes, azure, azurite):
    sas = azurite.sas(azure.name, "rcwdl")
    signature = sas.partition("sig=")[2]
    daemon = homes(azure.with_credential({"sas": f"?{sas}"})).start()
    assert_works(daemon)

    (daemon.folder / "credential.json").write_text(json.dumps({"sas": azurite.sas(azure.name, "rl")}))
    assert "403" in refusal(daemon.connect().write, "home:///a", b"")
    daemon.stop()
    assert signature not in daemon.log and "sig=" not in daemon.log


def test_an_entra_client_secret(homes, azure, tokens):
    expected = {"grant_type": "client_credentials", "client_id": "app", "client_secret": SECRET}
    expected["scope"] = "https://storage.azure.com/.default"
    tokens.override = lambda request: token_reply(tokens) if form_of(request) == expected else Reply(400)

    credential = {"tenant_id": "t", "client_id": "app", "client_secret": SECRET, "token_url": f"{tokens.url}/token"}
    daemon = homes(azure.with_credential(credential)).start()
    assert_works(daemon)
    assert len(tokens.requests) == 1
    assert json.loads((daemon.folder / "credential.json").read_text()) == credential


def test_a_refresh_names_its_client_and_needs_no_first_token(homes, gcs, tokens):
    client = {"client_id": "app", "client_secret": SECRET, "scope": "storage offline_access"}
    tokens.override = lambda sent: tokens.answer(sent) if form_of(sent).items() >= client.items() else Reply(400)

    daemon = homes(gcs.with_credential({"refresh_url": f"{tokens.url}/token"} | tokens.grant() | client)).start()
    daemon.connect().write("home:///a", b"kept")
    daemon.stop()
    assert daemon.start().connect().read("home:///a") == b"kept"
    assert json.loads((daemon.folder / "credential.json").read_text()).items() >= client.items()


def test_the_file_of_a_gcloud_login_is_used_and_left_alone(homes, gcs, tokens):
    credential = {"type": "authorized_user", "client_id": "app", "client_secret": SECRET, "account": ""}
    credential |= {"refresh_token": SECRET, "token_uri": f"{tokens.url}/token"}
    tokens.override = lambda request: token_reply(tokens) if form_of(request)["client_id"] == "app" else Reply(400)
    daemon = homes(gcs.with_credential(credential)).start()
    daemon.connect().write("home:///a", b"")
    assert json.loads((daemon.folder / "credential.json").read_text()) == credential


def test_a_google_service_account(homes, gcs, tokens):
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    credential = {"type": "service_account", "project_id": "p", "client_email": "homes@p.invalid"}
    credential |= {"private_key": pem.decode(), "private_key_id": "k1", "token_uri": f"{tokens.url}/token"}

    def verify(request):
        form = form_of(request)
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        parts = form["assertion"].split(".")
        header, claims, signature = (base64.urlsafe_b64decode(f"{part}==") for part in parts)
        key.public_key().verify(signature, ".".join(parts[:2]).encode(), padding.PKCS1v15(), hashes.SHA256())
        assert json.loads(header) == {"alg": "RS256", "typ": "JWT", "kid": "k1"}
        claims = json.loads(claims)
        assert (claims["iss"], claims["aud"]) == (credential["client_email"], credential["token_uri"])
        assert claims["scope"].endswith("/devstorage.read_write") and 0 < claims["exp"] - claims["iat"] <= 3600
        return token_reply(tokens)

    tokens.override = verify
    assert_works(homes(gcs.with_credential(credential)).start())
    assert "RSA key" in refusal_to_start(homes(gcs.with_credential(credential | {"private_key": SECRET})))


def test_a_token_that_the_bucket_has_dropped_is_replaced_at_once(homes, gcs, tokens):
    client = homes(gcs).start().connect()
    tokens.tokens.clear()
    client.write("home:///a", b"new")
    assert len(tokens.refreshed_at) == 1


def test_s3_keys_are_read_again_when_their_file_changes(homes, s3):
    daemon = homes(s3).start()
    client = daemon.connect()
    file = daemon.folder / "credential.json"
    client.write("home:///a", b"kept")

    file.write_text(json.dumps(s3.credential() | {"secret_access_key": f"not-{SECRET}"}))
    assert "SignatureDoesNotMatch" in refusal(client.read, "home:///a")
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(s3.credential(), indent=1).replace("\n", "\r\n").encode())
    assert client.read("home:///a") == b"kept"

    # A file that is half written, or gone for a moment, leaves the keys as they were.
    file.write_text('{"access_key_id": ')
    assert client.read("home:///a") == b"kept"
    file.unlink()
    assert client.read("home:///a") == b"kept"
    eventually(lambda: "the earlier secret stays in use" in daemon.log, "a warning")


def test_a_refresh_is_not_saved_over_a_new_credential_with_a_mistake(homes, gcs, tokens):
    daemon = homes(gcs).start()
    file = daemon.folder / "credential.json"
    mistaken = json.dumps({"refresh_url": f"{tokens.url}/token", "refresh_token": "new", "scopes": "storage"})
    file.write_text(mistaken)

    tokens.tokens.clear()
    daemon.connect().write("home:///a", b"")
    daemon.stop()
    assert file.read_text() == mistaken


def test_s3_keys_are_refreshed_and_have_headroom(homes, s3, tokens):
    def issue_keys(request):
        reply = tokens.answer(request)
        answer = json.loads(reply.body) | s3.credential()
        del answer["access_token"]
        return Reply(reply.status, json.dumps(answer).encode())

    tokens.override = issue_keys
    tokens.headroom = 1002
    expired = {"access_key_id": "old", "secret_access_key": SECRET, "session_token": SECRET, "expires": 0}
    daemon = homes(s3.with_credential(expired | {"refresh_url": f"{tokens.url}/token"} | tokens.grant())).start()
    client = daemon.connect()

    client.write("home:///a", bytes(600))
    assert "has room for 400" in refusal(client.write, "home:///b", bytes(401))
    saved = json.loads((daemon.folder / "credential.json").read_text())
    assert saved.items() >= s3.credential().items() and "session_token" not in saved
    assert {saved["refresh_token"]} == tokens.grants


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"refresh_url": "https://a.invalid"}, "needs all of expires, refresh_url and refresh_token"),
        ({"expires": 1}, "has expired"),
        ({"token": SECRET}, "expected JSON with access_key_id"),
    ],
)
def test_s3_keys_that_cannot_be_honoured_stop_the_start(homes, s3, fields, reason):
    assert reason in refusal_to_start(homes(s3.with_credential(s3.credential() | fields)))


def test_a_credential_is_not_sent_to_another_cloud(homes, gcs, mock_gcs):
    assert "another cloud" in refusal_to_start(homes(gcs.with_credential({"sas": f"sig={SECRET}"})))
    assert mock_gcs.requests == []


@pytest.mark.parametrize("password", [None, PASSWORD], ids=["plain", "crypt"])
def test_stores_under_two_prefixes_touch_nothing_else(homes, s3, minio, password):
    assert minio.signed("PUT", f"/{s3.name}/operator/home/theirs")[0] == 200
    with Proxy(minio) as proxy:
        one, other = (homes(proxy.before(s3).with_keys(prefix=it), password).start() for it in ["/x/a/", "x/ab"])
        other.connect().write("home:///other", b"")
        assert_works(one)
        assert other.connect().names("home:///") == ["other"]

        for request in proxy.requests:
            key = request.query.get("prefix") or request.path.removeprefix(f"/{s3.name}/")
            assert key.startswith(("x/a/", "x/ab/")), request


@pytest.mark.parametrize("store", ["azure", "gcs"], indirect=True)
def test_a_prefix_on_the_other_clouds(homes, store):
    homes(store).start().connect().write("home:///outside", b"")
    assert_works(homes(store.with_keys(prefix="alcove/prod")).start())


def test_a_prefix_that_cannot_be_used_stops_the_start(homes, s3, directory):
    assert "the prefix: a name cannot be empty" in refusal_to_start(homes(s3.with_keys(prefix="a//b")))
    assert "prefix" in refusal_to_start(homes(directory.with_keys(prefix="a")))
    assert "prefix" in refusal_to_start(homes(s3.with_keys(url=f"{s3.table['url']}/folder")))


def test_a_bucket_that_is_named_by_its_host(homes, s3, tmp_path):
    # To MinIO, the host 127.0.0.1 is then the bucket 127 in its domain, and no name has to be resolved.
    with Minio(tmp_path) as server:
        server.make_bucket("127")
    server.variables["MINIO_DOMAIN"] = "0.0.1"
    with server:
        assert_works(homes(Store("127", s3.table | {"url": f"http://127.0.0.1:{server.port}"}, s3.credential)).start())


def test_a_wrong_region_is_named(homes, s3, minio):
    with Proxy(minio) as proxy:
        proxy.override = lambda _: error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-north-1"})
        assert "its region is eu-north-1" in refusal_to_start(homes(proxy.before(s3)))
