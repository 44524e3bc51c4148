"""The arrays, scalars and data frames of NumPy, pandas, Polars and Arrow, known by their methods and not imported."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any


def builtin(value: Any, *, as_list: bool = False, as_dict: bool = False) -> Any:
    """The same data in Python's own types. Any other value stays as it is."""
    cls = type(value)
    if not hasattr(cls, "__array__") or hasattr(cls, "__pydantic_fields__") or hasattr(cls, "__dataclass_fields__"):
        return value
    if hasattr(cls, "reset_index") and hasattr(cls, "notna"):
        return _from_pandas(value, as_list, as_dict)
    if getattr(getattr(value, "dtype", None), "kind", None) == "M":
        # Nanoseconds would come out as a bare integer.
        value = value.astype("datetime64[us]") if value.dtype.name.endswith("[ns]") else value
    method = next((name for name in ("to_dicts", "to_pylist", "tolist", "to_list") if hasattr(cls, name)), None)
    return value if method is None else getattr(value, method)()


def _from_pandas(table: Any, as_list: bool, as_dict: bool) -> Any:
    has_labels = any(table.index.names) or table.index.dtype.kind != "i" or _is_counts(table)
    if table.ndim == 2 and table.columns.has_duplicates:
        raise ValueError("the data frame has two columns with one name, and JSON would keep only one")
    if table.ndim == 2 and has_labels and not as_dict:
        table = table.reset_index(drop=all(name in table.columns for name in table.index.names))
    # NaN is how pandas says that a value is missing.
    table = table.astype(object).where(table.notna(), None)
    if as_dict or (table.ndim == 1 and has_labels and not as_list):
        if table.ndim == 1 and table.index.has_duplicates:
            raise ValueError("the series has a label twice, and JSON would keep only one; use reset_index()")
        return table.to_dict()
    return table.tolist() if table.ndim == 1 else table.to_dict("records")


def _is_counts(table: Any) -> bool:
    """Whether `value_counts` made it, so that even integers in its index are data and not positions."""
    return bool(
        table.ndim == 1 and table.name in ("count", "proportion") and type(table.index).__name__ != "RangeIndex"
    )


def written(value: Any) -> Any:
    """What to write for a value that pydantic does not know."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__module__ in ("pydantic.networks", "pydantic.types", "ipaddress"):
        # An older pydantic knows these only where a type declares them. The text of a secret is masked.
        return str(value)
    made = dict(value) if isinstance(value, Mapping) else builtin(value)
    if type(made) is type(value):
        raise ValueError(f"JSON has no {type(value)}")
    return made
