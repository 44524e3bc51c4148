"""The forms of questions whose schema is a type. Imported only when there is one."""

from __future__ import annotations

import functools
import typing
from typing import Any

from pydantic import TypeAdapter, ValidationError, create_model

from ferrule import _native
from ferrule._util.validation import accepting, describe_problems
from ferrule.errors import McpError

_INVALID_PARAMS = -32602


class Form:
    """The form that asks for a value of some type."""

    def __init__(self, hint: Any) -> None:
        hint = typing.Literal[hint] if isinstance(hint, tuple) else accepting(hint, {})
        self._adapter = TypeAdapter(hint)
        generated = self._adapter.json_schema()
        self._is_single = "properties" not in generated
        if self._is_single:
            self._adapter = TypeAdapter(create_model("Form", value=(hint, ...)))
            generated = self._adapter.json_schema()
        self.schema = _native.form_schema(generated)

    def read(self, content: dict[str, Any]) -> Any:
        try:
            data = self._adapter.validate_json(_native.plain_json(content))
        except ValidationError as error:
            text = f"The client's answer does not fit the question: {describe_problems(error)}"
            raise McpError(_INVALID_PARAMS, text) from None
        return data.value if self._is_single else data


form_for = functools.lru_cache(maxsize=256)(Form)
