"""What a call needs of an array library, for NumPy and CuPy, and checks of what sizes an output."""

import numbers
import os
import random
from collections.abc import Callable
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


def cannot_upload(name: str) -> ValueError:
    return ValueError(f"{name} is on the host in a graph capture, but must be arrays on the device")


class Kind:
    """NumPy's arrays, and what the other kinds have in common with them."""

    is_eager = True  # Whether a call runs at once, and is not being traced.

    def __init__(self, library: Any) -> None:
        self.library = library

    def export(self, array: Any, name: str, written: bool) -> object:
        """Something with DLPack. Inside a tuple, it is uint16 and holds the bits of bfloat16."""
        if array.dtype.type.__name__ == "bfloat16":
            return (self.export(array.view("uint16"), name, written),)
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

    def to_host(self, array: Any, name: str) -> Any:
        return array

    def records_gradient(self, array: Any) -> bool:
        return False

    def differentiable(self, logits: Any) -> tuple[Any, Callable[[Any], Any]]:
        """The array that gets a gradient, and a function that makes the logits from that."""
        return logits, lambda array: array

    def is_always_zero(self, value: Real) -> bool:
        return isinstance(value, (int, float)) and value == 0

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        return _seeds.getrandbits(63)

    def seed_from(self, generator: Any, like: Any) -> Any:
        raise TypeError("generator is set, but must be None unless the logits are a torch tensor")

    def run(self, operation: str, like: Any, keywords: dict[str, Any]) -> None:
        getattr(_core, operation)(self.stream(like), keywords)


class CuPy(Kind):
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
            raise cannot_upload(name)
        with like.device:
            return self.library.array(rows, dtype)

    def to_host(self, array: Any, name: str) -> Any:
        return array.get()

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        if self.is_capturing(like) and not isinstance(position, self.library.ndarray):
            raise ValueError(
                "seed is None in a CuPy graph capture, so every replay would draw the same; "
                "pass a seed or a position in device memory, and change it between replays"
            )
        return super().fresh_seed(like, position)


def count(name: str, value: int, most: int, fewest: int = 1) -> int:
    """Checks a number that sizes an output, before that is allocated."""
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{name} is of type {type(value).__name__}, but must be an integer")
    if not fewest <= value <= most:
        raise ValueError(f"{name} is {value}, but must be from {fewest} to {most}")
    return int(value)


def _is_greedy(kind: Kind, keywords: dict[str, Any]) -> bool:
    """XTC's coin and a dynamic temperature take random numbers even at a temperature of 0."""
    return kind.is_always_zero(keywords.get("temperature")) and all(
        [
            keywords.get(name) is None or kind.is_always_zero(keywords[name])
            for name in ("xtc_probability", "dynatemp_range")
        ]
    )


def settle_seed(kind: Kind, like: Array, keywords: dict[str, Any], generator: Any = None) -> None:
    """Gives a call a fresh seed, unless it has a seed or is greedy."""
    if keywords.get("seed") is not None:
        if generator is not None:
            raise ValueError("generator is set, but must be None when there is a seed")
        return
    if generator is not None:
        keywords["seed"] = kind.seed_from(generator, like)
    elif _is_greedy(kind, keywords):
        return
    else:
        keywords["seed"] = kind.fresh_seed(like, keywords.get("position"))
    if keywords.get("draw_version") is None:
        keywords["draw_version"] = 2


def id_dtype(name: str, dtype: object, out: Array | None) -> str:
    """The name of a dtype for ids, which `out` must have too if it is given."""
    spelled = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    if spelled not in ("int32", "int64"):
        raise TypeError(f"{name} is {dtype!r}, but must be int32 or int64")
    if out is not None and not str(getattr(out, "dtype", spelled)).endswith(spelled):
        raise TypeError(f"{name} is {spelled}, but out is an array of {out.dtype}")
    return spelled
