"""What differs between the kinds of array. No array library is imported before its user has."""

import numbers
import os
import random
import sys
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


def _cannot_upload(name: str) -> ValueError:
    return ValueError(f"{name} is on the host in a graph capture, but must be arrays on the device")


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

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self.library.empty(shape, dtype)

    def integer(self, like: Any, value: int) -> Any:
        """An array of one int64, made with no copy from the host."""
        array = self.empty(like, (1,), "int64")
        array.fill(value)
        return array

    def upload(self, like: Any, rows: list[list[Any]], dtype: str, name: str) -> Any:
        """Copies numbers to the device of `like`, without waiting for it."""
        return self.library.array(rows, dtype)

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

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self.library.empty(shape, dtype)

    def integer(self, like: Any, value: int) -> Any:
        with like.device:
            return super().integer(like, value)

    def is_capturing(self, like: Any) -> bool:
        stream = self.library.cuda.get_current_stream(like.device.id)
        return bool(stream.ptr and stream.is_capturing())

    def upload(self, like: Any, rows: list[list[Any]], dtype: str, name: str) -> Any:
        if self.is_capturing(like):
            raise _cannot_upload(name)
        with like.device:
            return self.library.array(rows, dtype)

    def to_host(self, array: Any) -> Any:
        return array.get()

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        if self.is_capturing(like) and not isinstance(position, self.library.ndarray):
            raise ValueError(
                "seed is None in a CuPy graph capture, so every replay would draw the same; "
                "pass a seed or a position in device memory, and change it between replays"
            )
        return super().fresh_seed(like, position)


class Torch(Kind):
    """The public ways to get a stream or an array each take as long as all the rest of a call."""

    def __init__(self, library: Any) -> None:
        super().__init__(library)
        _core.set_direct_type(library.Tensor)
        guards = getattr(getattr(library._C, "_dynamo", None), "guards", None)
        self._allocate = getattr(guards, "_empty_strided_cuda", None)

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
        if not array.is_cuda:
            return 0
        stream: int = self.library._C._cuda_getCurrentRawStream(array.get_device())
        return stream

    def is_capturing(self, like: Any) -> bool:
        """The default stream cannot be captured."""
        return bool(self.stream(like) and self.library.cuda.is_current_stream_capturing())

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        element = getattr(self.library, dtype)
        if self._allocate and like.is_cuda and 0 < len(shape) < 3:
            array = self._allocate(shape, (1,) if len(shape) == 1 else (shape[1], 1), element)
            if array.get_device() == like.get_device():  # It allocates on the current device.
                return array
        return like.new_empty(shape, dtype=element)

    def upload(self, like: Any, rows: list[list[Any]], dtype: str, name: str) -> Any:
        if self.is_capturing(like):
            raise _cannot_upload(name)
        on_host = self.library.tensor(rows, dtype=getattr(self.library, dtype), device="cpu")
        return on_host.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else on_host

    def integer(self, like: Any, value: int) -> Any:
        return like.new_full((1,), value, dtype=self.library.int64)

    def to_host(self, array: Any) -> Any:
        return array.detach().cpu()

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        if self.is_capturing(like):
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
    return _kinds.get(type(value)) or _require_kind(value, name)


_core.set_exporter(lambda array, name: _require_kind(array, name).export(array, name))


def count(name: str, value: int, most: int, fewest: int = 1) -> int:
    """Checks a number that sizes an output, before that is allocated."""
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{name} is of type {type(value).__name__}, but must be an integer")
    if not fewest <= value <= most:
        raise ValueError(f"{name} is {value}, but must be from {fewest} to {most}")
    return int(value)


def missing_seed(kind: Kind, like: Array, temperature: Real, position: Integer) -> Any:
    """For a call that was given none. A greedy one needs none."""
    if isinstance(temperature, (int, float)) and temperature == 0:
        return None
    return kind.fresh_seed(like, position)


def id_dtype(name: str, dtype: object, out: Array | None) -> str:
    """The name of a dtype for ids, which `out` must have too if it is given."""
    spelled = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    if spelled not in ("int32", "int64"):
        raise TypeError(f"{name} is {dtype!r}, but must be int32 or int64")
    if out is not None and not str(getattr(out, "dtype", spelled)).endswith(spelled):
        raise TypeError(f"{name} is {spelled}, but out is an array of {out.dtype}")
    return spelled
