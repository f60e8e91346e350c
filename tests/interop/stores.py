"""Fixtures: an empty store of each kind, and daemons that keep their Homes in it."""

import itertools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from bucket_mocks import SECRET, MockGcs, TokenService
from bucket_servers import Azurite, Minio
from harness import FAILED, Refused, run

PASSWORD = f"a {SECRET} pässword"
BUCKET_NAMES = (f"homes-{number}" for number in itertools.count())

# The prefix under which a store keeps the operator's files.
HOME = "operator/home/"
# The prefix under which a store keeps the records of running jobs.
JOBS = "alcove-jobs/"
# The prefix under which a bucket keeps the records and staging objects of uploads in parts.
UPLOADS = "alcove-uploads/"
# The size of a part of an upload to a bucket.
PART = 5 << 20
# The name of the object that makes a directory exist even when it is empty.
MARKER = ".alcove-dir"


@dataclass
class Store:
    name: str
    table: dict[str, str]
    credential: Callable[[], dict] | None = None

    def with_keys(self, **table):
        """Returns this store with more keys under `[homes]`."""
        return Store(self.name, self.table | table, self.credential)

    def with_credential(self, credential):
        return Store(self.name, self.table, lambda: credential)


def refusal(call, *arguments, code=FAILED, **options):
    """Asserts that the call is refused with `code` and leaks no secret, and returns the error's message."""
    with pytest.raises(Refused) as raised:
        call(*arguments, **options)
    assert raised.value.code == code, raised.value
    assert SECRET not in raised.value.message
    return raised.value.message


def refusal_to_start(daemon):
    done = daemon.alcove("serve", "--check", check=False)
    assert done.returncode != 0, done.stdout
    assert SECRET not in done.stdout + done.stderr
    return done.stderr


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with Azurite(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def tokens():
    with TokenService() as server:
        yield server


@pytest.fixture
def mock_gcs(tokens):
    with MockGcs(tokens) as server:
        yield server


@pytest.fixture
def directory(tmp_path):
    return Store("homes", {"store": "dir", "path": str(tmp_path / "homes")})


@pytest.fixture
def azure(azurite, tokens):
    name = next(BUCKET_NAMES)
    url = azurite.make_bucket(name, tokens.mint())
    return Store(name, {"store": "azure", "url": url, "ca_file": str(azurite.certificate)}, tokens.credential)


@pytest.fixture
def s3(minio):
    name, keys = next(BUCKET_NAMES), {"access_key_id": minio.KEY_ID, "secret_access_key": minio.KEY}
    return Store(name, {"store": "s3", "url": minio.make_bucket(name)}, lambda: keys)


@pytest.fixture
def gcs(mock_gcs, tokens):
    return Store("homes", {"store": "gcs", "url": f"{mock_gcs.url}/homes"}, tokens.credential)


@pytest.fixture(params=["directory", "azure", "s3", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def rclone(tmp_path):
    """Runs rclone with `homes:` as a crypt remote over the store and `bucket:` as its S3, and no user's settings."""

    def call(store, salt, *arguments):
        settings = {"HOMES_TYPE": "crypt", "HOMES_REMOTE": store.table.get("path", f"bucket:{store.name}")}
        for key, secret in {"HOMES_PASSWORD": PASSWORD, "HOMES_PASSWORD2": salt}.items():
            settings |= {key: run("rclone", "obscure", secret).stdout.strip()} if secret else {}
        if store.credential:
            settings |= {f"BUCKET_{key.upper()}": value for key, value in store.credential().items()}
            settings |= {"BUCKET_TYPE": "s3", "BUCKET_PROVIDER": "Minio", "BUCKET_ENV_AUTH": "false"}
            settings |= {"BUCKET_ENDPOINT": store.table["url"].removesuffix(store.name), "BUCKET_REGION": "us-east-1"}
        env = {f"RCLONE_CONFIG_{key}": value for key, value in settings.items()}
        return run("rclone", *arguments, env=env | {"PATH": os.environ["PATH"], "HOME": str(tmp_path)})

    return call


@pytest.fixture
def homes(daemon):
    """Makes a daemon that serves `home:` from a store, with a credential of its own. Its log may hold no secret."""
    made = []

    def make(store, password=None, salt=None, timeout="60s", limits="", log="debug,cranelift=warn,wasmtime=warn"):
        files = {"credential.json": store.credential and json.dumps(store.credential())}
        files |= {"password": password and f"{password}\n", "salt": salt and f"{salt}\n"}
        table = [f"{key} = {json.dumps(value)}" for key, value in store.table.items()]
        table += ['credential = "credential.json"'] if store.credential else []
        table += ['crypt.password_file = "password"'] if password else []
        table += ['crypt.salt_file = "salt"'] if salt else []
        plugin = ['source = "builtin:home"', "allow.caller_home = true", f'limits.timeout = "{timeout}"']
        config = "\n".join(["[[plugins]]", *plugin, "[limits]", limits, "[homes]", *table])
        made.append(new := daemon(config, ALCOVE_LOG=log))
        for name, text in files.items():
            if text:
                (new.folder / name).write_text(text)
        return new

    yield make
    for each in made:
        each.stop()
        assert SECRET not in each.log
