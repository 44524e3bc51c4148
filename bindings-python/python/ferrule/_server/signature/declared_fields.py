"""Takes what a result's type does not declare out of the serialised result.

pydantic does so only for an instance of the class. It writes a dict, or anything else that it did not expect, whole.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from ferrule._server.signature.core_schemas import Node, choices_of, fields_of, inner_of

# How many levels of a value decide which member of a union it is. Unbounded, recursive unions take exponential time.
_UNION_DEPTH = 3

_NUMBER = (int, float)
_SCALARS: dict[str, tuple[type, ...]] = {
    "none": (type(None),),
    "bool": (bool,),
    "int": _NUMBER,
    "float": _NUMBER,
    **dict.fromkeys(["str", "bytes", "date", "time", "datetime", "uuid", "url"], (str,)),
    **dict.fromkeys(["decimal", "timedelta"], (str, *_NUMBER)),
}


class Shape:
    """What a type allows in JSON. This one allows anything."""

    # Whether there may be something to take out.
    has_records = False

    def fits(self, value: Any, depth: int) -> bool:
        return True

    def kept(self, value: Any, depth: int) -> int:
        """How many keys of a value that fits would remain, down to `depth`."""
        if depth == 0 or not isinstance(value, dict | list):
            return 0
        if isinstance(value, list):
            return sum(_ANY.kept(item, depth - 1) for item in value)
        return len(value) + _ANY.kept(list(value.values()), depth)

    def may_trim(self, keys: tuple[str, ...]) -> bool:
        """Whether a dict with these keys may both fit and lose something."""
        return self.has_records

    def trim(self, value: Any) -> Any:
        return value


_ANY = Shape()


def _misplaced(value: Any, declared: type[Any]) -> Any:
    """Nothing says which fields belong in a list where a dict was declared, or the reverse, so it is not sent."""
    if value and type(value) in (dict, list):
        raise ValueError(f"the result has a {type(value).__name__} where its annotation has a {declared.__name__}")
    return value


class _Leaf(Shape):
    """A type that declares no fields, and is left as it was written."""

    def __init__(self, test: Callable[[Any], bool] = lambda _: True) -> None:
        self._test = test

    def fits(self, value: Any, depth: int) -> bool:
        return self._test(value)

    def kept(self, value: Any, depth: int) -> int:
        return 0


class _Collection(Shape):
    """A list or a dict. Items past the last of `shapes` have that shape too."""

    def __init__(self, kind: type[Any], shapes: list[Shape]) -> None:
        self._kind = kind
        self._shapes = shapes or [_ANY]
        self.has_records = any(shape.has_records for shape in shapes)

    def _items(self, value: Any) -> zip[tuple[Shape, Any]]:
        shapes = self._shapes + self._shapes[-1:] * len(value)
        return zip(shapes, value.values() if self._kind is dict else value, strict=False)

    def fits(self, value: Any, depth: int) -> bool:
        if type(value) is not self._kind:
            return False
        return depth == 0 or all(shape.fits(item, depth - 1) for shape, item in self._items(value))

    def kept(self, value: Any, depth: int) -> int:
        keys = len(value) if self._kind is dict else 0
        return depth and keys + sum(shape.kept(item, depth - 1) for shape, item in self._items(value))

    def trim(self, value: Any) -> Any:
        if not self.has_records:
            return value
        if type(value) is not self._kind:
            return _misplaced(value, self._kind)
        items = [shape.trim(item) for shape, item in self._items(value)]
        return dict(zip(value, items, strict=True)) if isinstance(value, dict) else items


class _Record(Shape):
    """A model, a dataclass or a TypedDict."""

    has_records = True

    def __init__(self, is_open: bool) -> None:
        self._is_open = is_open
        self._shapes: dict[str, Shape] = {}
        self._nested: list[tuple[str, Shape]] = []
        self._required: set[str] = set()
        # The other names that a dict may have for a field, and None for a field that is never sent.
        self._renamed: dict[str, str | None] = {}

    def add(self, name: str, field: Node, shape: Shape, is_required: bool) -> None:
        key = field.get("serialization_alias") or field.get("alias") or name
        is_sent = not field.get("serialization_exclude")
        names = [other for other in (name, key, field.get("validation_alias")) if isinstance(other, str)]
        self._renamed |= dict.fromkeys(names, key if is_sent else None)
        if is_sent:
            self._shapes[key] = shape
            self._nested += [(key, shape)] if shape.has_records else []
            self._required |= {key} if is_required else set()

    def _declared(self, value: dict[str, Any]) -> dict[str, Any]:
        if value.keys() <= self._shapes.keys():
            return value
        declared = {}
        for name, item in value.items():
            key = name if name in self._shapes else self._renamed.get(name, name if self._is_open else None)
            if key is not None and (key == name or key not in value):
                declared[key] = item
        return declared

    def fits(self, value: Any, depth: int) -> bool:
        if type(value) is not dict:
            return False
        value = self._declared(value)
        items = value.items() if depth else ()
        return self._required <= value.keys() and all(self._shapes.get(k, _ANY).fits(v, depth - 1) for k, v in items)

    def kept(self, value: Any, depth: int) -> int:
        items = self._declared(value).items() if depth else ()
        return sum(1 + self._shapes.get(key, _ANY).kept(item, depth - 1) for key, item in items)

    def may_trim(self, keys: tuple[str, ...]) -> bool:
        value = dict.fromkeys(keys)
        declared = self._declared(value)
        return self._required <= declared.keys() and (declared is not value or bool(self._nested))

    def trim(self, value: Any) -> Any:
        if type(value) is not dict:
            return _misplaced(value, dict)
        declared = self._declared(value)
        # Something else altogether, such as {"error": ...}, must not pass as an empty success.
        if declared is not value and (missing := self._required - declared.keys()):
            raise ValueError(f"the result lacks {min(missing)!r}, which its return annotation requires")
        for key, shape in self._nested:
            if key in declared:
                declared[key] = shape.trim(declared[key])
        return declared


class _Union(Shape):
    """A value is taken for the member that it fits and that declares most of it."""

    def __init__(self, members: list[Shape]) -> None:
        self._members = members
        self.has_records = any(member.has_records for member in members)
        # The keys that instances are written with, where those alone show that there is nothing to take out.
        usual = [tuple(member._shapes) for member in members if isinstance(member, _Record)]
        self._whole = {keys for keys in usual if not any(member.may_trim(keys) for member in members)}

    def fits(self, value: Any, depth: int) -> bool:
        return any(member.fits(value, depth) for member in self._members)

    def kept(self, value: Any, depth: int) -> int:
        return max(member.kept(value, depth) for member in self._members if member.fits(value, depth))

    def trim(self, value: Any) -> Any:
        if not self.has_records or (tuple(value) in self._whole if type(value) is dict else type(value) is not list):
            return value
        fitting = [member for member in self._members if member.fits(value, _UNION_DEPTH)]
        if not fitting:
            raise ValueError("the result fits no member of a union in its return annotation")
        best = fitting[0] if len(fitting) == 1 else max(fitting, key=lambda member: member.kept(value, _UNION_DEPTH))
        return best.trim(value)


class _Nullable(_Union):
    """The commonest union, which needs no choosing. A field's default is like null, as it need not be of its type."""

    def __init__(self, member: Shape, other: Any = None) -> None:
        super().__init__([member, _Leaf(lambda value: type(value) is type(other) and value == other)])

    def trim(self, value: Any) -> Any:
        return self._members[0].trim(value)


class _Recursion(Shape):
    """Stands for a type inside itself."""

    has_records = True
    target = _ANY

    def fits(self, value: Any, depth: int) -> bool:
        return self.target.fits(value, depth)

    def kept(self, value: Any, depth: int) -> int:
        return self.target.kept(value, depth)

    def trim(self, value: Any) -> Any:
        return self.target.trim(value)


class _Reader:
    """Reads pydantic's core schema, which unlike JSON Schema knows of hidden fields and of serializers."""

    def __init__(self) -> None:
        self._definitions: dict[str, Node] = {}
        self._shapes: dict[str, Shape] = {}

    def shape(self, schema: Node | None, is_open: bool = False) -> Shape:
        if schema is None:
            return _Leaf()
        serializer = schema.get("serialization", {})
        if "return_schema" in serializer:
            return self.shape(serializer["return_schema"])
        if serializer.get("type") == "function-plain":
            return _Leaf()
        kind = schema["type"]
        if "any" in (kind, serializer.get("type"), serializer.get("schema", {}).get("type")):
            return _ANY
        if kind in _SCALARS:
            return _Leaf(lambda value: type(value) in _SCALARS[kind])
        if "items_schema" in schema:
            items = schema["items_schema"]
            return _Collection(list, [self.shape(item) for item in (items if isinstance(items, list) else [items])])
        if kind == "dict" or "values_schema" in schema:
            return _Collection(dict, [self.shape(schema.get("values_schema", {"type": "any"}))])
        extra = schema.get("extra_behavior") or schema.get("config", {}).get("extra_fields_behavior")
        match kind:
            case "definitions":
                self._definitions |= {definition["ref"]: definition for definition in schema["definitions"]}
            case "definition-ref":
                return self._defined(schema["schema_ref"])
            case "literal" | "enum":
                choices = to_jsonable_python(schema.get("expected") or schema.get("members"), serialize_unknown=True)
                return _Leaf(choices.__contains__)
            case "nullable":
                return _Nullable(self.shape(schema["schema"]))
            case "default" if isinstance(default := schema.get("default", ()), str | int | float | None):
                return _Nullable(self.shape(schema["schema"]), default)
            case "union" | "tagged-union":
                return _Union([self.shape(member) for member in choices_of(schema)])
            case "named-tuple" | "arguments":
                fields = schema.get("fields") or schema.get("arguments_schema", ())
                return _Collection(list, [self.shape(field["schema"]) for field in fields])
            case "model" | "dataclass":
                # A serializer that wraps the model's own may add fields.
                return self.shape(schema["schema"], extra == "allow" or bool(serializer))
            case "model-fields" | "dataclass-args" | "typed-dict":
                return self._record(schema, is_open or extra == "allow")
        return self.shape(inner_of(schema), is_open)

    def _defined(self, reference: str) -> Shape:
        if reference not in self._shapes:
            recursion = self._shapes[reference] = _Recursion()
            recursion.target = self._shapes[reference] = self.shape(self._definitions[reference])
        return self._shapes[reference]

    def _record(self, schema: Node, is_open: bool) -> Shape:
        record = _Record(is_open)
        for name, field in fields_of(schema).items():
            is_optional = field["schema"]["type"] == "default" or field.get("serialization_exclude_if")
            record.add(name, field, self.shape(field["schema"]), field.get("required", True) and not is_optional)
        for field in schema.get("computed_fields", ()):
            record.add(field["property_name"], field, self.shape(field["return_schema"]), False)
        return record


def shape_of(schema: Node) -> Shape:
    return _Reader().shape(schema)
