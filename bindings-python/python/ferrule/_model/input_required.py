"""What a handler returns to ask the client without pausing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ferrule._util.json import plain

if TYPE_CHECKING:
    from ferrule._model.questions import Question


@dataclass
class InputRequired:
    """Returned by a handler to be called again with `ctx.input_responses` and `ctx.request_state`.

    Unlike `ctx.elicit`, this keeps nothing in memory between the rounds. A question may also be a dict with
    `method` and `params`.
    """

    requests: Mapping[str, Question | dict[str, Any]] = field(default_factory=dict)
    state: Any = None

    def to_wire(self) -> dict[str, Any]:
        """The questions and the state, before the core seals it."""
        from ferrule._model.questions import Question

        requests = {
            name: question.to_wire() if isinstance(question, Question) else plain(question, exclude_none=True)
            for name, question in (self.requests or {}).items()
        }
        return {"inputRequests": requests, "requestState": plain(self.state)}
