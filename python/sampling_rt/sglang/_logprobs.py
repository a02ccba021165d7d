"""Logprobs in the layout of SGLang's LogitsProcessorOutput.

`scale` has each row's temperature, or is None for the logprobs of the logits as they are.
"""

from typing import Any

import torch

from .._core import MOST_LOGPROBS, MOST_SCORED
from .._engine import with_impossible_tokens
from .._pinned import Scorer
from .._sample import SampleResult

# SGLang reports this in place of -inf, which JSON lacks.
_FLOOR = torch.finfo(torch.float32).min


def temperatures(info: Any) -> torch.Tensor:
    """Each row's temperature. SGLang does not apply that of a greedy request to its logprobs."""
    given = info.temperatures.view(-1)
    return given.masked_fill(info.top_ks == 1, 1) if info.is_any_greedy else given


def log_softmax(logits: torch.Tensor, scale: torch.Tensor | None) -> torch.Tensor:
    return torch.log_softmax(logits if scale is None else logits / scale[:, None], -1)


def fused_width(counts: list[int]) -> int:
    """How many top logprobs the launch reports. A row that asks for more is served apart."""
    return max([count for count in counts if count <= MOST_LOGPROBS], default=0)


def write_top(
    output: Any, result: SampleResult, counts: list[int], info: Any, scale: torch.Tensor | None
) -> None:
    if not any(count > 0 for count in counts):
        return
    ids = result.top_ids
    if info.grammars or info.has_custom_logit_processor:
        ids = with_impossible_tokens(ids)
    width = ids.shape[1]
    top_ids = list(ids.clamp_(min=0).unbind())
    top_values = list(result.top_logprobs.clamp_(min=_FLOOR).unbind())
    for row, count in enumerate(counts):
        if count < width:
            top_values[row], top_ids[row] = top_values[row][:count], top_ids[row][:count]
        elif count > width:
            own = slice(row, row + 1)
            whole = log_softmax(
                output.next_token_logits[own], None if scale is None else scale[own]
            )
            top_values[row], top_ids[row] = whole[0].clamp_(min=_FLOOR).topk(count)
    output.next_token_top_logprobs_val, output.next_token_top_logprobs_idx = top_values, top_ids


def write_given(
    output: Any, score: Scorer, lists: list[list[int] | None], scale: torch.Tensor | None
) -> None:
    """The logprobs of given ids. A long list takes several rows of the one launch."""
    if all(ids is None for ids in lists):
        return
    logits = output.next_token_logits
    given = [ids or [] for ids in lists]
    width = min(max(map(len, given)), MOST_SCORED)
    values = [logits.new_empty(0)] * len(given)
    if width:
        owners: list[int] = []
        pieces, starts = [], []
        for row, ids in enumerate(given):
            starts.append(len(owners) * width)
            for start in range(0, len(ids), width):
                owners.append(row)
                pieces.append((ids[start : start + width] + [-1] * width)[:width])
        rows, tokens = _upload(owners, logits), _upload(pieces, logits)
        scaled = {} if scale is None else {"temperature": scale, "slots": rows}
        scores = score(logits, tokens, row_indices=rows, **scaled).logprob
        flat = scores.clamp_(min=_FLOOR).view(-1)
        values = [flat[start : start + len(ids)] for start, ids in zip(starts, given, strict=True)]
    output.next_token_token_ids_logprobs_val = values
    output.next_token_token_ids_logprobs_idx = given


def _upload(ids: list[Any], like: torch.Tensor) -> torch.Tensor:
    return torch.tensor(ids, pin_memory=like.is_cuda).to(like.device, non_blocking=True)
