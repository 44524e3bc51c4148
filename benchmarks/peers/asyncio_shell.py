"""Starts bash through asyncio for each line of input, with no MCP library. It holds BENCH_HEAP bytes."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE

heap = b"x" * int(os.environ.get("BENCH_HEAP", 0))
# Without SHELL, bash looks the user up.
VARIABLES = {"PATH": os.environ["PATH"], "SHELL": "/bin/bash"} | {
    name: os.environ[name] for name in ("HOME", "LANG", "LC_ALL", "LC_CTYPE") if name in os.environ
}


async def serve() -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        command = ["/bin/bash", "--norc", "-c", request["params"]["arguments"]["command"]]
        child = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=VARIABLES)
        await child.communicate()
        reply = {"id": request["id"], "result": {"structuredContent": {"exit_code": child.returncode}}}
        os.write(1, json.dumps(reply).encode() + b"\n")


asyncio.run(serve())
