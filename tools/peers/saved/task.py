"""What a cell computes, and the shape of a peer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ..reference import Parameters
from ..results import Json


@dataclass(frozen=True)
class Penalties:
    repetition: float
    frequency: float
    presence: float


@dataclass(frozen=True)
class Task:
    op: str
    k: int = 0  # How many to select, or the largest top-k.
    parameters: tuple[Parameters, ...] = (Parameters(),)  # Several cycle over the rows.
    chain: str = "hf"
    penalties: Penalties | None = None  # Set if there is a mask, a bias or a history.
    top_logprobs: int | None = None
    drafts: int = 0
    rule: str = ""
    draft_normalized: bool = False

    @staticmethod
    def of(cell: Json) -> "Task":
        plain = ("op", "k", "chain", "top_logprobs", "drafts", "rule", "draft_normalized")
        return Task(
            **{name: cell[name] for name in plain if name in cell},
            parameters=tuple(Parameters(**row) for row in cell.get("parameters", [{}])),
            penalties=Penalties(**cell["penalties"]) if "penalties" in cell else None,
        )

    @property
    def greedy(self) -> bool:
        return all(row.temperature == 0 for row in self.parameters)

    @property
    def always_top_k(self) -> bool:
        return all(row.top_k > 0 for row in self.parameters)

    @property
    def filters(self) -> set[str]:
        """Those that are on in some row."""
        return {
            name
            for row in self.parameters
            for name in ("top_k", "top_p", "min_p")
            if getattr(row.without_greedy(), name) != getattr(Parameters(), name)
        }


@dataclass
class Call:
    """A parameter is None if it is off in all rows, and else a number or one for each row."""

    logits: Tensor
    seed: int
    temperature: Any = None
    top_k: Any = None
    top_p: Any = None
    min_p: Any = None
    lists: dict[str, Tensor] = field(default_factory=dict)  # The other inputs, by their role.


# One way to do a task. It returns a tensor or a tuple of them, as checks.py describes.
Route = Callable[[Task, Call], Any]

# A peer's routes for a task, by name. There are none if it has no counterpart.
Peer = Callable[[Task], dict[str, Route]]
