"""The plug-in's modules, loaded and bound to the slots."""

from dataclasses import dataclass
from typing import Any

import torch

from .._filter import filter
from .._pinned import Sampler, Scorer, Verifier
from .._verify import Rule
from ._hooks import ENGINE
from ._slots import FUSED_EDITS, Slots

_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}
_PINNED: dict[str, Any] = {"sample": Sampler, "verify": Verifier, "score": Scorer}


@dataclass(frozen=True)
class Speculation:
    """`draft_logits` is the drafter's buffer, of slots x drafts x vocab. "match" has none."""

    rule: Rule
    drafts: int
    draft_logits: torch.Tensor | None = None


class Modules:
    def __init__(self, slots: Slots, dtype: torch.dtype, speculation: Speculation | None) -> None:
        self._slots = slots
        self._vocab = slots.engine.req_states.vocab_size
        self._drafts: dict[str, Any] = {}
        options: dict[str, Any] = {"rule": speculation.rule} if speculation else {}
        if speculation and speculation.draft_logits is not None:
            logits = speculation.draft_logits[..., : self._vocab]
            options |= {"draft_dtype": _NAMES[logits.dtype], "draft_vocab": logits.shape[-1]}
            self._drafts = {
                "draft_logits": logits,
                "draft_temperature": slots.numbers["temperature"],
            }
        self.specs = ENGINE.specs(
            vocab=self._vocab, dtype=_NAMES[dtype], logprobs=slots.engine.logprobs_mode, **options
        )
        self._pinned: dict[tuple[str, torch.dtype], Any] = {}
        self._bound: dict[tuple[str, torch.dtype, int], Any] = {}
        for spec in self.specs:
            self._load(**spec)

    def has(self, operation: str, dtype: torch.dtype) -> bool:
        return (operation, dtype) in self._pinned

    def scorer(self, dtype: torch.dtype) -> Any:
        return self._pinned["score", dtype]

    def bound(self, operation: str, dtype: torch.dtype, needs: int) -> Any:
        """The Sampler or the Verifier, with the arrays that a batch of these `needs` reads."""
        key = operation, dtype, needs & FUSED_EDITS
        if key not in self._bound:
            keywords = self._slots.keywords(needs) | (self._drafts if operation == "verify" else {})
            self._bound[key] = self._pinned[operation, dtype].bind(**keywords)
        return self._bound[key]

    def cut(self, edited: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
        """vLLM's processed logits, with the very cut that the draw had."""
        numbers = self._slots.numbers
        return filter(
            edited,
            numbers["described_temperature"],
            numbers["top_k"],
            numbers["top_p"],
            numbers["min_p"],
            slots=slots,
            **self._filter,
        )

    def _load(self, op: str, dtype: str, **fields: Any) -> None:
        """A module is loaded by its first call."""
        device = self._slots.engine.req_states.device
        row = torch.zeros(1, self._vocab, dtype=_DTYPES[dtype], device=device)
        zero = torch.zeros(1, dtype=torch.int64, device=device)
        if op == "filter":
            self._filter: dict[str, Any] = {"max_top_k": fields.pop("k"), **fields}
            self.cut(row, zero)
            return
        self._pinned[op, row.dtype] = _PINNED[op](dtype=dtype, prewarm=False, **fields)
        if op == "score":
            self.scorer(row.dtype)(row, zero)
        elif op == "sample":
            self.bound(op, row.dtype, 0)(row, slots=zero, position=zero)
        else:
            offsets = torch.arange(2, device=device)
            self.bound(op, row.dtype, 0)(row, zero, slots=zero, position=zero, row_offsets=offsets)
