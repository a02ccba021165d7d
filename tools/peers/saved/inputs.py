"""The inputs that sampling-rt-bench saved, laid out on the device as it lays them out."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from ..inputs import DTYPES, cycled
from ..reference import Parameters
from ..results import Json
from .task import Call, Task

ELEMENTS = DTYPES | {"i32": torch.int32}
SEED = 2024


class Files:
    """Uploads each file once."""

    def __init__(self, folder: Path, device: str) -> None:
        self._folder = folder
        self._device = device
        self._tensors: dict[str, Tensor] = {}

    def read(self, saved: Json) -> Tensor:
        name, rows, columns = saved["file"], saved["rows"], saved["columns"]
        if name not in self._tensors:
            path, dtype = self._folder / name, ELEMENTS[saved["dtype"]]
            if path.stat().st_size != rows * columns * dtype.itemsize:
                raise ValueError(f"{path} is not {rows} x {columns} of {saved['dtype']}")
            mapped = torch.from_file(str(path), size=rows * columns, dtype=dtype)
            self._tensors[name] = mapped.view(rows, columns).to(self._device)
        return self._tensors[name]

    def read_used(self, inputs: Json) -> dict[str, Tensor]:
        """By role. A peer is given only the part of each list that the rows use."""
        return {
            role: self.read(saved)[:, : saved.get("used_columns")]
            for role, saved in inputs.items()
            if saved.get("used_columns") != 0
        }


def parameter_of(task: Task, name: str, logits: Tensor, batch: int) -> Callable[[int], object]:
    """Gives a call's value of one parameter, from the call's number."""
    values = [getattr(row.without_greedy(), name) for row in task.parameters]
    if set(values) == {getattr(Parameters(), name)}:
        return lambda _: None
    if len(values) == 1:
        return lambda _: values[0]
    if name == "top_k":
        values = [k or logits.shape[1] for k in values]
    dtype = torch.int32 if name == "top_k" else torch.float32
    per_row = cycled(torch.tensor(values, dtype=dtype, device=logits.device), len(logits))
    return lambda call: per_row[call * batch : (call + 1) * batch]


def calls_of(task: Task, inputs: dict[str, Tensor], batch: int, count: int) -> list[Call]:
    """Each call has buffers of its own. Drafts are contiguous, as a peer wants them."""
    nodes = task.drafts + 1
    rows = {role: cycled(distinct, count * batch * nodes) for role, distinct in inputs.items()}
    logits = rows.pop("logits")
    if task.drafts:
        rows = {
            role: tensor.unflatten(0, (-1, nodes))[:, :-1].squeeze(2).contiguous()
            for role, tensor in rows.items()
        }
    lists = {role: tensor.split(batch) for role, tensor in rows.items()}
    parameters = {
        name: parameter_of(task, name, logits, batch * nodes)
        for name in ("temperature", "top_k", "top_p", "min_p")
    }
    return [
        Call(
            own,
            SEED + index,
            lists={role: parts[index] for role, parts in lists.items()},
            **{name: value_for(index) for name, value_for in parameters.items()},
        )
        for index, own in enumerate(logits.split(batch * nodes))
    ]
