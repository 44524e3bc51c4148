"""Converts what stands in for a declared type in a result: a dict for a model, a `Decimal` for a float.

A serializer does not convert. It writes what it did not expect in a way of its own, or as an empty object.
"""

from __future__ import annotations

import collections
import copy
import datetime
import decimal
import functools
import itertools
import operator
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic_core import SchemaValidator

from ferrule._server.signature.core_schemas import (
    FIELD_LISTS,
    Node,
    choices_of,
    extra_of,
    fields_of,
    has_serializer,
    inner_of,
    is_authors,
    paths_of,
    walk,
)
from ferrule._util.arrays import builtin

_NATIVE: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (float, int),
    "str": (str,),
    "bool": (bool,),
    "date": (datetime.date,),
    "datetime": (datetime.datetime,),
    "decimal": (decimal.Decimal,),
}
# What makes the value that each kind of serializer takes.
_SEQUENCES = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": collections.deque,
    "generator": iter,
}
_STRUCTURES = {*FIELD_LISTS, *_SEQUENCES, "model", "dict", "definition-ref", "any", "call", "named-tuple"}
# More than any number of fields that a dict has in common with a record.
_IS_INSTANCE = 1 << 20


class Expected:
    """What a place in a result should hold. This one takes anything."""

    # Whether the serializer notices by itself when a value here is not as expected.
    is_scalar = True

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        """Whether all values are as expected. It takes whole columns, which keeps the loops out of Python."""
        return True

    def has_structure(self, value: Any) -> bool:
        """`holds` for one value, without its scalars. Most results are too small for columns to pay."""
        return self.holds([value], False)

    def converted(self, value: Any) -> Any:
        """The value itself if it is as expected, or if it cannot be made so."""
        return value

    def likeness(self, value: Any) -> int | None:
        """How sure it is that this member of a union is meant. None if it cannot be."""
        return 0

    def is_object(self, value: dict[str, Any]) -> bool:
        """Whether a dict is the result itself, rather than a wrapper around it."""
        return isinstance(self, _Record | _Mapping) or bool(self.likeness(value))

    def needs_instance(self, value: Any) -> bool:
        """Whether writing the value as it is would go around the author's serializers."""
        return False


_ANY = Expected()


class _Scalar(Expected):
    def __init__(self, node: Node) -> None:
        self._node = node
        options = choices_of(node) if node["type"] == "union" else [node]
        self._types = {type(None), *(cls for option in options for cls in _NATIVE.get(option["type"], ()))}

    @functools.cached_property
    def _validator(self) -> SchemaValidator:
        return SchemaValidator(self._node)

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        return not with_scalars or self._types.issuperset(map(type, values))

    def converted(self, value: Any) -> Any:
        """It also learns which classes need no converting."""
        if type(value) in self._types:
            return value
        try:
            made = self._validator.validate_python(builtin(value), strict=False)
        except (ValueError, TypeError):
            return value
        if type(made) is not type(value):
            return made
        self._types.add(type(value))
        return value

    def likeness(self, value: Any) -> int | None:
        if is_structure(value):
            return None
        self.converted(value)
        return _IS_INSTANCE if type(value) in self._types else 0


class _Sequence(Expected):
    """Items past the last of `items` are like it."""

    is_scalar = False

    def __init__(self, cls: Any, items: list[Expected]) -> None:
        self._cls, self._items = cls, items or [_ANY]

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        if not {self._cls}.issuperset(map(type, values)):
            return False
        if len(self._items) > 1:
            columns = zip(self._items, zip(*values, strict=False), strict=False)
            is_even = {len(self._items)}.issuperset(map(len, values))
            return is_even and all(item.holds(list(column), with_scalars) for item, column in columns)
        return _all_hold(self._items[0], values, with_scalars)

    def has_structure(self, value: Any) -> bool:
        if self._cls is not list:
            return super().has_structure(value)
        return type(value) is list and (self._items[0].is_scalar or self._items[0].holds(value, False))

    def converted(self, value: Any) -> Any:
        items = builtin(value, as_list=True)
        if not _is_sequence(items):
            return value
        expected = itertools.chain(self._items, itertools.repeat(self._items[-1]))
        made = [place.converted(item) for item, place in zip(items, expected, strict=False)]
        if type(value) is self._cls and all(map(operator.is_, made, value)):
            return value
        try:
            return getattr(self._cls, "_make", self._cls)(made)
        except TypeError:
            # A set cannot hold dicts, and a named tuple has a length.
            return made

    def likeness(self, value: Any) -> int | None:
        if not _is_sequence(value):
            return None
        if type(value) is self._cls and hasattr(value, "_make"):
            return _IS_INSTANCE
        return self._items[0].likeness(next(iter(value))) if isinstance(value, Collection) and len(value) else 0

    def needs_instance(self, value: Any) -> bool:
        return isinstance(value, Collection) and any(map(self._items[0].needs_instance, value))


class _Mapping(Expected):
    is_scalar = False

    def __init__(self, cls: type, item: Expected) -> None:
        self._cls, self._item = cls, item

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        is_exact = {self._cls}.issuperset(map(type, values))
        return is_exact and _all_hold(self._item, map(dict.values, values), with_scalars)

    def converted(self, value: Any) -> Any:
        members = builtin(value, as_dict=True)
        if not isinstance(members, Mapping):
            return value
        made = {key: self._item.converted(item) for key, item in members.items()}
        is_same = isinstance(value, self._cls) and all(map(operator.is_, made.values(), members.values()))
        return value if is_same else self._cls(made)

    def likeness(self, value: Any) -> int | None:
        return 0 if isinstance(value, Mapping) else None


class _Record(Expected):
    """A model, a dataclass, or with `dict` for its class a TypedDict."""

    is_scalar = False

    def __init__(self, cls: Any, node: Node, fields: dict[str, Expected], has_code: bool, is_open: bool) -> None:
        self._cls, self._fields, self._has_code, self._is_open = cls, fields, has_code, is_open
        self._is_model = hasattr(cls, "model_construct")
        typed = [(name, field) for name, field in fields.items() if field is not _ANY]
        self._checked = {True: typed, False: [(name, field) for name, field in typed if not field.is_scalar]}
        self._computed = {it.get("alias") or it["property_name"] for it in node.get("computed_fields", ())}
        # Each name that a dict may have for a field, and the field's own.
        self._names = {name: name for name in fields}
        self._required: set[str] = set()
        self._tags: dict[str, list[Any]] = {}
        for name, field in fields_of(node).items():
            for alias in [field.get("serialization_alias") or name, *(path[0] for path in paths_of(name, field))]:
                self._names.setdefault(alias, name)
            schema = field["schema"]
            if schema["type"] == "default":
                schema = schema["schema"]
            elif field.get("required", True) and not field.get("serialization_exclude"):
                self._required.add(name)
            if schema["type"] == "literal":
                self._tags[name] = [*schema["expected"], *(getattr(it, "value", it) for it in schema["expected"])]

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        if not {self._cls}.issuperset(map(type, values)):
            return False
        if self._cls is dict and not self._fields.keys() >= set().union(*values):
            return False
        for name, field in self._checked[with_scalars]:  # noqa: SIM110 (a generator would cost more than the checks)
            if not field.holds(self._column(name, values), with_scalars):
                return False
        return True

    def has_structure(self, value: Any) -> bool:
        if type(value) is not self._cls or not self._is_model:
            return super().has_structure(value)
        members = value.__dict__
        for name, field in self._checked[False]:
            if name in members and not field.has_structure(members[name]):
                return False
        return True

    def _column(self, name: str, values: list[Any]) -> list[Any]:
        if self._cls is not dict and not self._is_model:
            return [getattr(value, name) for value in values if hasattr(value, name)]
        # Reading a deprecated field of a model as an attribute would warn.
        return [members[name] for members in (map(vars, values) if self._is_model else values) if name in members]

    def converted(self, value: Any) -> Any:
        if self._cls is not dict and isinstance(value, self._cls):
            return self._with_fields_converted(value)
        members = self._members(value)
        if members is None:
            return value
        made = {key: self._fields.get(self._names.get(key, ""), _ANY).converted(item) for key, item in members.items()}
        return self._instance(made) if self.needs_instance(made) else made

    def _with_fields_converted(self, instance: Any) -> Any:
        made = instance
        for name, field in self._fields.items():
            for item in self._column(name, [instance]):
                if (new := field.converted(item)) is not item:
                    made = copy.copy(instance) if made is instance else made
                    vars(made).update({name: new}) if self._is_model else object.__setattr__(made, name, new)
        return made

    def _members(self, value: Any) -> Mapping[Any, Any] | None:
        """What a stand-in has, by name. None if it is not one, or is best written by its own serializer."""
        if isinstance(value, Mapping):
            return value
        is_written = hasattr(value, "__pydantic_serializer__") and not self._has_code
        if is_written or type(value).__module__ == "builtins":
            return None
        if hasattr(value, "keys"):
            return dict(value)
        return {name: getattr(value, name) for name in self._names if hasattr(value, name)} or None

    def needs_instance(self, value: Any) -> bool:
        is_stand_in = self._cls is not dict and isinstance(value, Mapping)
        return is_stand_in and (self._has_code or not self._computed <= value.keys())

    def _instance(self, members: dict[str, Any]) -> Any:
        known = {
            self._names.get(key, key): item for key, item in members.items() if self._is_open or key in self._names
        }
        if missing := self._required - known.keys():
            raise ValueError(f"the result lacks {min(missing)!r}, which its return annotation requires")
        return self._cls.model_construct(**known) if self._is_model else self._cls(**known)

    def likeness(self, value: Any) -> int | None:
        if self._cls is not dict and isinstance(value, self._cls):
            return _IS_INSTANCE + len(self._cls.__mro__)
        members = self._members(value)
        if members is None:
            return None
        known = {self._names[key]: item for key, item in members.items() if key in self._names}
        has_tags = all(known[name] in tags for name, tags in self._tags.items() if name in known)
        return len(known) if has_tags and self._required <= known.keys() else None


class _Root(Expected):
    """A `RootModel`."""

    is_scalar = False

    def __init__(self, cls: Any, root: Expected) -> None:
        self._cls, self._root = cls, root

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        return {self._cls}.issuperset(map(type, values)) and self._root.holds([it.root for it in values], with_scalars)

    def converted(self, value: Any) -> Any:
        if not isinstance(value, self._cls):
            return self._cls.model_construct(self._root.converted(value))
        root = self._root.converted(value.root)
        return value if root is value.root else value.model_copy(update={"root": root})

    def likeness(self, value: Any) -> int | None:
        return _IS_INSTANCE if isinstance(value, self._cls) else self._root.likeness(value)


class _Nullable(Expected):
    def __init__(self, member: Expected) -> None:
        self._member, self.is_scalar = member, member.is_scalar

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        return self._member.holds([value for value in values if value is not None], with_scalars)

    def converted(self, value: Any) -> Any:
        return None if value is None else self._member.converted(value)

    def likeness(self, value: Any) -> int | None:
        return 1 if value is None else self._member.likeness(value)

    def needs_instance(self, value: Any) -> bool:
        return self._member.needs_instance(value)


class _Union(Expected):
    """No value is followed into more than one member, so recursive unions stay cheap."""

    is_scalar = False

    def __init__(self, members: list[Expected]) -> None:
        self._members = members

    def _likeliest(self, value: Any) -> list[Expected]:
        rated = [(likeness, member) for member in self._members if (likeness := member.likeness(value)) is not None]
        best = max((likeness for likeness, _ in rated), default=None)
        return [member for likeness, member in rated if likeness == best]

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        by_type: dict[type, list[Any]] = {}
        for value in values:
            by_type.setdefault(type(value), []).append(value)
        for cls, column in by_type.items():
            # Which member a dict or a list is, only its contents can tell.
            is_bare = cls in (dict, list, tuple)
            members = [m for m in self._members if _takes(m, cls)] if is_bare else self._likeliest(column[0])
            if len(members) != 1 or not members[0].holds(column, with_scalars):
                return False
        return True

    def converted(self, value: Any) -> Any:
        value = builtin(value)
        members = self._likeliest(value)
        if not members and isinstance(value, Mapping):
            raise ValueError("the result fits no member of a union in its return annotation")
        if len(members) > 1 and is_structure(value):
            # Converting for the wrong one would change the data.
            members = [member for member in members if member.needs_instance(value)]
        return next((made for member in members if (made := member.converted(value)) is not value), value)

    def likeness(self, value: Any) -> int | None:
        return max((it for member in self._members if (it := member.likeness(value)) is not None), default=None)

    def needs_instance(self, value: Any) -> bool:
        return any(member.needs_instance(value) for member in self._likeliest(value))


class _Reference(Expected):
    """Stands for a type inside itself."""

    is_scalar = False
    target = _ANY

    def holds(self, values: list[Any], with_scalars: bool) -> bool:
        # A value that holds itself twice would double the column at each level.
        return not values or self.target.holds(list({id(value): value for value in values}.values()), with_scalars)

    def converted(self, value: Any) -> Any:
        return self.target.converted(value)

    def likeness(self, value: Any) -> int | None:
        # Going on into a recursive union of lists would multiply the work.
        return 0 if _is_sequence(value) and isinstance(self.target, _Union) else self.target.likeness(value)

    def needs_instance(self, value: Any) -> bool:
        return isinstance(value, Mapping) and self.target.needs_instance(value)


def _takes(member: Expected, cls: type) -> bool:
    """Whether a member of a union may be meant by some dict, or some list or tuple."""
    if isinstance(member, _Record):
        return cls is dict
    return not isinstance(member, _Scalar | (_Sequence if cls is dict else _Mapping))


def _all_hold(item: Expected, collections: Any, with_scalars: bool) -> bool:
    if item is _ANY or (item.is_scalar and not with_scalars):
        return True
    return item.holds(list(itertools.chain.from_iterable(collections)), with_scalars)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Collection | Iterator) and not isinstance(value, str | bytes | bytearray | Mapping)


def is_structure(value: Any) -> bool:
    is_record = hasattr(type(value), "__pydantic_fields__") or hasattr(value, "__dataclass_fields__")
    return is_record or isinstance(value, Mapping | list | tuple | set | frozenset | Iterator)


def is_scalar(schema: Node) -> bool:
    return not any(
        node["type"] in _STRUCTURES or "items_schema" in node or "values_schema" in node for node in walk(schema)
    )


class Reader:
    """Reads what a core schema expects."""

    def __init__(self, schema: Node) -> None:
        self._definitions = {definition["ref"]: definition for definition in schema.get("definitions", ())}
        self._read: dict[str, Expected] = {}
        # Whether the types say all that is written: there is no `Any`, and no code chooses.
        self.is_closed = not any(map(_is_written_by_code, walk(schema)))
        self.root = self._expected(schema)

    def _expected(self, node: Node | None) -> Expected:
        if node is None or node["type"] in ("any", "is-instance") or (node["type"] == "function-plain"):
            self.is_closed = False
            return _ANY
        kind = node["type"]
        if kind not in ("default", "nullable") and is_scalar(node) and not any(map(_has_validator, walk(node))):
            return _Scalar(node)
        match kind:
            case "definition-ref":
                return self._defined(node["schema_ref"])
            case "nullable":
                return _Nullable(self._expected(node["schema"]))
            case "union" | "tagged-union":
                distinct = {id(choice): choice for choice in choices_of(node)}
                return _Union([self._expected(choice) for choice in distinct.values()])
            case "model" if node.get("root_model"):
                return _Root(node["cls"], self._expected(node["schema"]))
            case "model" | "dataclass" | "typed-dict":
                return self._record(node)
            case "named-tuple" | "call":
                fields = node["fields"] if kind == "named-tuple" else node["arguments_schema"]["arguments_schema"]
                return _Sequence(node.get("cls") or node["function"], [self._expected(it["schema"]) for it in fields])
        if kind == "dict" or "values_schema" in node:
            cls = collections.OrderedDict if kind == "ordered-dict" else dict
            return _Mapping(cls, self._expected(node.get("values_schema")))
        if kind in _SEQUENCES or "items_schema" in node:
            items = node.get("items_schema")
            places = [self._expected(item) for item in (items if isinstance(items, list) else [items])]
            return _Sequence(_SEQUENCES.get(kind, list), places)
        return self._expected(inner_of(node))

    def _defined(self, reference: str) -> Expected:
        if reference not in self._read:
            placeholder = self._read[reference] = _Reference()
            placeholder.target = self._read[reference] = self._expected(self._definitions[reference])
        return self._read[reference]

    def _record(self, node: Node) -> Expected:
        listing = next(inner for inner in walk(node) if inner["type"] in FIELD_LISTS)
        is_open = extra_of(listing, node.get("config", {})) == "allow"
        self.is_closed &= not is_open and all(is_scalar(it) for it in listing.get("computed_fields", ()))
        fields = {name: self._expected(field["schema"]) for name, field in fields_of(listing).items()}
        cls = dict if node["type"] == "typed-dict" else node["cls"]
        return _Record(cls, listing, fields, any(map(has_serializer, walk(node))), is_open)


def _has_validator(node: Node) -> bool:
    """Whether it has a validator of the author's, which is for input and not for results."""
    function = node.get("function")
    # pydantic's own types also convert by calling a class, such as `IPv4Address`.
    return (
        isinstance(function, dict) and is_authors(function["function"]) and not isinstance(function["function"], type)
    )


def _is_written_by_code(node: Node) -> bool:
    return has_serializer(node) or node.get("serialization", {}).get("type") in ("any", "function-wrap")
