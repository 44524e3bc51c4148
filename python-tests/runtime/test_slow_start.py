"""Other threads run while a start waits for Redis."""

import socket
import threading

import pytest
from fastapi.testclient import TestClient

from ferrule import Client, Server
from support import PATIENCE, piped, request


def listener(server):
    server.start_http(port=0).stop()


def stdio(server):
    with piped(server) as pipe:
        pipe.ask(request("server/discover"))


def direct(server):
    server.handle(request("server/discover"))
    server.close()


def asgi(server):
    with TestClient(server.asgi_app()):
        pass


def in_memory(server):
    with Client(server):
        pass


@pytest.mark.parametrize("start", [listener, stdio, direct, asgi, in_memory])
def test_a_hanging_redis_does_not_hold_the_interpreter(start):
    with socket.create_server(("127.0.0.1", 0)) as redis:
        redis.settimeout(PATIENCE)
        server = Server("desk", store=f"redis://127.0.0.1:{redis.getsockname()[1]}")
        starting = threading.Thread(target=start, args=[server])
        starting.start()
        with redis.accept()[0] as connection:
            connection.recv(1 << 16)
            # Had this thread been held up, the start would have given up, and closed the connection.
            connection.settimeout(0.05)
            with pytest.raises(TimeoutError):
                while connection.recv(1 << 16):
                    pass
    starting.join(PATIENCE)
    assert not starting.is_alive()
