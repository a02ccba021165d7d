"""torch's tensors, in a call that runs at once. This module does not import torch."""

import sys
from typing import Any

from . import _core
from ._arrays import Integer, Kind, cannot_upload


def loaded(module: str, name: str) -> Any:
    """A class for `isinstance`. Until its module is imported, nothing is an instance of it."""
    return getattr(sys.modules.get(module), name, ())


def _unwrapped(array: Any, name: str) -> Any:
    """The plain tensor inside a wrapper, where that has the very same values."""
    if isinstance(array, loaded("torch.distributed.tensor", "DTensor")):
        for axis, placement in enumerate(array.placements):
            if not placement.is_replicate() and array.device_mesh.size(axis) > 1:
                raise ValueError(
                    f"{name} is a DTensor of which this rank has only a part ({placement}); "
                    "pass its full_tensor()"
                )
        array = array.to_local()
    collectives = "torch.distributed._functional_collectives"
    return (
        array.wait() if isinstance(array, loaded(collectives, "AsyncCollectiveTensor")) else array
    )


class Torch(Kind):
    """The public ways to get a stream or an array each take as long as all the rest of a call."""

    def __init__(self, library: Any) -> None:
        super().__init__(library)
        _core.set_direct_type(library.Tensor, library._C._increment_version)
        guards = getattr(getattr(library._C, "_dynamo", None), "guards", None)
        self._allocate = getattr(guards, "_empty_strided_cuda", None)

    def export(self, array: Any, name: str, written: bool) -> object:
        self._check_device(array, name)
        if not written:
            array = _unwrapped(array, name)
        try:
            if array.is_neg():
                raise BufferError("it is a view that negates its memory")
            if array.numel() and array.data_ptr() == array.storage_offset() * array.element_size():
                raise BufferError(f"this {type(array).__name__} has no storage of its own")
            exported = self.library.to_dlpack(array)
        except (BufferError, RuntimeError, ValueError) as error:
            raise ValueError(f"{name} is not a plain tensor in memory: {error}") from error
        if written:
            self.library.autograd.graph.increment_version(array)
        return exported

    def _check_device(self, array: Any, name: str) -> None:
        """A ROCm build of torch calls its GPUs cuda too."""
        if not (array.is_cpu or (array.is_cuda and not self.library.version.hip)):
            place = "a ROCm GPU" if array.is_cuda else array.device
            raise ValueError(f"{name} is on {place}, but must be on the host or an NVIDIA GPU")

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
        return self.library.empty(shape, dtype=element, device=like.device)

    def upload(self, like: Any, rows: list[list[Any]], dtype: str, name: str) -> Any:
        if self.is_capturing(like):
            raise cannot_upload(name)
        on_host = self.library.tensor(rows, dtype=getattr(self.library, dtype), device="cpu")
        return on_host.pin_memory().to(like.device, non_blocking=True) if like.is_cuda else on_host

    def integer(self, like: Any, value: int) -> Any:
        return self.library.full((1,), value, dtype=self.library.int64, device=like.device)

    def to_host(self, array: Any, name: str) -> Any:
        self._check_device(array, name)
        return _unwrapped(array, name).detach().cpu()

    def records_gradient(self, array: Any) -> bool:
        return bool(array.requires_grad and self.library.is_grad_enabled())

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        if self.is_capturing(like):
            return self.seed_in_graph(like)
        return super().fresh_seed(like, position)

    def seed_from(self, generator: Any, like: Any) -> Any:
        """It stays on the generator's device, so nothing waits for a GPU."""
        if not isinstance(generator, self.library.Generator):
            raise TypeError(
                f"generator is of type {type(generator).__name__}, but must be a torch.Generator"
            )
        on_host = generator.device.type == "cpu"
        if on_host and self.is_capturing(like):
            raise ValueError(
                "generator is on the host in a graph capture, so every replay would draw the "
                "same; pass one on the logits' device"
            )
        if not on_host and not like.is_cuda:
            raise ValueError(f"generator is on {generator.device}, but must be on the host")
        device = "cpu" if on_host else like.device
        seed = self.library.randint(2**63 - 1, (1,), generator=generator, device=device)
        return int(seed) if on_host else seed

    def seed_in_graph(self, like: Any) -> Any:
        """torch advances its generator on every replay."""
        return self.library.randint(2**63 - 1, (1,), device=like.device)
