"""Azurite and MinIO, on loopback and with their telemetry off."""

import base64
import hashlib
import hmac
import http.client
import json
import ssl
import subprocess
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlencode
from xml.etree import ElementTree

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bucket_mocks import SECRET
from harness import TIMEOUT, environment, eventually, free_port


class ServerProcess:
    """A third-party server in a child process, which can be stopped and started again on the same port."""

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.variables = {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self.folder / "log").open("a") as log:
            env = environment(HOME=self.folder, **self.variables)
            self.process = subprocess.Popen(self.command(), cwd=self.folder, env=env, stdout=log, stderr=log)
        try:
            eventually(self.is_up, f"{type(self).__name__} to start")
        except BaseException:
            self.stop()
            raise
        return self

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.is_ready()
        except (OSError, http.client.HTTPException):
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    def request(self, method, target, body=b"", headers=None):
        connection = self.connection()
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


def make_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Alcove's tests")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem"


class Azurite(ServerProcess):
    ACCOUNT = "devstoreaccount1"
    KEY = base64.b64encode(f"azurite-{SECRET}".encode()).decode()

    def __init__(self, folder, persistence="--inMemoryPersistence"):
        super().__init__(folder)
        self.persistence = persistence
        self.certificate = make_certificate(folder)
        self.variables = {"AZURITE_ACCOUNTS": f"{self.ACCOUNT}:{self.KEY}"}
        # It checks the signature of a copy's source with a request to itself.
        self.variables["NODE_EXTRA_CA_CERTS"] = self.certificate

    def command(self):
        return (
            f"azurite-blob --blobHost 127.0.0.1 --blobPort {self.port} --disableTelemetry {self.persistence} "
            "--skipApiVersionCheck --silent --oauth basic --cert cert.pem --key key.pem"
        ).split()

    def connection(self):
        trust = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=TIMEOUT, context=trust)

    def is_ready(self):
        return self.request("GET", "/")

    def authorized(self, method, target, token):
        headers = {"Authorization": f"Bearer {token}", "x-ms-version": "2023-11-03"}
        return self.request(method, f"/devstoreaccount1/{target}", headers=headers)

    def status(self, method, target, token):
        return self.authorized(method, target, token)[0]

    def blobs(self, container, token):
        """Returns the names of all blobs, with those that have only uncommitted blocks."""
        target = f"{container}?restype=container&comp=list&include=uncommittedblobs"
        status, body = self.authorized("GET", target, token)
        assert status == 200, body
        return [name.text for name in ElementTree.fromstring(body).iterfind("Blobs/Blob/Name")]

    def objects(self, container: str, prefix: str, token: str) -> dict[str, str]:
        """Returns the MD5 of each blob under `prefix`, keyed by the rest of its name."""
        status, body = self.authorized("GET", f"{container}?restype=container&comp=list&prefix={prefix}", token)
        assert status == 200, body
        return {
            blob.findtext("Name").removeprefix(prefix): base64.b64decode(blob.findtext("Properties/Content-MD5")).hex()
            for blob in ElementTree.fromstring(body).iterfind("Blobs/Blob")
        }

    def sas(self, container: str, permissions: str) -> str:
        """Returns a shared access signature for one container, good for an hour."""
        expiry = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
        version = "2020-12-06"
        lines = [permissions, "", expiry, f"/blob/{self.ACCOUNT}/{container}", "", "", "", version, "c", *[""] * 7]
        signature = hmac.digest(base64.b64decode(self.KEY), "\n".join(lines).encode(), "sha256")
        fields = {"sp": permissions, "se": expiry, "sv": version, "sr": "c"}
        return urlencode(fields | {"sig": base64.b64encode(signature)})

    def make_bucket(self, name, token):
        assert self.status("PUT", f"{name}?restype=container", token) == 201
        return f"https://127.0.0.1:{self.port}/devstoreaccount1/{name}"


class Minio(ServerProcess):
    KEY_ID, KEY = "testkey", f"minio-{SECRET}"

    def __init__(self, folder):
        super().__init__(folder)
        self.variables = {"MINIO_ROOT_USER": self.KEY_ID, "MINIO_ROOT_PASSWORD": self.KEY}
        self.variables |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")

    def command(self):
        return f"minio server --address 127.0.0.1:{self.port} --certs-dir certs --quiet data".split()

    def is_ready(self):
        return self.signed("GET", "/")[0] == 200

    def signed(self, method, path, query="", body=b""):
        """Sends a request that is signed with AWS Signature Version 4, and returns the status and the body."""
        now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        lines = [method, path, query, *(f"{name}:{value}" for name, value in headers.items()), "", names, digest]
        claim = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256("\n".join(lines).encode()).hexdigest()])
        key = f"AWS4{self.KEY}".encode()
        for part in [*scope.split("/"), claim]:
            key = hmac.digest(key, part.encode(), "sha256")
        proof = f"AWS4-HMAC-SHA256 Credential={self.KEY_ID}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
        return self.request(method, f"{path}?{query}", body, headers | {"Authorization": proof})

    def make_bucket(self, name):
        assert self.signed("PUT", f"/{name}")[0] == 200
        return f"http://127.0.0.1:{self.port}/{name}"

    def objects(self, bucket: str, prefix: str) -> dict[str, str]:
        """Returns the MD5 of each object under `prefix`, keyed by the rest of its key."""
        found = {}
        query = {"list-type": "2", "prefix": prefix}
        while True:
            status, body = self.signed("GET", f"/{bucket}", urlencode(sorted(query.items())))
            assert status == 200, body
            page = ElementTree.fromstring(body)
            for entry in page.iterfind("{*}Contents"):
                found[entry.findtext("{*}Key").removeprefix(prefix)] = entry.findtext("{*}ETag").strip('"')
            token = page.findtext("{*}NextContinuationToken")
            if not token:
                return found
            query["continuation-token"] = token

    def uploads(self, bucket: str, key: str) -> list[str]:
        """Returns the ids of the unfinished uploads to `key`. MinIO lists them only by their whole key."""
        status, body = self.signed("GET", f"/{bucket}", urlencode({"prefix": key, "uploads": ""}))
        assert status == 200, body
        return [found.text for found in ElementTree.fromstring(body).iterfind("{*}Upload/{*}UploadId")]

    def set_quota(self, name, size):
        """Limits the bucket to `size` bytes. A size of 0 removes the limit."""
        quota = json.dumps({"quota": size, "size": size, "quotatype": "hard"}).encode()
        assert self.signed("PUT", "/minio/admin/v3/set-bucket-quota", f"bucket={name}", quota)[0] == 200
