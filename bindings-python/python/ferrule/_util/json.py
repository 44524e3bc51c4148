"""Python values as the plain values that JSON has."""

from typing import Any

from ferrule import _native


class WireValue:
    """A value that knows how the protocol writes it."""

    def to_wire(self) -> dict[str, Any]:
        raise NotImplementedError


def plain(value: Any, *, exclude_none: bool = False) -> Any:
    """Converts models, dataclasses, dates and the like. pydantic is imported only if there are any."""
    try:
        _native.plain_json(value)
    except ValueError:
        if isinstance(value, WireValue):
            return value.to_wire()
        from pydantic_core import to_jsonable_python

        from ferrule._util.arrays import written

        return to_jsonable_python(
            value, by_alias=True, exclude_none=exclude_none, inf_nan_mode="constants", fallback=written
        )
    return value


def given(**members: Any) -> dict[str, Any]:
    """The members that are not None."""
    return {name: value for name, value in members.items() if value is not None}


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest) if first else name


def wire_name(field: str) -> str:
    return "_meta" if field == "meta" else camel(field)


def camel_case(members: Any) -> dict[str, Any] | None:
    """Takes `read_only_hint` for `readOnlyHint`, in a dict or a model."""
    if members is None:
        return None
    return {camel(name): value for name, value in plain(members, exclude_none=True).items()}


def listed(values: Any) -> list[Any]:
    """One string where a list was meant is one item, not its letters."""
    return [values] if isinstance(values, str | bytes) else list(values or ())
