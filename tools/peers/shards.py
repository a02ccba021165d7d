"""What a rank receives and how long its kernels take, beside gathering the logits and sampling.

The ranks' steps run in turn on one device, so no time here includes a collective.
Usage: python3 -m tools.peers.shards RECORDING [--cpu]
"""

import argparse
import sys
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

import sampling_rt
from sampling_rt import _core

from .cells import BATCHES, VOCAB, Cell
from .inputs import inputs_of
from .timer import Timer

RANKS = (2, 4, 8)
COMMON: dict[str, Any] = {"seed": 2024, "draw_version": 2, "ordinary_launch": True}


@dataclass(frozen=True)
class Work:
    route: str
    options: dict[str, Any]
    least_saving: int  # In bytes, at the most ranks and the largest batch.


WORKS = (Work("rows", {"top_p": 0.95}, 7), Work("candidates", {"top_k": 50, "top_p": 0.9}, 50))


class Group:
    """Equal shards of one batch. It samples them once, so that every message is there."""

    def __init__(self, work: Work, ranks: int, logits: Tensor) -> None:
        self._work, self._widths = work, [VOCAB // ranks] * ranks
        self._shard = logits[:, : VOCAB // ranks].contiguous()
        self._plan = self._call(0, self._shard, logits.new_empty(len(logits), dtype=torch.int64), 0)
        self._messages = logits.new_zeros(ranks, self._plan.message_bytes, dtype=torch.uint8)
        for rank in range(ranks):
            self.tokens = self.steps(self.read_by(rank, logits), 0, rank)

    def _call(self, rank: int, shard: Tensor, out: Tensor, position: int) -> _core.ShardedCall:
        given = {"logits": shard, "out": out, "position": position, "route": self._work.route}
        stream = torch.cuda.current_stream().cuda_stream if shard.is_cuda else 0
        keywords = given | COMMON | self._work.options
        return _core.ShardedCall("sample", stream, keywords, self._widths, rank)

    def read_by(self, rank: int, logits: Tensor) -> Tensor:
        """Its shard, or what the all-to-all gives it."""
        if not self._plan.by_rows:
            return logits.split(self._widths, 1)[rank].contiguous()
        rows = logits[rank * self._plan.share :][: self._plan.share]
        return torch.cat([part.flatten() for part in rows.split(self._widths, 1)])

    def steps(self, read: Tensor, position: int, rank: int = 0) -> Tensor:
        tokens = read.new_empty(len(self._shard), dtype=torch.int64)
        call = self._call(rank, self._shard if self._plan.by_rows else read, tokens, position)
        call.begin(self._messages[rank].data_ptr(), read.data_ptr(), 0)
        call.finish(self._messages.data_ptr())
        return tokens

    def received_bytes(self) -> tuple[int, int]:
        """By the first rank from the others: on this route, and in a gather of the logits."""
        row_bytes = self._widths[0] * self._shard.element_size()
        others = len(self._widths) - 1
        own = self._plan.share * row_bytes + self._plan.message_bytes
        return others * own, others * len(self._shard) * row_bytes


def measure(work: Work, batch: int, recorded: Tensor, timer: Timer | None) -> list[str]:
    """Prints a line for each number of ranks, and returns the faults."""
    cell = Cell("sampling", work.route, "bf16", VOCAB, batch)
    calls = inputs_of(cell, recorded, timer.device if timer else "cpu").rows

    def whole(rows: Tensor, position: int) -> Tensor:
        return sampling_rt.sample(rows, position=position, **COMMON, **work.options)

    def microseconds(launch: Any, rows: Tensor) -> str:
        return f"{timer.time(launch, rows)[0]['time_us']:.1f}" if timer else ""

    faults = []
    whole_time = microseconds(whole, calls)
    for ranks in RANKS:
        group = Group(work, ranks, calls[0])
        own, gathered = group.received_bytes()
        time = microseconds(group.steps, torch.stack([group.read_by(0, rows) for rows in calls]))
        cells = work.route, ranks, batch, f"{own:,}", f"{gathered:,}", f"{gathered / own:.1f}"
        print("|", " | ".join(map(str, (*cells, time, whole_time))), "|", flush=True)
        name = f"{work.route}, {ranks} ranks, batch {batch}"
        if not torch.equal(group.tokens, whole(calls[0], 0)):
            faults.append(f"{name}: the tokens are not those of the whole rows")
        if (ranks, batch) == (RANKS[-1], BATCHES[-1]) and own * work.least_saving > gathered:
            faults.append(f"{name}: more than 1 / {work.least_saving} of the bytes")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", help="A file from tools/record_logits.py")
    parser.add_argument("--cpu", action="store_true", help="Count the bytes, and time nothing")
    arguments = parser.parse_args()
    recorded = load_file(arguments.recording)["logits"]
    timer = None if arguments.cpu else Timer(0)
    print(f"{VOCAB} bf16 logits on {timer.card if timer else 'the CPU'}.\n")
    print(
        "| Route | Ranks | Batch | Bytes received | In a gather | Times fewer | Kernels, us "
        "| After a gather, us |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    faults = [f for work in WORKS for b in BATCHES for f in measure(work, b, recorded, timer)]
    for fault in faults:
        print(f"MISSED: {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
