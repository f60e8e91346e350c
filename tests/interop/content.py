"""A client of `/v1/content`, which reads and writes resources as streams."""

from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlencode, urlsplit

from harness import TIMEOUT, Daemon


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes


def answer_on(connection: HTTPConnection) -> Answer:
    try:
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        connection.close()


class OpenUpload:
    """A PUT whose body has been sent up to `sent` bytes."""

    def __init__(self, connection: HTTPConnection, data: bytes, sent: int) -> None:
        self.connection, self.rest = connection, data[sent:]
        connection.send(data[:sent])

    def finish(self) -> Answer:
        self.connection.send(self.rest)
        return answer_on(self.connection)

    def hang_up(self) -> None:
        self.connection.close()


class Content:
    """Makes each request on a connection of its own."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon

    def send(self, method: str, uri: str, body=None, headers=None) -> HTTPConnection:
        connection = HTTPConnection(urlsplit(self.daemon.address).netloc, timeout=TIMEOUT)
        headers = {"Authorization": f"Bearer {self.daemon.token}"} | (headers or {})
        connection.request(method, f"/v1/content?{urlencode({'uri': uri})}", body, headers)
        return connection

    def get(self, uri: str, headers=None) -> Answer:
        return answer_on(self.send("GET", uri, headers=headers))

    def get_range(self, uri: str, start: int, end: int) -> Answer:
        return self.get(uri, {"Range": f"bytes={start}-{end - 1}"})

    def put(self, uri: str, body, headers=None) -> Answer:
        """Sends `body` with its length if it is bytes, and in chunks if it is an iterator."""
        return answer_on(self.send("PUT", uri, body, headers))

    def begin_get(self, uri: str) -> HTTPResponse:
        return self.send("GET", uri).getresponse()

    def begin_put(self, uri: str, data: bytes, sent: int, headers=None) -> OpenUpload:
        headers = {"Content-Length": str(len(data))} | (headers or {})
        return OpenUpload(self.send("PUT", uri, headers=headers), data, sent)
