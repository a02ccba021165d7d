"""Tells which kind an array is. No array library is imported before its user has."""

import sys
from typing import Any

from . import _core
from ._arrays import CuPy, Kind
from ._torch import Torch

_kinds: dict[type, Kind] = {}


def register_kind(array_type: type, kind: Kind) -> None:
    _kinds[array_type] = kind


def find_kind(value: object) -> Kind | None:
    kind = _kinds.get(type(value))
    if kind is not None:
        return kind
    for module, base, make in (
        ("torch", "Tensor", Torch),
        ("cupy", "ndarray", CuPy),
        ("numpy", "ndarray", Kind),
    ):
        if isinstance(value, getattr(sys.modules.get(module), base, ())):
            return _kinds.setdefault(type(value), make(sys.modules[module]))
    return None


def _require_kind(value: object, name: str) -> Kind:
    kind = find_kind(value)
    if kind is None:
        raise TypeError(
            f"{name} is of type {type(value).__name__}, but must be a torch, CuPy or NumPy array, "
            "or a number where one is allowed"
        )
    return kind


def is_traced(torch: Any) -> bool:
    """Whether torch is recording or intercepting operations. It would not see a direct launch."""
    if torch.compiler.is_compiling():
        return True
    if torch._C._is_tracing():
        raise RuntimeError(
            "torch.jit.trace cannot record a call to sampling_rt; use torch.compile or torch.export"
        )
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch.utils._python_dispatch.is_in_torch_dispatch_mode()
    )


def kind_of(value: object, name: str) -> Kind:
    """The kind of a call's first array, which decides how the call runs."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor) and is_traced(torch):
        from ._torch_ops import TRACED

        return TRACED
    return _kinds.get(type(value)) or _require_kind(value, name)


_core.set_exporter(
    lambda array, name, written: _require_kind(array, name).export(array, name, written)
)
