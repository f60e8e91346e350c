"""Proxies in front of MinIO or Azurite: one that holds chosen requests, and one that makes some fail."""

import random
import threading
from collections import Counter
from collections.abc import Callable
from urllib.parse import urlsplit

from bucket_mocks import RESET, Mock, Reply, Request
from bucket_servers import ServerProcess
from harness import TIMEOUT
from stores import Store

# The proxy's own server writes these headers, so they are not copied from the bucket's response.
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
    """Forwards each request to `bucket` unchanged. `answered` lists the requests that it has acted on."""

    def __init__(self, bucket: ServerProcess) -> None:
        super().__init__()
        self.bucket = bucket
        self.holds: list[Hold] = []
        self.answered: list[Request] = []

    def before(self, store: Store) -> Store:
        """Returns `store` as it is reached through this proxy."""
        url = self.url + urlsplit(store.table["url"]).path
        return Store(store.name, store.table | {"url": url}, store.credential)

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
        connection = self.bucket.connection()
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


def error(status: int, code: str, **headers: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), headers)


class FaultProxy(Proxy):
    """Makes a share of the requests fail, each in one of the ways of `KINDS`. `faults` counts them.

    The seed fixes the order of the faults, and not which request meets which.
    """

    KINDS = ("503", "429", "409", "reset", "lost answer", "landed and 503", "slow body", "cut body")

    def __init__(self, bucket: ServerProcess, seed: int, share: float = 0.05) -> None:
        super().__init__(bucket)
        self.rng = random.Random(seed)
        self.share = share
        self.faults: Counter[str] = Counter()

    def answer(self, request: Request) -> Reply | None:
        with self.lock:
            kind = self.rng.choice(self.KINDS) if self.rng.random() < self.share else None
            # A cloud reports a conflict only between changes.
            if kind == "409" and request.method in ("GET", "HEAD"):
                kind = "503"
            self.faults[kind] += 1

        match kind:
            case "503":
                return error(503, "SlowDown")
            case "429":
                return error(429, "TooManyRequests", **({"Retry-After": "1"} if self.faults[kind] % 8 == 1 else {}))
            case "409":
                return error(409, "ConditionalRequestConflict")
            case "reset":
                return RESET

        reply = self.forward(request)
        match kind:
            case "lost answer":
                return None
            case "landed and 503":
                return error(503, "ServiceUnavailable")
            case "slow body":
                reply.pause = 0.2
            case "cut body":
                reply.cut_at = len(reply.body) // 2
        return reply
