import pytest

from ferrule import Server


@pytest.fixture
def server():
    """A server with `add`, for a test to add to."""
    server = Server("desk", version="1.0")

    @server.tool
    def add(a: int, b: int) -> int:
        return a + b

    yield server
    server.close()
