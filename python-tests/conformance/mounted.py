"""The official suite's fixture, mounted in FastAPI under uvicorn."""

import argparse
import socket
import sys

import uvicorn
from fastapi import FastAPI

from server import server

app = FastAPI()
server.mount(app, "/mcp")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    listener = socket.create_server(("127.0.0.1", parser.parse_args().port))
    print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
