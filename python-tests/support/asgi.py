"""A real uvicorn for the tests, in a thread."""

import contextlib
import socket
import threading

import uvicorn

from support import PATIENCE


@contextlib.contextmanager
def hosted(app, **options):
    """Yields the base URL. On leaving, uvicorn must stop by itself."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", **options))
        thread = threading.Thread(target=host.run, args=[[listener]], daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            host.should_exit = True
            thread.join(PATIENCE)
        assert not thread.is_alive()
