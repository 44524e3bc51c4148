"""Starts the quickstart, calls `add` over stdio, and shows both messages."""

import json
import subprocess
import sys
from pathlib import Path

meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
params = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": meta}
request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
server = [sys.executable, str(Path(__file__).with_name("quickstart.py"))]
print("-->", request)
print("<--", subprocess.check_output(server, input=request, text=True), end="")
