"""Listed schemas, through the code with which agents turn them into a model's tools or check results against them."""

import copy
import datetime
import decimal
import enum
import json
import subprocess
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from agents.strict_schema import ensure_strict_json_schema
from google.genai._mcp_utils import mcp_to_gemini_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from mcp.types import Tool
from pydantic import BaseModel, ConfigDict, Field

from ferrule import register_shell_tool
from support import ROOT, node, script


class Colour(enum.Enum):
    RED = "red"


class Place(BaseModel):
    model_config = ConfigDict(extra="forbid")
    city: str
    floor: int | None = None


class Tree(BaseModel):
    children: list["Tree"] = []


def search(
    query: str,
    places: list[Place],
    pair: tuple[int, str],
    anything: Any,
    tree: Tree,
    since: Annotated[datetime.date | None, "The first day."] = None,
    colour: Colour | None = None,
    near: Place | None = None,
    price: decimal.Decimal | None = None,
    order: Literal["new", "old"] = "new",
    limit: Annotated[int, Field(ge=1)] = None,  # noqa: RUF013
):
    return repr([since, colour, near, price, limit, places[0].floor])


@pytest.fixture
def listed(server):
    server.register_tool(search)
    return server.find_tool("search")


def for_gemini(listed):
    return mcp_to_gemini_tool(Tool.model_validate(listed)).function_declarations[0].parameters


def test_google_genai(listed):
    parameters = for_gemini(listed)
    since = parameters.properties["since"]
    assert (since.type, since.nullable, since.description) == ("STRING", True, "The first day.")
    assert parameters.required == ["query", "places", "pair", "anything", "tree"]
    assert parameters.properties["places"].items.required == ["city"]


def test_google_genai_takes_the_run_tool(server):
    register_shell_tool(server, allowed_commands=["true"])
    assert "command" in for_gemini(server.find_tool("run")).properties
    assert 'unknown name "cmd"' in server.call_tool("run", {"cmd": "true"}).text


def for_langchain(schema):
    return convert_to_openai_tool({"name": "search", "parameters": schema}, strict=True)["function"]["parameters"]


@pytest.mark.parametrize("convert", [for_langchain, ensure_strict_json_schema])
def test_a_model_in_strict_mode_can_leave_out_what_is_optional(server, listed, convert):
    strict = convert(copy.deepcopy(listed["inputSchema"]))
    given = {"query": "a", "pair": [1, "a"], "anything": 1, "tree": {"children": []}, "order": "new"}
    sent = dict.fromkeys(strict["required"]) | given | {"places": [{"city": "Oslo", "floor": None}]}
    assert sent.keys() == listed["inputSchema"]["properties"].keys()
    jsonschema.validate(sent, strict)
    assert server.call_tool("search", sent).text == repr([None] * 6)


FORMATS = """
import datetime as dt, decimal, pathlib, uuid
from pydantic import AnyUrl, BaseModel
from ferrule import Server

class Event(BaseModel):
    naive: dt.datetime = dt.datetime(2030, 1, 2)
    day: dt.date = dt.date(2030, 1, 2)
    time: dt.time = dt.time(3, 4)
    span: dt.timedelta = dt.timedelta(seconds=-0.5)
    id: uuid.UUID = uuid.UUID(int=1)
    link: AnyUrl = AnyUrl("https://example.com/?a=|")
    path: pathlib.Path = pathlib.Path("a")
    small: decimal.Decimal = decimal.Decimal("0.0000001")

def event() -> Event:
    return Event()

server = Server("formats")
server.register_tool(event)
server.run()
"""


@pytest.mark.parametrize("library", ["client", "sdk"])
def test_the_typescript_clients_take_every_format_that_is_written(library, tmp_path):
    command = [node(), ROOT / "python-tests/node/call.js", library, "event", *script(tmp_path, FORMATS)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["naive"] == "2030-01-02T00:00:00"
