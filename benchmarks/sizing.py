"""What tasks and older sessions cost Redis, for the estimate in docs/replicas.md."""

import http.client
import json
import subprocess
import time
from collections.abc import Callable
from typing import Any

from contenders import CLIENT_CORE, free_port, running, wait_for_port
from ferrule import Server

COUNT = 3000
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
}
CLIENT = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "client", "version": "1.0"}}


def text(length: int) -> str:
    return "x" * length


def usage(port: int) -> list[float]:
    """Redis's bytes, commands and CPU microseconds so far."""
    lines = subprocess.check_output(["redis-cli", "-h", "127.0.0.1", "-p", str(port), "INFO"], text=True).splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    seconds = float(info["used_cpu_sys"]) + float(info["used_cpu_user"])
    return [float(info["used_memory"]), float(info["total_commands_processed"]), seconds * 1e6]


def measure(port: int, connection: http.client.HTTPConnection) -> None:
    def send(method: str, headers: dict[str, str], **params: Any) -> tuple[Any, str]:
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        connection.request("POST", "/mcp", body, headers)
        response = connection.getresponse()
        return json.load(response)["result"], response.getheader("mcp-session-id", "")

    def modern(method: str, target: str, **params: Any) -> Any:
        headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": target}
        return send(method, headers, _meta=ENVELOPE, **params)[0]

    def start(length: int) -> str:
        return str(modern("tools/call", "text", name="text", arguments={"length": length})["taskId"])

    def row(title: str, act: Callable[[], object]) -> None:
        before = usage(port)
        for _ in range(COUNT):
            act()
        time.sleep(0.2)  # The last tasks are still being stored.
        size, commands, cpu = ((now - then) / COUNT for now, then in zip(usage(port), before, strict=True))
        print(f"| {title} | {max(size, 0):,.0f} | {commands:.0f} | {cpu:.0f} |")

    task, session = start(100), {"mcp-session-id": send("initialize", {}, **CLIENT)[1]}
    print("| One of these | Bytes kept | Commands | Redis CPU, µs |\n|---|---|---|---|")
    row("a task with a result of 100 bytes, start to end", lambda: start(100))
    row("the same with 10,000 bytes", lambda: start(10_000))
    row("`tasks/get` of the first", lambda: modern("tasks/get", task, taskId=task))
    row("a request in an older session", lambda: send("ping", session))


def main() -> None:
    port = free_port()
    with running(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], CLIENT_CORE) as redis:
        wait_for_port(redis, port)
        server = Server("sizing", store=f"redis://127.0.0.1:{port}")
        server.register_tool(text, task=True)
        with server.start_http(port=0) as listener:
            measure(port, http.client.HTTPConnection("127.0.0.1", listener.port))


if __name__ == "__main__":
    main()
