"""What differs between the kinds of array. No array library is imported before its user has."""

import numbers
import os
import random
import sys
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from . import _core


class Array(Protocol):
    """A torch tensor, or a CuPy or NumPy array."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=Array)
Real = float | Array | None
Integer = int | Array | None

_seeds = random.Random()
os.register_at_fork(after_in_child=_seeds.seed)


class Kind:
    """NumPy's arrays, and what the other kinds have in common with them."""

    def __init__(self, library: Any) -> None:
        self.library = library

    def export(self, array: Any, name: str) -> object:
        """Something with DLPack. Inside a tuple, it is uint16 and holds the bits of bfloat16."""
        if array.dtype.type.__name__ == "bfloat16":
            return (self.export(array.view("uint16"), name),)
        return self.with_dlpack(array, name)

    def with_dlpack(self, array: Any, name: str) -> object:
        if hasattr(array, "mask"):
            raise TypeError(f"{name} is a masked array, but must be a plain one")
        return array

    def device(self, array: Any) -> int:
        return _core.DEVICE_CPU

    def stream(self, array: Any) -> int:
        return 0

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        return self.library.empty(shape, dtype)

    def integer(self, like: Any, value: int) -> Any:
        """An array of one int64, made with no copy from the host."""
        array = self.empty(like, (1,), "int64")
        array.fill(value)
        return array

    def to_host(self, array: Any) -> Any:
        return array

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        return _seeds.getrandbits(63)

    def run(self, operation: str, like: Any, keywords: dict[str, Any]) -> None:
        getattr(_core, operation)(self.stream(like), keywords)


class _CuPy(Kind):
    def with_dlpack(self, array: Any, name: str) -> object:
        return array.__dlpack__(stream=-1)

    def device(self, array: Any) -> int:
        return int(array.device.id)

    def stream(self, array: Any) -> int:
        return int(self.library.cuda.get_current_stream(array.device.id).ptr)

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        with like.device:
            return self.library.empty(shape, dtype)

    def integer(self, like: Any, value: int) -> Any:
        with like.device:
            return super().integer(like, value)

    def to_host(self, array: Any) -> Any:
        return array.get()

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        stream = self.library.cuda.get_current_stream(like.device.id)
        if stream.ptr and stream.is_capturing() and not isinstance(position, self.library.ndarray):
            raise ValueError(
                "seed is None in a CuPy graph capture, so every replay would draw the same; "
                "pass a seed or a position in device memory, and change it between replays"
            )
        return super().fresh_seed(like, position)


class Torch(Kind):
    def export(self, array: Any, name: str) -> object:
        try:
            if array.is_neg():
                raise BufferError("it is a view that negates its memory")
            return self.library.to_dlpack(array)
        except (BufferError, RuntimeError, ValueError) as error:
            raise ValueError(f"{name} is not a plain tensor in memory: {error}") from error

    def device(self, array: Any) -> int:
        return int(array.get_device()) if array.is_cuda else _core.DEVICE_CPU

    def stream(self, array: Any) -> int:
        # The public current_stream() takes as long as all the rest of a call.
        get = self.library._C._cuda_getCurrentRawStream if array.is_cuda else None
        return get(array.get_device()) if get else 0

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(self.library, dtype))

    def integer(self, like: Any, value: int) -> Any:
        return like.new_full((1,), value, dtype=self.library.int64)

    def to_host(self, array: Any) -> Any:
        return array.detach().cpu()

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        if like.is_cuda and self.library.cuda.is_current_stream_capturing():
            return self.seed_in_graph(like)
        return super().fresh_seed(like, position)

    def seed_in_graph(self, like: Any) -> Any:
        """torch advances its generator on every replay."""
        return self.library.randint(2**63 - 1, (1,), device=like.device)


_kinds: dict[type, Kind] = {}


def find_kind(value: object) -> Kind | None:
    kind = _kinds.get(type(value))
    if kind is not None:
        return kind
    for module, base, make in (
        ("torch", "Tensor", Torch),
        ("cupy", "ndarray", _CuPy),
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


def kind_of(value: object, name: str) -> Kind:
    """The kind of a call's first array, which decides how the call runs."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_compiling() and isinstance(value, torch.Tensor):
        from ._torch_ops import TRACED

        return TRACED
    return _require_kind(value, name)


_core.set_exporter(lambda array, name: _require_kind(array, name).export(array, name))


def count(name: str, value: int, most: int) -> int:
    """Checks a number that sizes an output, before that is allocated."""
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{name} is of type {type(value).__name__}, but must be an integer")
    if not 1 <= value <= most:
        raise ValueError(f"{name} is {value}, but must be from 1 to {most}")
    return int(value)


def id_dtype(name: str, dtype: object, out: Array | None) -> str:
    """The name of a dtype for ids, which `out` must have too if it is given."""
    spelled = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    if spelled not in ("int32", "int64"):
        raise TypeError(f"{name} is {dtype!r}, but must be int32 or int64")
    if out is not None and not str(getattr(out, "dtype", spelled)).endswith(spelled):
        raise TypeError(f"{name} is {spelled}, but out is an array of {out.dtype}")
    return spelled
