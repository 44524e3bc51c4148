"""Parameters that the server fills in."""

from collections.abc import Callable
from typing import Any


class Dependency:
    """What `Depends` gives."""

    def __init__(self, function: Callable[..., Any], use_cache: bool) -> None:
        self.function = function
        self.use_cache = use_cache

    def __repr__(self) -> str:
        return f"Depends({getattr(self.function, '__name__', self.function)})"


def Depends(dependency: Callable[..., Any], *, use_cache: bool = True) -> Any:
    """Marks a parameter, as its default or in `Annotated`, to be given what `dependency` returns or yields.

    Clients neither see the parameter nor can set it.

    Args:
        dependency: A function or a generator, sync or async. It may take a `Context` and other dependencies.
        use_cache: Whether to share one value with the call's other uses of the same function.
    """
    if not callable(dependency):
        raise TypeError(f"Depends takes a function, not the result of calling one: got {dependency!r}")
    return Dependency(dependency, use_cache)
