"""A shard that stands for the whole logits, so that the package's own functions can take it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _core
from .._kinds import register_kind
from .._torch import Torch, loaded
from ._exchange import Exchange

Route = Literal["rows", "candidates"]


def local_part(shard: Any, group: Any) -> tuple[Tensor, Any]:
    """This rank's columns as a plain tensor, and the group that has the others."""
    if not isinstance(shard, Tensor) or shard.dim() == 0:
        raise TypeError(f"shard is of type {type(shard).__name__}, but must be a tensor of rows")
    if not isinstance(shard, loaded("torch.distributed.tensor", "DTensor")):
        return shard, group
    mesh, placements = shard.device_mesh, shard.placements
    divided = [axis for axis, placement in enumerate(placements) if not placement.is_replicate()]
    by_columns = loaded("torch.distributed.tensor", "Shard")(shard.dim() - 1)
    if len(divided) != 1 or placements[divided[0]] != by_columns:
        raise ValueError(
            f"shard is a DTensor with the placements {placements}, but must be sharded on its last "
            "dimension over one dimension of its mesh, and replicated over the others"
        )
    own = mesh.get_group(divided[0])
    ranks_of = dist.get_process_group_ranks
    if group is not None and ranks_of(group) != ranks_of(own):
        raise ValueError(
            f"group has the ranks {ranks_of(group)}, but the DTensor is on {ranks_of(own)}"
        )
    return shard.to_local(), group or own


@dataclass(frozen=True)
class Shard:
    local: Tensor
    group: Any
    widths: tuple[int, ...]
    top_k_bound: int | None
    route: Route | None

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.local.shape[:-1], sum(self.widths))

    @property
    def dtype(self) -> Any:
        return self.local.dtype

    def __getattr__(self, name: str) -> Any:
        """Its device, and whether it requires a gradient."""
        return getattr(self.local, name)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


class Sharded(Torch):
    def differentiable(self, logits: Any) -> tuple[Any, Callable[[Any], Any]]:
        without = replace(logits, local=None)  # Autograd alone is to keep the shard alive.
        return logits.local, lambda local: replace(without, local=local)

    def run(self, operation: str, like: Any, keywords: dict[str, Any]) -> None:
        local = like.local.detach()
        if operation == "score":
            local = local.contiguous()
        gradient = keywords.pop("gradient", None)
        keywords |= {"logits": local, "top_k_bound": like.top_k_bound, "route": like.route}
        rank = dist.get_rank(like.group)
        call = _core.ShardedCall(operation, self.stream(local), keywords, like.widths, rank)
        if call.message_bytes == 0:
            return
        exchange = Exchange(like.group, like.widths, rank, call.share)
        received = exchange.own_rows(local, keywords.get("row_indices")) if call.by_rows else None
        message = local.new_empty(call.message_bytes, dtype=torch.uint8)
        rows = None if gradient is None else exchange.zeroed_rows(local)
        call.begin(_address(message), _address(received), _address(rows))
        if rows is None:
            messages = exchange.gather(message)
            call.finish(_address(messages))
        else:
            exchange.return_rows(rows, gradient)


register_kind(Shard, Sharded(torch))
