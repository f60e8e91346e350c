"""A proxy in front of MinIO that holds chosen requests, so that a test decides their order."""

import threading
from collections.abc import Callable

from bucket_mocks import Mock, Reply, Request
from bucket_servers import Minio
from harness import TIMEOUT

# The proxy's own server writes these headers, so they are not copied from MinIO's response.
OWN_HEADERS = {"connection", "content-length", "date", "server", "transfer-encoding"}


class Hold:
    """Stops matching requests from reaching the bucket, until they are released or dropped."""

    def __init__(self, matches: Callable[[Request], bool]) -> None:
        self.matches = matches
        self.arrived = threading.Event()
        self.ended = threading.Event()
        self.is_dropped = False

    def await_arrival(self) -> None:
        assert self.arrived.wait(TIMEOUT), "the request that was to be held never came"

    def release(self) -> None:
        self.ended.set()

    def drop(self) -> None:
        """Discards the requests that are held now, so that the bucket never gets them. Later ones pass."""
        self.is_dropped = True
        self.ended.set()


class Proxy(Mock):
    """Forwards each request to MinIO unchanged. `answered` lists the requests that MinIO has acted on."""

    def __init__(self, minio: Minio) -> None:
        super().__init__()
        self.minio = minio
        self.holds: list[Hold] = []
        self.answered: list[Request] = []

    def hold(self, matches: Callable[[Request], bool]) -> Hold:
        hold = Hold(matches)
        self.holds.append(hold)
        return hold

    def release_all(self) -> None:
        for hold in self.holds:
            hold.release()

    def answer(self, request: Request) -> Reply | None:
        for hold in self.holds:
            if hold.matches(request) and not hold.ended.is_set():
                hold.arrived.set()
                hold.ended.wait()
                if hold.is_dropped:
                    return None
        reply = self.forward(request)
        self.answered.append(request)
        return reply

    def forward(self, request: Request) -> Reply:
        connection = self.minio.connection()
        try:
            # The Host header still names the proxy, because the signature covers it.
            connection.request(request.method, request.target, request.body, dict(request.headers))
            response = connection.getresponse()
            body = response.read()
        finally:
            connection.close()
        if request.method == "HEAD":
            # The server takes Content-Length from this body, and does not send the body itself.
            body = bytes(int(response.getheader("Content-Length", "0")))
        headers = {name: value for name, value in response.getheaders() if name.lower() not in OWN_HEADERS}
        return Reply(response.status, body, headers)
