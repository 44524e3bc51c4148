"""Checks a call's arguments. pydantic sees them first, and the core repairs what it refuses."""

from __future__ import annotations

import functools
import typing
from typing import Any

from pydantic import ValidationError
from pydantic_core import SchemaValidator

from ferrule._model.exceptions import InvalidArguments, own_error
from ferrule._native import Call
from ferrule._server.signature.core_schemas import Node, has_hook, walk, without_prebuilt
from ferrule._server.signature.free_form import free_form_reader
from ferrule._server.signature.guards import guarded, preferring_text
from ferrule._server.signature.long_lists import LongLists, Parse
from ferrule._server.signature.unions import bounded_validator, multiplies_work
from ferrule._util.collector import without_collecting
from ferrule._util.validation import describe_problems
from ferrule.errors import McpError, ToolError

# From this many bytes on, the collector would spend longer on the new objects than it takes to make them.
_LARGE = 32 << 10
# From this many on, a list is read in parts.
_HUGE = 1 << 20


class Validators:
    def __init__(self, schema: Node, refuses_unknown: bool) -> None:
        if any(node["type"] == "bytes" for node in walk(schema)):
            schema = preferring_text(schema)
        self._schema, self._refuses_unknown = schema, refuses_unknown
        self._read_exactly: Parse | None = None
        self._is_free_form = False
        # What can take pydantic very long is shown to the core first, which bounds its own work.
        if not multiplies_work(schema) and not any(map(_may_backtrack, walk(schema))):
            exact = self._exact_schema()
            free_form = free_form_reader(exact)
            self._read_exactly, self._is_free_form = free_form or _compiled(exact).validate_json, free_form is not None

    def read(self, call: Call) -> dict[str, Any]:
        if (parse := self._read_exactly) is not None:
            try:
                if (length := call.arguments_length) < _LARGE:
                    return parse(call.arguments_as_sent())
                if length < _HUGE or self._is_free_form:
                    return without_collecting(parse, call.arguments_as_sent())
                return without_collecting(self._long_lists.read, call)
            except Exception as error:
                if _is_deliberate(error):
                    raise
        repaired = call.repaired_arguments()
        if isinstance(repaired, str):
            raise InvalidArguments(repaired)
        try:
            read: Parse = self._lenient.validate_json
            return read(repaired) if len(repaired) < _LARGE else without_collecting(read, repaired)
        except ValidationError as error:
            raise InvalidArguments(describe_problems(error)) from None
        except Exception as error:
            # A hook that trips over a value of another type than is listed has found the client's mistake.
            if _is_deliberate(error) or (problems := call.argument_problems_as_listed()) is None:
                raise
            raise InvalidArguments(problems) from error

    def _exact_schema(self) -> Node:
        return guarded(self._schema, is_exact=True, refuses_unknown=self._refuses_unknown)

    @functools.cached_property
    def _long_lists(self) -> LongLists:
        return LongLists(self._exact_schema(), typing.cast(Parse, self._read_exactly))

    @functools.cached_property
    def _lenient(self) -> SchemaValidator:
        """For what the core has passed. It leaves to pydantic whatever a hook sees, so that needs the guards."""
        schema = self._schema
        if any(map(has_hook, walk(schema))):
            schema = guarded(schema, is_exact=False, refuses_unknown=self._refuses_unknown)
        return bounded_validator(schema) or _compiled(schema)


def _compiled(schema: Any) -> SchemaValidator:
    with without_prebuilt(schema):
        return SchemaValidator(schema)


def _may_backtrack(node: Node) -> bool:
    uses_python = "python-re" in (node.get("regex_engine"), node.get("config", {}).get("regex_engine"))
    return uses_python or not isinstance(node.get("pattern", ""), str)


def _is_deliberate(error: Exception) -> bool:
    return isinstance(own_error(error), ToolError | McpError)
