"""R: a kernel that only reads a call's bytes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .inputs import Inputs
from .route import Launch

THREADS = 512
WORDS_PER_LOAD = 4


def _read(words: tl.tensor, count: tl.tensor, sink: tl.tensor, block: tl.constexpr) -> None:
    places = tl.program_id(0) * block + tl.arange(0, block)
    loaded = tl.load(words + places, mask=places < count, other=0)
    # So that the loads cannot be left out. No row has this NaN.
    tl.store(sink + 0 * places, loaded, mask=loaded == 0x7FFF7FFF)


READ = triton.jit(_read)


def readers(inputs: Inputs) -> list[Launch]:
    """They read as many bytes as the windows hold. The fastest counts."""
    words = int(inputs.lengths.sum()) * inputs.rows.element_size() // 4
    count = words // 16 * 16  # Triton then loads whole vectors.
    sink = inputs.lengths.new_zeros(1)

    def reader(block: int) -> Launch:
        def launch(rows: Tensor, _: int) -> Tensor:
            grid = (triton.cdiv(count, block),)
            READ[grid](rows.view(torch.int32), count, sink, block, num_warps=THREADS // 32)
            return sink

        return launch

    return [reader(THREADS * WORDS_PER_LOAD * loads) for loads in (1, 4)]
