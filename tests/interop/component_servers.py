"""Loopback servers that components are fetched from: an OCI registry, a front for one, and an https server."""

import json
import socket
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import eventually, free_port, run

LOGIN = {"ALCOVE_REGISTRY_USER": "ana", "ALCOVE_REGISTRY_PASSWORD": "open-sesame"}
HTPASSWD = "ana:$2b$04$hBe/Rnu/ee4.SeH8LNUqH./cJk.nbHZxPIsClby.WuAX/mZYY2eq.\n"


@contextmanager
def registry(folder: Path, *, wants_login: bool = False) -> Iterator[str]:
    """Runs an OCI registry that stores what is pushed under `folder`, and yields its address."""
    port = free_port()
    config: dict[str, Any] = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    if wants_login:
        (folder / "htpasswd").write_text(HTPASSWD)
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    (folder / "registry.json").write_text(json.dumps(config))

    def is_listening() -> bool:
        assert process.poll() is None, (folder / "registry.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["docker-registry", "serve", str(folder / "registry.json")]
    with (folder / "registry.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            eventually(is_listening, "the registry")
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


@dataclass
class Front:
    """The address of a proxy for a registry, and what it has been sent."""

    address: str = ""
    methods: list[str] = field(default_factory=list)
    logins: list[str] = field(default_factory=list)


@contextmanager
def front(
    registry_address: str, refuse: Callable[[str, int], int | None] = lambda _method, _size: None
) -> Iterator[Front]:
    """Passes requests on to a registry, but for those whose method and size `refuse` gives a status for."""
    seen = Front()

    class Handler(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.methods.append(self.command)
            seen.logins += self.headers.get_all("Authorization", [])
            if status := refuse(self.command, len(body)):
                self.send_error(status)
                return

            # The client's Host header goes along, so that the registry's links lead back here.
            with closing(HTTPConnection(registry_address)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = do_PATCH = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        seen.address = f"127.0.0.1:{server.server_port}"
        try:
            yield seen
        finally:
            server.shutdown()


@contextmanager
def https_server(folder: Path, component: bytes) -> Iterator[tuple[str, Path]]:
    """Serves `component` over https, and yields the origin and the path of the certificate.

    Only /notes.wasm works, and /latest, which redirects to it. Every other path fails in some way.
    """
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    run(*request.split(), *extensions.split(), "-out", certificate, "-keyout", key)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            moves = {"/latest": "/notes.wasm", "/to-http": f"http://127.0.0.1:{server.server_port}/notes.wasm"}
            bodies = {"/notes.wasm": component, "/cut.wasm": component[: len(component) // 2]}
            self.send_response(302 if self.path in moves else 200 if self.path in bodies else 404)
            self.send_header("Location", moves.get(self.path, "/"))
            self.send_header("Content-Length", str(len(component) if self.path in bodies else 0))
            self.end_headers()
            self.wfile.write(bodies.get(self.path, b""))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", certificate
        finally:
            server.shutdown()
