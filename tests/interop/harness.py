"""The programs under test, and a small client of the Agent Host Protocol."""

import base64
import json
import os
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from websockets.sync.client import connect

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["ALCOVE_BUILD"])
TOOLS = BUILD / "interop"
ALCOVE = BUILD / "debug/alcove"
ALCOVECTL = BUILD / "debug/alcovectl"
GUESTS = BUILD / "guests/wasm32-wasip2/guest"

# The seconds that any wait may take. Only a hang should reach this, even on a busy machine.
TIMEOUT = 180

INVALID, FAILED, NOT_FOUND, DENIED, EXISTS, CONFLICT = -32602, -32603, -32008, -32009, -32010, -32011

# The config that serves `home:` from a directory, and `mem:`.
HOME_AND_MEM = 'homes.path = "homes"\nplugins = ["builtin:mem", { source = "builtin:home", allow.caller_home = true }]'

T = TypeVar("T")


def environment(**extra: object) -> dict[str, str]:
    """Returns this process's environment plus `extra`, less whatever would point Alcove at the user's own setup."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ALCOVE_")}
    return inherited | {name: str(value) for name, value in extra.items()}


def run(*command: object, check: bool = True, **options: Any) -> subprocess.CompletedProcess[Any]:
    options = {"text": True, "timeout": TIMEOUT, "env": environment()} | options
    done = subprocess.run([str(word) for word in command], capture_output=True, **options)
    assert not check or done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def eventually(attempt: Callable[[], T], what: str) -> T:
    """Repeats `attempt` until it returns a true value, and returns that. `what` names the wait if it times out."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Refused(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(f"{message} ({code})")
        self.code, self.message, self.data = code, message, data


class Client:
    """One initialized connection. It must not be used from two threads at once."""

    def __init__(self, url: str) -> None:
        self.resources = ExitStack()
        self.socket = self.resources.enter_context(connect(url, max_size=None, proxy=None, open_timeout=TIMEOUT))
        self.notifications: deque[Any] = deque()
        self.last_id = 0
        self.greeting = self.call("initialize", protocolVersions=["1.0.0"], clientId=f"interop-{self.socket.id}")

    def close(self) -> None:
        self.resources.close()

    def call(self, method: str, **params: Any) -> Any:
        self.last_id += 1
        params = {"channel": "ahp-root://"} | params
        self.socket.send(json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))
        while "method" in (message := json.loads(self.socket.recv(TIMEOUT))):
            self.notifications.append(message)
        assert message["id"] == self.last_id
        if "error" in message:
            raise Refused(**message["error"])
        return message["result"]

    def read(self, uri: str) -> bytes:
        answer = self.call("resourceRead", uri=uri)
        return base64.b64decode(answer["data"]) if answer["encoding"] == "base64" else answer["data"].encode()

    def write(self, uri: str, data: bytes, **options: Any) -> None:
        self.call("resourceWrite", uri=uri, data=base64.b64encode(data).decode(), encoding="base64", **options)

    def names(self, uri: str) -> list[str]:
        return [entry["name"] for entry in self.call("resourceList", uri=uri)["entries"]]

    def watch(self, uri: str, **options: Any) -> None:
        self.call("subscribe", channel=self.call("createResourceWatch", uri=uri, **options)["channel"])

    def await_change(self, kind: str, uri: str) -> None:
        """Waits for a watch to report this change, and discards every notification before it."""
        while True:
            message = self.notifications.popleft() if self.notifications else json.loads(self.socket.recv(TIMEOUT))
            if {"type": kind, "uri": uri} in message["params"].get("action", {}).get("changes", {}).get("items", []):
                return


class Daemon:
    """`alcove serve` on a free loopback port, with its config, data and log in `folder`."""

    def __init__(self, folder: Path, config: str = "", *flags: object, **variables: object) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.flags = folder, [str(flag) for flag in flags]
        self.config, self.data_dir, self.log_file = folder / "alcove.toml", folder / "data", folder / "log"
        self.config.write_text(config)
        # All daemons share one cache, so that each component is compiled once.
        for directory in (self.data_dir, TOOLS / "compiled"):
            directory.mkdir(exist_ok=True)
        (self.data_dir / "compiled").symlink_to(TOOLS / "compiled")
        self.env = environment(ALCOVE_CONFIG=self.config, ALCOVE_DATA_DIR=self.data_dir, **variables)
        self.process: subprocess.Popen[str] | None = None
        self.clients: list[Client] = []
        # A test sets this to start it again where it was.
        self.port = 0

    @property
    def log(self) -> str:
        """The log so far. A line may come later than the answer to its call, so wait for it or stop the daemon."""
        return self.log_file.read_text() if self.log_file.exists() else ""

    def start(self) -> "Daemon":
        command = [str(ALCOVE), "serve", "--port", str(self.port), *self.flags]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True
            )
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line.startswith("alcove is listening on "), f"the daemon did not start:\n{line}{self.log}"
        self.address, self.token = line.split()[-1], (self.data_dir / "token").read_text().strip()
        self.url = f"{self.address}/?tkn={self.token}"
        return self

    def connect(self, token: str | None = None) -> Client:
        self.clients.append(client := Client(f"{self.address}/?tkn={token or self.token}"))
        return client

    def alcove(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[Any]:
        """Runs another `alcove` command with this daemon's config and data. The daemon need not be running."""
        return run(ALCOVE, *arguments, **{"env": self.env, "cwd": self.folder} | options)

    def ctl(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[Any]:
        return run(ALCOVECTL, *arguments, **{"env": self.env, "cwd": self.folder} | options)

    def suite(self, root: str, *flags: object) -> list[dict[str, str]]:
        """Runs the behaviour suite against `root`, and returns its verdicts."""
        done = self.alcove("suite", self.url, root, *flags, check=False)
        assert done.stdout, done.stderr
        return list(json.loads(done.stdout))

    def kill(self) -> None:
        """Kills the daemon as `kill -9` does. It can be started again."""
        assert self.process
        self.process.kill()
        self.stop()

    def stop(self) -> None:
        """Closes the clients, sends SIGTERM, and waits for the daemon to end, so that its log is complete."""
        while self.clients:
            self.clients.pop().close()
        if self.process:
            process, self.process = self.process, None
            process.terminate()
            try:
                process.communicate(timeout=TIMEOUT)
            finally:
                process.kill()
