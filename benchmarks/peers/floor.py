"""The least that a Python server with these tools can do: pydantic on a bare socket, on one thread.

It knows one request, checks nothing else, and serves one client at a time. contenders.py describes its environment.
"""

import json
import os
import re
import socket
import sys
from collections.abc import Callable
from typing import Any

from python_tools import further_tools

LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
REPLY = b'{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":%s}],"structuredContent":%s}}\n'


def add(body: bytes) -> bytes:
    request = json.loads(body)
    total = sum(request["params"]["arguments"].values())
    return REPLY % (request["id"], b'"%d"' % total, b'{"result":%d}' % total)


def typed(function: Callable[..., Any]) -> Callable[[bytes], bytes]:
    from pydantic import TypeAdapter, ValidationError
    from pydantic_core import to_json
    from typing_extensions import TypedDict

    hint = function.__annotations__["value"]
    for name in ("value", "arguments"):
        hint = TypedDict(name, {name: hint})
    read = TypeAdapter(TypedDict("request", {"id": int, "params": hint})).validator.validate_json
    write = TypeAdapter(function.__annotations__["return"]).serializer.to_json

    def answer(body: bytes) -> bytes:
        try:
            request = read(body)
        except ValidationError:
            return b'{"id":1,"result":{"isError":true}}'
        data = write(function(**request["params"]["arguments"]))
        return REPLY % (request["id"], to_json(data), data if data.startswith(b"{") else b'{"result":%s}' % data)

    return answer


def models_of(function: Callable[..., Any]) -> Any:
    """The schemas of a tool's own models, and none of the rest of its signature."""
    from pydantic import TypeAdapter

    hints = function.__annotations__
    return [hints["filter"].model_json_schema(), TypeAdapter(hints["return"]).json_schema()]


def definition_of(function: Callable[..., Any]) -> Any:
    """What a client needs: the schemas of the signature, with the docstring's descriptions."""
    from docstring_parser import Style, parse
    from pydantic import TypeAdapter

    docstring, schema = parse(function.__doc__ or "", Style.GOOGLE), TypeAdapter(function).json_schema()
    for parameter in docstring.params:
        schema["properties"][parameter.arg_name]["description"] = parameter.description
    return [docstring.short_description, schema, TypeAdapter(function.__annotations__["return"]).json_schema()]


def listing(functions: dict[str, Callable[..., Any]]) -> Callable[[bytes], bytes]:
    tools = list(map(models_of if "--only-models" in sys.argv else definition_of, functions.values()))
    return lambda body: (
        b"%s\n" % json.dumps({"id": json.loads(body)["id"], "result": {"tools": [0, 0, *tools]}}).encode()
    )


def serve_http(answer: Callable[[bytes], bytes], port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while first := connection.recv(1 << 16):
                head, _, body = first.partition(b"\r\n\r\n")
                if missing := int(LENGTH.findall(head)[0]) - len(body):
                    body += connection.recv(missing, socket.MSG_WAITALL)
                reply = answer(body)
                connection.sendall(HEAD % len(reply) + reply)


if __name__ == "__main__":
    functions = dict(further_tools(None, is_async=False))
    answer = typed(functions["work"]) if "work" in functions else listing(functions) if functions else add
    if "BENCH_PORT" in os.environ:
        serve_http(answer, int(os.environ["BENCH_PORT"]))
    for line in sys.stdin.buffer:
        os.write(1, answer(line))
