"""The further tools that the environment asks of a Python server, Ferrule's or a peer's."""

import os
from collections.abc import Callable, Iterator
from typing import Any, Literal


def further_tools(image_class: Any, *, is_async: bool) -> Iterator[tuple[str, Callable[..., Any]]]:
    if "BENCH_WORK" in os.environ:
        from work import WORKS

        yield "work", WORKS[os.environ["BENCH_WORK"]].function(image_class, is_async=is_async)
    for number in range(int(os.environ.get("BENCH_MODELS", 0))):
        yield f"find{number}", _with_models()


def _with_models() -> Callable[..., Any]:
    from pydantic import BaseModel, Field

    class Filter(BaseModel):
        owner: str | None = Field(default=None, description="Who has the ticket.")
        state: Literal["open", "closed"] = "open"
        labels: list[str] = []

    class Ticket(BaseModel):
        id: int
        title: str

    def find(query: str, filter: Filter, limit: int = 10) -> list[Ticket]:
        """Find tickets.

        Args:
            query: Words to look for.
            filter: Which tickets to look at.
            limit: The most to return.
        """
        return [Ticket(id=limit, title=f"{query} ({filter.state})")]

    return find
