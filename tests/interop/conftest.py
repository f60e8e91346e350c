import itertools
from contextlib import ExitStack

import pytest

from harness import Daemon

pytest_plugins = ["browsers", "mounts", "stores"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["stdio", "http"])
def transport(request):
    """Each way in which an MCP client reaches the tools."""
    return request.param


@pytest.fixture
def daemon(tmp_path):
    """`daemon(config, *flags, **variables)` makes one that is yet to be started, and stops it after the test."""
    numbers = itertools.count(1)

    def finish(made):
        made.stop()
        print(f"The end of the log of {made.folder.name}:\n{made.log[-4000:]}")

    with ExitStack() as cleanup:

        def make(config="", *flags, **variables):
            made = Daemon(tmp_path / f"daemon-{next(numbers)}", config, *flags, **variables)
            cleanup.callback(finish, made)
            return made

        yield make
