"""What the published servers talk to. Each is made afresh, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support import need


@contextlib.contextmanager
def website(answer):
    """`answer(path)` gives a status, and text or data. Yields the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self.path)
            kind = "application/json" if not isinstance(body, str) else "text/html" if "<" in body else "text/plain"
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def postgres():
    """Yields the URL of a database that listens only on a Unix socket."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs = Path(need(found, "PostgreSQL")).parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(name, *arguments):
            subprocess.run(
                [programs / name, "-D", folder, *arguments],
                user=user,
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=ann", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale")
        run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-h '' -k {folder}")
        try:
            yield f"postgresql://ann@/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
