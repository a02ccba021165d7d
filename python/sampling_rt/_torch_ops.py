"""The operations as torch.library ops, which every tracer records in place of a call.

An op writes its outputs and returns nothing. torch allows it 64 arguments, so only the usual
tensors have one each. Plain values come in a list for each type, the other tensors come in one last
list, and `names` has the keywords of both in order. That is each op's overload `packed`. Saved
exports depend on its arguments, so a new tensor goes in the last list.
"""

from typing import Any

import torch

from . import _core
from ._arrays import Integer, Real
from ._released_ops import Call, released_ops
from ._stages import StageOptions
from ._torch import Torch

_EAGER = Torch(torch)

# The lists of plain values, by what a keyword takes.
_LISTS = {"integer": "SymInt", "real": "float", "text": "str", "flag": "bool"}

_STAGE_OPTIONS = tuple(StageOptions.__annotations__)

# In `names`, this goes before the keyword of a tensor in the last list.
_TENSOR = "*"


def _register(operation: str, overload: str, schema: list[str], call_of: Call) -> None:
    qualified = f"sampling_rt::{operation}{overload}"
    tags = [torch.Tag.needs_fixed_stride_order]
    torch.library.define(qualified, f"({', '.join(schema)}) -> ()", tags=tags)
    torch.library.impl(
        qualified,
        "CompositeExplicitAutograd",
        lambda *arguments: _EAGER.run(operation, *call_of(*arguments)),
    )
    torch.library.register_fake(qualified, lambda *arguments: None)


def _define(operation: str) -> tuple[list[str], list[str], dict[str, str]]:
    """Returns the tensors that have an argument, the other tensors, and each plain value's list."""
    keywords = _core.KEYWORDS[operation]
    plain = {name: takes.removesuffix(" or array") for name, takes in keywords.items()}
    lists = {name: takes for name, takes in plain.items() if takes in _LISTS}
    listed = [name for name in _STAGE_OPTIONS if name in keywords]
    if operation in ("filter", "score"):
        listed.append("seed")
    tensors = [name for name in keywords if keywords[name] not in _LISTS and name not in listed]

    def call_of(names: str, *arguments: Any) -> tuple[Any, dict[str, Any]]:
        values = dict(zip(_LISTS, map(iter, arguments), strict=False))
        # torch leaves out the last arguments, if they are None.
        arrays = zip([*tensors, _TENSOR], arguments[len(_LISTS) :], strict=False)
        given = {name: array for name, array in arrays if array is not None}
        values[_TENSOR] = iter(given.pop(_TENSOR, ()))
        for name in names.split():
            given[name.removeprefix(_TENSOR)] = next(values[lists.get(name, _TENSOR)])
        return given[tensors[0]], given

    schema = ["str names", *(f"{sort}[] {takes}s" for takes, sort in _LISTS.items())]
    for name in tensors:
        written = f"({name}!)" if keywords[name] == "output" else ""
        schema.append(f"Tensor{written}? {name}=None")
    if listed:
        schema.append("Tensor[]? tensors=None")
    _register(operation, ".packed", schema, call_of)
    return tensors, listed, lists


_ARGUMENTS = {operation: _define(operation) for operation in _core.KEYWORDS}
for _operation, _schema, _call_of in released_ops():
    _register(_operation, "", _schema, _call_of)
_REALS = dict(_core.REAL_PARAMETERS)
_STAGES = tuple(_core.STAGES)


def _varies(value: object) -> bool:
    """Whether torch.compile has seen this float change, and so has made it a symbol."""
    return (
        isinstance(value, float)
        and torch.compiler.is_dynamo_compiling()
        and not torch.fx.experimental.symbolic_shapes.has_static_value(value)
    )


def _acts_as_array(name: str, value: float, keywords: dict[str, Any]) -> bool:
    """Whether an array with this value is taken just as the number is, and not judged otherwise."""
    if name not in _REALS:
        return False
    least, largest, off, stage, needs = _REALS[name]
    if name in _STAGE_OPTIONS and off - 1e-8 <= value <= off + 1e-8:  # The default is a float32.
        return False  # An array would turn the stage on, in a chain or a module that may lack it.
    if name == "xtc_probability" and keywords.get("seed") is None:
        return False
    chain = keywords["chain"].lower().replace("-", "_")
    in_chain = stage in chain or not any([other in chain for other in _STAGES])
    has_needs = not needs or any([keywords.get(other) is not None for other in needs])
    return in_chain and has_needs and least <= value <= largest


class _Traced(Torch):
    is_eager = False

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(torch, dtype))

    def upload(self, like: Any, rows: list[list[Any]], dtype: str, name: str) -> Any:
        return torch.tensor(rows, dtype=getattr(torch, dtype), device=like.device)

    def is_always_zero(self, value: Real) -> bool:
        return not _varies(value) and super().is_always_zero(value)

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        return self.seed_in_graph(like)

    def seed_from(self, generator: Any, like: Any) -> Any:
        raise TypeError("generator is set, but must be None in a traced call; pass a seed tensor")

    def run(self, operation: str, like: Any, keywords: dict[str, Any]) -> None:
        tensors, listed, lists = _ARGUMENTS[operation]
        names = []
        values: dict[str, list[Any]] = {takes: [] for takes in _LISTS}
        arrays, others = {}, []
        for name, value in keywords.items():
            if name not in tensors and name not in listed and name not in lists:
                raise TypeError(f"the op sampling_rt::{operation} has no argument {name!r}")
            if _varies(value) and _acts_as_array(name, value, keywords):
                # A float argument of an op is a constant, so each new value would compile again.
                value = torch.ones(1, dtype=torch.float64, device=like.device) * value
            if value is None:
                continue
            if isinstance(value, torch.Tensor) and name in tensors:
                arrays[name] = value.detach()
            elif isinstance(value, torch.Tensor) and name in listed:
                names.append(_TENSOR + name)
                others.append(value.detach())
            elif name in lists:
                wraps = name in ("seed", "position") and 2**63 <= value < 2**64
                names.append(name)
                values[lists[name]].append(value - 2**64 if wraps else value)
            else:
                raise TypeError(f"{name} must be a tensor in a traced call")
        op = getattr(torch.ops.sampling_rt, operation).packed
        last = [others] if others else []
        op(" ".join(names), *values.values(), *[arrays.get(name) for name in tensors], *last)


TRACED = _Traced(torch)
