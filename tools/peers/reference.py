"""What a chain of filters keeps, in float64. It shares no code with the library or a peer."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

# How far a peer's top-p, or its min-p as a share of itself, may be off. Some routes hold
# probabilities in bf16, which rounds each by up to 0.004 of itself.
SLACK = 0.01

STAGES = {"hf": ("top_k", "top_p", "min_p"), "joint": ("top_p", "top_k", "min_p")}


@dataclass(frozen=True)
class Parameters:
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0

    def without_greedy(self) -> "Parameters":
        """Greedy as a top-k of 1, so that nothing is divided by 0."""
        return Parameters(top_k=1) if self.temperature == 0 else self


class Reference:
    """For the distinct rows of one input. Each result is computed once."""

    def __init__(self, logits: Tensor) -> None:
        self.logits = logits
        self._quantiles: dict[tuple[Parameters, str], Tensor] = {}

    @cached_property
    def ranked(self) -> Tensor:
        """Each row's values, largest first."""
        return self.logits.sort(descending=True).values.double()

    @cached_property
    def _tie_groups(self) -> tuple[Tensor, Tensor]:
        """For each token: how many are above it, and how many are not below it."""
        rising, own = -self.ranked, -self.logits.double()
        return torch.searchsorted(rising, own), torch.searchsorted(rising, own, right=True)

    def quantiles(self, parameters: Parameters, chain: str) -> Tensor:
        """For each token, the middle of its tie group's span of the kept mass, in rank order.

        So the quantile of a right draw has a mean of 1/2. It is NaN for a token that no right
        sampler draws, whichever way it breaks ties.
        """
        if (parameters, chain) not in self._quantiles:
            kept, running = cut(self.ranked, parameters, chain, widest=True)
            above, through = self._tie_groups
            mass = running.gather(1, above) + running.gather(1, through)
            shares = (mass / (2 * running.gather(1, kept))).float()
            self._quantiles[parameters, chain] = shares.masked_fill_(above >= kept, torch.nan)
        return self._quantiles[parameters, chain]


def cut(ranked: Tensor, parameters: Parameters, chain: str, widest: bool) -> tuple[Tensor, Tensor]:
    """How many tokens of each row are kept, at the most or at the least that slack and ties allow.

    Also the weight of each row's first 0, 1, 2... tokens, where the first token weighs 1.
    """
    row = parameters.without_greedy()
    slack = SLACK if widest else -SLACK
    weights = ((ranked - ranked[:, :1]) / row.temperature).exp()
    running = torch.nn.functional.pad(weights.cumsum(1), (1, 0))
    kept = ranked.isfinite().sum(1, keepdim=True)
    for stage in STAGES[chain]:
        if stage == "top_k" and row.top_k > 0:
            kept = kept.clamp(max=row.top_k)
        elif stage == "top_p" and row.top_p < 1:
            needed = (row.top_p + slack) * running.gather(1, kept)
            kept = kept.minimum(torch.searchsorted(running, needed).clamp(min=1))
        elif stage == "min_p" and row.min_p > 0:
            kept = kept.minimum((weights >= min(1, row.min_p * (1 - slack))).sum(1, keepdim=True))
        else:
            continue
        if widest:
            kept = (ranked >= ranked.gather(1, kept - 1)).sum(1, keepdim=True)
    return kept, running
