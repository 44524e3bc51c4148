"""The base of the classes in `ferrule.types`. A dataclass or a pydantic model for each would slow every start."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar

from ferrule._util.interop import to_wire
from ferrule._util.json import WireValue, wire_name

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(kw_only_default=True)
class Model(WireValue):
    """Has the fields that its class annotates. Each answers to two names, such as `is_error` and `isError`."""

    _fields: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        cls._fields = cls._fields | {name: field for field in cls.__annotations__ for name in (field, wire_name(field))}

    def __init__(self, **values: Any) -> None:
        cls = type(self)
        fields = dict.fromkeys(self._fields.values())
        if unknown := values.keys() - self._fields.keys():
            raise ValueError(f"{cls.__name__} has no field {min(unknown)!r}; its fields are {', '.join(fields)}")
        values = {self._fields[name]: value for name, value in values.items()}
        for field in fields:
            if field not in values and not hasattr(cls, field):
                raise ValueError(f"{cls.__name__} needs {field}=")
            setattr(self, field, values.get(field, getattr(cls, field, None)))
        if (kind := getattr(cls, "type", None)) not in (None, vars(self).get("type")):
            raise ValueError(f"the type of {cls.__name__} is {kind!r}")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if self._fields.get(name, name) == name:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            return getattr(self, self._fields[name])

        def __setattr__(self, name, value):
            super().__setattr__(self._fields.get(name, name), value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({shown})"

    def to_wire(self) -> dict[str, Any]:
        """The value as the protocol writes it."""
        return dict(to_wire(self))

    @property
    def __pydantic_serializer__(self) -> Any:
        """How pydantic writes one that it meets inside other data."""
        return _serializer()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """Lets the class be the type of a parameter, or of a model's field."""
        from pydantic_core import core_schema

        members = core_schema.dict_schema(core_schema.str_schema())
        return core_schema.no_info_wrap_validator_function(
            lambda value, read: value if isinstance(value, cls) else cls(**read(value)),
            members,
            serialization=core_schema.plain_serializer_function_ser_schema(_written, return_schema=members),
        )


def _written(value: Any) -> Any:
    return value.to_wire() if isinstance(value, Model) else value


@functools.cache
def _serializer() -> Any:
    from pydantic_core import SchemaSerializer, core_schema

    written = core_schema.plain_serializer_function_ser_schema(_written)
    return SchemaSerializer(core_schema.any_schema(serialization=written))
