"""The fixtures that all tests can use. pyproject.toml loads this as a plugin."""

import gc
import os

import pytest

from ferrule import Server
from support.fleet import Fleet
from support.tasks import Redis

# fastmcp reads these when it is imported.
os.environ |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}


def pytest_collection_finish():
    # A full collection holds the GIL while the core's timers run on. This keeps the imports out of it.
    gc.collect()
    gc.freeze()


@pytest.fixture
def server():
    """A server with `add`, for a test to add to."""
    server = Server("desk", version="1.0")

    @server.tool
    def add(a: int, b: int) -> int:
        return a + b

    yield server
    server.close()


@pytest.fixture
def fleet(tmp_path):
    """A Redis, and a way to start replicas on it."""
    with Fleet(tmp_path) as fleet:
        fleet.redis = fleet.enter_context(Redis(tmp_path))
        yield fleet
