"""The cells of the two tables."""

from dataclasses import dataclass
from typing import Literal

VOCAB = 151936
BATCHES = (1, 8, 64, 256)
TABLES = ("sampling", "selection")
SHORT_ROW = 1024

# In a prefill each row is one longer than the last. In a decode batch each has its own length.
Windows = Literal["whole", "prefill", "decode"]


@dataclass(frozen=True)
class Cell:
    """Cells with the same `work` differ only in size."""

    table: str
    work: str
    dtype: str
    columns: int
    batch: int
    k: int = 0
    top_p: float = 1.0
    greedy: bool = False
    probs: bool = False  # The rows hold probabilities.
    flat: bool = False  # The logits are N(0, 1), and not recorded.
    windows: Windows = "whole"

    @property
    def selects(self) -> bool:
        return self.table == "selection"

    @property
    def size(self) -> str:
        windows = "" if self.windows == "whole" else f", {self.windows}"
        return f"{self.columns} x {self.batch}{windows}" if self.selects else str(self.batch)

    @property
    def name(self) -> str:
        return f"{self.work}: {self.size}"


def sampling(
    work: str,
    k: int = 0,
    top_p: float = 1.0,
    greedy: bool = False,
    probs: bool = False,
    flat: bool = False,
) -> list[Cell]:
    dtype = "f32" if probs else "bf16"
    work = f"{work}, {'flat ' * flat}{dtype} {'probabilities' if probs else 'logits'}"
    return [Cell("sampling", work, dtype, VOCAB, b, k, top_p, greedy, probs, flat) for b in BATCHES]


def selection(
    dtype: str, k: int, *sizes: tuple[int, int], windows: Windows = "whole"
) -> list[Cell]:
    work = f"{dtype}, K = {k}"
    return [Cell("selection", work, dtype, *size, k, windows=windows) for size in sizes]


CELLS = [
    *sampling("k = 50, p = 0.9", k=50, top_p=0.9),
    *sampling("k = 50, p = 0.9", k=50, top_p=0.9, probs=True),
    *sampling("p = 0.95", top_p=0.95),
    *sampling("p = 0.95", top_p=0.95, probs=True),
    *sampling("p = 0.95", top_p=0.95, probs=True, flat=True),
    *sampling("No filter"),
    *sampling("Greedy", greedy=True),
    *selection("f32", 2048, (8192, 1), (8192, 128), (32768, 64), (131072, 1), (131072, 64)),
    *selection("f32", 2048, (1048576, 1), (1048576, 128), (16384, 4096)),
    *selection("f32", 2048, (16384, 4096), windows="prefill"),
    *selection("f32", 2048, (131072, 8), (131072, 64), windows="decode"),
    *selection("f32", 512, (4096, 64), (16384, 64), (4096, 4096)),
    *selection("f32", 512, (4096, 4096), windows="prefill"),
    *selection("bf16", 512, (16384, 6), (131072, 6), (131072, 512), (1048576, 6), (16384, 4096)),
    *selection("bf16", 512, (16384, 4096), windows="prefill"),
    *selection("bf16", 512, (131072, 64), windows="decode"),
    *selection("f16", 512, (131072, 6), (16384, 4096)),
    *(
        cell
        for dtype in ("f32", "bf16")
        for k in (8, 32)
        for cell in selection(dtype, k, (256, 4096), (512, 4096), (SHORT_ROW, 4096))
    ),
]
