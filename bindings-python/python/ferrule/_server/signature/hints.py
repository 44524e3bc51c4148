"""Takes type hints apart."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

Schema = dict[str, Any]

SEQUENCES = (list, tuple, collections.abc.Sequence)
# Handlers that use only these start without pydantic, whose import takes longer than everything else together.
SCALARS: dict[Any, Schema] = {
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bool: {"type": "boolean"},
    Any: {},
}
# The default of a keyword that is not passed at all unless the client sends it.
OMITTED = object()


def is_scalar_type(hint: Any) -> bool:
    return any(hint is scalar for scalar in SCALARS)


def resolved(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The hint that an annotation stands for, with nothing left as text."""
    if annotation is inspect.Parameter.empty:
        return Any
    if type(annotation) is type:
        return annotation
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]


def description_in(hint: Any) -> str | None:
    """The text in `Annotated[str, "text"]`, or in its `Doc`."""
    texts = [getattr(mark, "documentation", mark) for mark in metadata_of(hint)]
    return next((text for text in reversed(texts) if isinstance(text, str)), None)


def _aliased(hint: Any) -> Any:
    """What a name that was made with `type` stands for, or None."""
    alias = typing.get_origin(hint) or hint
    return alias.__value__ if type(alias).__name__ == "TypeAliasType" else None


def _unwrapped(hint: Any, marks: tuple[Any, ...] = ()) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        yield from _unwrapped(arguments[0], arguments[1:] + marks)
    elif origin is typing.Union or origin is types.UnionType:
        for member in arguments:
            yield from _unwrapped(member, marks)
    elif (value := _aliased(hint)) is not None:
        yield from _unwrapped(value, marks)
    else:
        yield hint, marks


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or the one type, without `Annotated` and aliases."""
    return [option for option, _ in _unwrapped(hint)]


def metadata_of(hint: Any) -> list[Any]:
    """What `Annotated` adds to any of the alternatives."""
    return [mark for _, marks in _unwrapped(hint) for mark in marks]


def classes_in(hint: Any) -> list[type]:
    """The classes of the alternatives, without their type arguments."""
    origins = [typing.get_origin(option) or option for option in alternatives(hint)]
    return [origin for origin in origins if isinstance(origin, type)]


def without(hint: Any, is_unwanted: Callable[[type], bool], *, in_items: bool = True) -> Any:
    """Leaves some classes out of a union, and out of the items of its sequences."""
    options, kept = alternatives(hint), []
    for option in options:
        items = [item for item in typing.get_args(option) if item not in (..., ())]
        if in_items and items and typing.get_origin(option) in SEQUENCES:
            before = _union(items)
            after = without(before, is_unwanted, in_items=False)
            kept.append(option if after is before else types.GenericAlias(list, after))
        elif not any(map(is_unwanted, classes_in(option))):
            kept.append(option)
    return hint if kept == options else _union(kept or [None])


def _union(members: list[Any]) -> Any:
    return typing.Union[tuple(members)]  # noqa: UP007


def mentions_record(hint: Any, outer: tuple[Any, ...] = ()) -> bool:
    """Whether there is a model, a dataclass or a TypedDict in it."""
    if hint in outer:
        return False
    if any(dataclasses.is_dataclass(cls) or _has_fields(cls) for cls in classes_in(hint)):
        return True
    inner = [*typing.get_args(hint), *(item for option in alternatives(hint) for item in typing.get_args(option))]
    return any(mentions_record(item, (*outer, hint)) for item in inner)


def _has_fields(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields__") or hasattr(cls, "__required_keys__")
