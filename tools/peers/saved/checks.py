"""Checks the outputs of a graph's calls against the float64 reference.

A call's output is, by operation:
    sample: tokens; with logprobs, (tokens, logprob, rank, top ids, top logprobs)
    filter: probabilities
    verify: each request's accepted drafts, one more token, and then -1
    topk: (values, indices), in any order
"""

import math
from typing import Any

import torch
from torch import Tensor

from ..checks import require, require_centred
from ..inputs import cycled
from ..reference import Reference, cut
from .task import Penalties, Task

TOLERANCE = 1e-3  # In total variation for probabilities, and in nats for logprobs.
FILTERED_ROWS = 12


def prepared(inputs: dict[str, Tensor], penalties: Penalties) -> Tensor:
    """The logits after mask, bias and penalties."""
    values = inputs["logits"].to(torch.float64, copy=True)
    tokens = torch.arange(values.shape[1], device=values.device)

    one = values.new_ones(())

    def summed(role: str, amounts: Tensor = one) -> Tensor:
        sums = torch.zeros_like(values)
        if role in inputs:
            sums.scatter_add_(1, inputs[role].long(), amounts.double().expand(inputs[role].shape))
        return sums

    def bits(role: str) -> Tensor:
        return (inputs[role][:, tokens // 32] >> (tokens % 32)) % 2

    if "mask" in inputs:
        values[bits("mask") == 0] = -torch.inf
    values += summed("bias_ids", inputs.get("bias_values", one))
    counts = inputs["output_counts"].double() if "output_counts" in inputs else summed("output")
    seen = counts + (bits("prompt_bitmask") if "prompt_bitmask" in inputs else summed("prompt")) > 0
    values = torch.where(seen, values * penalties.repetition ** -values.sign(), values)
    return values - penalties.frequency * counts - penalties.presence * (counts > 0).double()


class Checker:
    """For the cells that share one input of logits."""

    def __init__(self, logits: Tensor) -> None:
        self._logits = logits
        self._raw = self._drawn_from = Reference(logits)

    def check(self, task: Task, inputs: dict[str, Tensor], batch: int, outputs: list[Any]) -> None:
        """Raises WrongOutput. The outputs are those of the first calls of `calls_of`."""
        first = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
        require(len(first) == batch, "the output has the wrong number of rows")
        self._drawn_from = self._raw
        if task.penalties:
            # A very wide list has fewer rows than the logits, and each input repeats on its own.
            period = math.lcm(*map(len, inputs.values()))
            count = min(period, batch * (task.drafts + 1) * len(outputs))
            paired = {role: cycled(rows, count) for role, rows in inputs.items()}
            self._drawn_from = Reference(prepared(paired, task.penalties))
        if task.op == "filter":
            self._check_probabilities(task, batch, outputs)
        elif task.op == "topk":
            self._check_selection(task, *map(torch.cat, zip(*outputs, strict=True)))
        elif task.op == "verify":
            self._check_verdicts(task, inputs["draft_tokens"], torch.cat(outputs))
        elif task.top_logprobs is not None:
            tokens, *logprobs = map(torch.cat, zip(*outputs, strict=True))
            self._check_tokens(task, tokens)
            self._check_logprobs(task, tokens.long(), *logprobs)
        else:
            self._check_tokens(task, torch.cat(outputs))

    def _rows(self, count: int) -> Tensor:
        return torch.arange(count, device=self._logits.device)

    def _require_ids(self, ids: Tensor) -> None:
        require((ids >= 0) & (ids < self._logits.shape[1]), "an id is outside the row")

    def _quantiles(self, task: Task, rows: Tensor, tokens: Tensor) -> Tensor:
        self._require_ids(tokens)
        places = rows % len(self._drawn_from.logits), tokens.long()
        under_each = [
            self._drawn_from.quantiles(row, task.chain)[places] for row in task.parameters
        ]
        own = torch.stack(under_each).gather(0, rows[None] % len(task.parameters))[0]
        require(~own.isnan(), "a token is outside the admissible set")
        return own

    def _check_tokens(self, task: Task, tokens: Tensor) -> None:
        require(tokens.dim() == 1, "a row has more than one token")
        require_centred(self._quantiles(task, self._rows(len(tokens)), tokens))

    def _check_logprobs(
        self, task: Task, tokens: Tensor, logprob: Tensor, rank: Tensor, ids: Tensor, top: Tensor
    ) -> None:
        self._require_ids(ids)
        rows = self._rows(len(tokens)) % len(self._logits)
        ranked = self._raw.ranked
        total = ranked.logsumexp(1)[rows, None]
        drawn = self._logits[rows, tokens].double()[:, None]
        best = ranked[rows, : task.top_logprobs]
        require((logprob[:, None] - (drawn - total)).abs() <= TOLERANCE, "a logprob is wrong")
        require((top - (best - total)).abs() <= TOLERANCE, "a top logprob is wrong")
        require(self._logits[rows[:, None], ids.long()] == best, "a top id is wrong")
        require((rank >= 1) & (rank <= ranked.shape[1]), "a rank is outside the row")
        require(ranked[rows, rank.long() - 1] == drawn[:, 0], "a rank is wrong")

    def _check_probabilities(self, task: Task, batch: int, outputs: list[Tensor]) -> None:
        """In some rows: the support lies between the two cuts, and is weighted as a softmax."""
        (parameters,) = task.parameters
        reference = self._raw
        chosen = [i * 7919 % (batch * len(outputs)) for i in range(FILTERED_ROWS)]
        probs = torch.stack([outputs[row // batch][row % batch] for row in chosen]).double()
        rows = [row % len(self._logits) for row in chosen]
        support = probs != 0
        outside = reference.quantiles(parameters, task.chain)[rows].isnan()
        require(~(support & outside), "a token outside the admissible set has a probability")

        ranked = reference.ranked[rows]
        scaled = (self._logits[rows] - ranked[:, :1]) / parameters.without_greedy().temperature
        weights = scaled.exp() * support
        total = weights.sum(1, keepdim=True)
        kept, running = cut(ranked, parameters, task.chain, widest=False)
        require(total >= running.gather(1, kept) * (1 - 1e-6), "too few tokens are kept")
        require((probs - weights / total).abs().sum(1) / 2 <= TOLERANCE, "probabilities are wrong")

    def _check_verdicts(self, task: Task, draft_tokens: Tensor, tokens: Tensor) -> None:
        nodes = task.drafts + 1
        require(tokens.shape[1:] == (nodes,), f"a request has not {nodes} tokens")
        rows = self._rows(tokens.numel()).view_as(tokens)
        place = self._rows(nodes)
        last = (tokens != -1).sum(1, keepdim=True) - 1
        require(last >= 0, "a request has no token")
        self._quantiles(task, rows[place <= last], tokens[place <= last])
        is_draft = tokens == draft_tokens[rows % len(draft_tokens), 0]
        require(is_draft[place < last], "an accepted token is not the draft")
        require(~is_draft[(place == last) & (last < task.drafts)], "a rejected draft was drawn")
        # Drafts repeat with the rows, so the first tokens are independent only until they do.
        distinct = len(self._logits) // math.gcd(len(self._logits), nodes)
        require_centred(self._quantiles(task, rows[:distinct, 0], tokens[:distinct, 0]))

    def _check_selection(self, task: Task, values: Tensor, indices: Tensor) -> None:
        require(values.shape[1:] == indices.shape[1:] == (task.k,), "a row has not K results")
        self._require_ids(indices)
        rows = self._rows(len(values)) % len(self._logits)
        require(self._logits[rows[:, None], indices.long()] == values, "a value is not its index's")
        require(indices.sort().values.diff() != 0, "an index is repeated")
        best = self._raw.ranked[rows, : task.k]
        require(values.sort(descending=True).values == best, "the values are not the largest")
