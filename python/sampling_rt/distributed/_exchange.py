"""The collectives of one call."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Exchange:
    group: Any
    widths: tuple[int, ...]
    rank: int
    share: int  # Of the rows, for each rank until none are left.

    def _counts(self, shard: Tensor) -> list[int]:
        """How many of a shard's rows each rank takes."""
        batch = math.prod(shard.shape[:-1])
        return [min(max(batch - r * self.share, 0), self.share) for r in range(len(self.widths))]

    def _splits(self, shard: Tensor) -> tuple[list[int], list[int]]:
        """The elements that go from this shard to each rank, and those that come from each."""
        counts = self._counts(shard)
        sent = [count * self.widths[self.rank] for count in counts]
        return sent, [counts[self.rank] * width for width in self.widths]

    def own_rows(self, shard: Tensor, row_indices: Any) -> Tensor:
        """This rank's rows, as each rank's columns in turn."""
        if row_indices is not None:
            rows = shard.reshape(math.prod(shard.shape[:-1]), shard.shape[-1])
            row_indices = torch.as_tensor(row_indices, device=shard.device)
            valid = (row_indices >= 0) & (row_indices < len(rows))
            shard = rows.index_select(0, row_indices * valid)
        sent, arriving = self._splits(shard)
        received = shard.new_empty(sum(arriving))
        dist.all_to_all_single(received, shard.contiguous().view(-1), arriving, sent, self.group)
        return received

    def gather(self, message: Tensor) -> Tensor:
        messages = message.new_empty(len(self.widths) * len(message))
        dist.all_gather_into_tensor(messages, message, self.group)
        return messages

    def zeroed_rows(self, shard: Tensor) -> Tensor:
        """Room for this rank's rows, whole."""
        return shard.new_zeros(self._counts(shard)[self.rank], sum(self.widths))

    def return_rows(self, rows: Tensor, shard: Tensor) -> None:
        """Fills a shard from every rank's whole rows."""
        arriving, sent = self._splits(shard)
        parts = torch.cat([part.flatten() for part in rows.split(list(self.widths), dim=1)])
        dist.all_to_all_single(shard.view(-1), parts, arriving, sent, self.group)
