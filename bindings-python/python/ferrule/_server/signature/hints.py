"""Takes type hints apart."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import sys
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
_KNOWN_CONTAINERS = {
    *(list, tuple, set, frozenset, dict, collections.deque, collections.OrderedDict),
    *(collections.abc.Sequence, collections.abc.MutableSequence, collections.abc.Iterable),
    *(collections.abc.Mapping, collections.abc.MutableMapping),
}
# The default of a keyword that is not passed at all unless the client sends it.
OMITTED = object()


def is_scalar_type(hint: Any) -> bool:
    return hint is Any or (type(hint) is type and hint in SCALARS)


def _is_leaf(hint: Any) -> bool:
    """Most parts of most hints are one of these, and `typing` is slow to say that there is nothing in them."""
    return hint is None or hint is types.NoneType or is_scalar_type(hint)


def resolved(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The hint that an annotation stands for, with nothing left as text."""
    if annotation is inspect.Parameter.empty:
        return Any
    if _is_class(annotation):
        return annotation
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]


def description_in(hint: Any) -> str | None:
    """The text in `Annotated[str, "text"]`, or in its `Doc`."""
    texts = [getattr(mark, "documentation", mark) for mark in metadata_of(hint)]
    return next((text for text in reversed(texts) if isinstance(text, str)), None)


def _is_class(hint: Any) -> bool:
    """Before Python 3.11, `list[int]` passes for a class."""
    return type(hint) is not types.GenericAlias and isinstance(hint, type)


def _aliased(hint: Any) -> Any:
    """What a name that was made with `type` stands for, or None."""
    alias = typing.get_origin(hint) or hint
    return alias.__value__ if type(alias).__name__ == "TypeAliasType" else None


def _unwrapped(hint: Any, marks: tuple[Any, ...] = ()) -> list[tuple[Any, tuple[Any, ...]]]:
    if _is_class(hint):
        return [(hint, marks)]
    origin = typing.get_origin(hint)
    if origin is typing.Annotated:
        return _unwrapped(hint.__origin__, hint.__metadata__ + marks)
    if origin is typing.Union or origin is types.UnionType:
        return [option for member in hint.__args__ for option in _unwrapped(member, marks)]
    return [(hint, marks)] if (value := _aliased(hint)) is None else _unwrapped(value, marks)


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, or the one type, without `Annotated` and aliases."""
    return [option for option, _ in _unwrapped(hint)]


def metadata_of(hint: Any) -> list[Any]:
    """What `Annotated` adds to any of the alternatives."""
    return [mark for _, marks in _unwrapped(hint) for mark in marks]


def classes_in(hint: Any) -> list[type]:
    """The classes of the alternatives, without their type arguments."""
    if _is_class(hint):
        return [hint]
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
    return members[0] if len(members) == 1 and _is_class(members[0]) else typing.Union[tuple(members)]  # noqa: UP007


def _parts(hint: Any) -> list[Any]:
    """The types that a hint is made of, short of a record's fields."""
    if _is_class(hint):
        return _generic_bases(hint)
    if hint is None or typing.get_origin(hint) is typing.Literal:
        return []
    if isinstance(hint, typing.TypeVar):
        return [hint.__bound__, *hint.__constraints__]
    named = [getattr(hint, "__supertype__", None), _aliased(hint)]
    return [*typing.get_args(hint), *[part for part in named if part is not None]]


def _generic_bases(hint: Any) -> list[Any]:
    """What `class Rows(list[Row])` derives from."""
    bases = getattr(hint, "__orig_bases__", ()) if isinstance(hint, type) else ()
    return [base for base in bases if _is_container(typing.get_origin(base))]


def _is_container(cls: Any) -> bool:
    kinds = (collections.abc.Iterable, collections.abc.Container)
    return isinstance(cls, type) and issubclass(cls, kinds) and not _is_record(cls)


def _is_record(cls: Any) -> bool:
    marks = ("__pydantic_fields__", "__dataclass_fields__", "__required_keys__", "_field_defaults")
    return isinstance(cls, type) and any(hasattr(cls, mark) for mark in marks)


def mentions_record(hint: Any, outer: tuple[Any, ...] = ()) -> bool:
    """Whether there is a model, a dataclass, a TypedDict or a named tuple in it."""
    if hint in outer:
        return False
    return _is_record(typing.get_origin(hint) or hint) or any(
        mentions_record(it, (*outer, hint)) for it in _parts(hint)
    )


def as_plain_container(hint: Any) -> Any:
    """The `list` or `dict` for a container of records that pydantic would not look into, or else None."""
    origin, items = typing.get_origin(hint), typing.get_args(hint)
    if origin is None:
        bases = [] if hasattr(hint, "__get_pydantic_core_schema__") else _generic_bases(hint)
        return next((as_plain_container(base) or base for base in bases if mentions_record(base)), None)
    is_known = origin in _KNOWN_CONTAINERS or hasattr(origin, "__get_pydantic_core_schema__")
    if is_known or not _is_container(origin) or not mentions_record(hint):
        return None
    if issubclass(origin, collections.abc.Mapping):
        return types.GenericAlias(dict, (Any, *items)[-2:])
    has_pairs = issubclass(origin, collections.abc.ItemsView)
    return types.GenericAlias(list, types.GenericAlias(tuple, items) if has_pairs else items[0])


def with_plain_containers(hint: Any) -> Any:
    """The hint with `as_plain_container` applied all through, short of a record's fields."""
    if _is_leaf(hint):
        return hint
    if isinstance(hint, typing.TypeVar):
        # pydantic would write all of a value that is within the bound.
        hint = hint.__bound__ or hint
    hint = as_plain_container(hint) or hint
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    changed = tuple(map(with_plain_containers, parts))
    if all(new is old for new, old in zip(changed, parts, strict=True)):
        return hint
    return _union(list(changed)) if origin is types.UnionType else typing.cast(Any, origin)[changed]


def fields_in(hint: Any, namespace: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """The name, the hint and the default of each field of each record, at any depth."""
    pending, seen = [hint], {}
    while pending:
        current = pending.pop()
        if _is_leaf(current) or id(current) in seen:
            continue
        seen[id(current)] = current
        pending += _parts(current)
        if _is_record(cls := typing.get_origin(current) or current):
            for name, field_hint, default in _own_fields(cls, namespace):
                yield f"{cls.__name__}.{name}", field_hint, default
                pending.append(field_hint)


def fields_with_bound_variable(cls: Any, namespace: dict[str, Any]) -> set[str]:
    """The fields of a generic record whose types have a type variable with a bound."""
    if not getattr(cls, "__parameters__", ()):
        return set()
    fields = _own_fields(cls, namespace)
    return {name for name, hint, _ in fields if any(getattr(part, "__bound__", None) for part in all_parts(hint))}


def _own_fields(cls: Any, namespace: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    if hasattr(cls, "__pydantic_fields__"):
        for name, field in cls.__pydantic_fields__.items():
            yield name, field.rebuild_annotation(), field.default
        return
    scope = {**namespace, **getattr(sys.modules.get(cls.__module__), "__dict__", {}), cls.__name__: cls}
    defaults = {field.name: field.default for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
    try:
        hints = typing.get_type_hints(cls, localns=scope, include_extras=True)
    except NameError:
        # pydantic has found it in a scope that is not known here.
        hints = dict.fromkeys(defaults, Any) | cls.__annotations__
    for name, hint in hints.items():
        yield name, hint, getattr(cls, "_field_defaults", defaults).get(name)


def all_parts(hint: Any, outer: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The hint, and every type and mark in it, short of a record's fields."""
    if _is_leaf(hint):
        yield hint
    elif not any(hint is other for other in outer):
        yield hint
        for part in _parts(hint):
            yield from all_parts(part, (*outer, hint))
