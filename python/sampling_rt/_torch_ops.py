"""The operations as torch.library ops, which torch.compile records in place of a call.

An op writes its outputs and returns nothing. A parameter that may be a number or a tensor takes two
of its arguments, `name` and `name_tensor`.
"""

from typing import Any

import torch

from ._arrays import Integer, Torch

_EAGER = Torch(torch)

_ROWS = {
    "Tensor": [
        "bitmask",
        "bitmask_indices",
        "logit_bias_ids",
        "logit_bias_values",
        "prompt_tokens",
        "output_tokens",
    ],
    "output": ["out", "status", "valid"],
    "float or Tensor": [
        "temperature",
        "top_p",
        "min_p",
        "repetition_penalty",
        "frequency_penalty",
        "presence_penalty",
    ],
    "SymInt or Tensor": ["top_k"],
    "SymInt": ["vocab", "max_top_k", "blocks_per_row"],
    "str": ["chain", "ties", "input"],
    "bool": ["deterministic", "ordinary_launch"],
}


def _with_rows(own: dict[str, list[str]]) -> dict[str, list[str]]:
    return {sort: own.get(sort, []) + _ROWS.get(sort, []) for sort in {**own, **_ROWS}}


# The first keyword of each is the tensor whose device and stream the call takes.
_KEYWORDS = {
    "sample": _with_rows(
        {
            "Tensor": ["logits", "row_indices"],
            "output": ["logprob", "rank", "top_ids", "top_logprobs"],
            "SymInt or Tensor": ["seed", "position"],
            "SymInt": ["draws", "logprobs"],
            "str": ["logprobs_mode"],
        }
    ),
    "filter": _with_rows({"Tensor": ["logits", "row_indices"], "str": ["output"]}),
    "verify": _with_rows(
        {
            "Tensor": [
                "target_logits",
                "draft_tokens",
                "draft_probs",
                "draft_logits",
                "parents",
                "first_children",
                "next_siblings",
            ],
            "output": ["accepted", "agreed", "path"],
            "float or Tensor": ["draft_temperature", "draft_top_p", "draft_min_p"],
            "SymInt or Tensor": ["seed", "position", "draft_top_k"],
            "float": ["threshold_single", "threshold_acc"],
            "str": ["rule", "schedule"],
            "bool": ["draft_normalized", "adds_to_accepted", "adds_to_agreed"],
        }
    ),
    "topk": {
        "Tensor": [
            "scores",
            "lengths",
            "starts",
            "ends",
            "offsets",
            "page_table",
            "page_table_rows",
        ],
        "output": ["out", "values", "status"],
        "SymInt": ["k", "page_size", "rows_per_request", "vocab", "blocks_per_row"],
        "str": ["sort", "ties"],
        "bool": ["deterministic", "ordinary_launch"],
    },
}


def _arguments_of(operation: str) -> list[tuple[str, str]]:
    """The op's arguments, as pairs of type and name."""
    arguments = []
    for sort, names in _KEYWORDS[operation].items():
        for name in names:
            arguments.append((f"Tensor({name}!)" if sort == "output" else sort.split()[0], name))
            if sort.endswith(" or Tensor"):
                arguments.append(("Tensor", f"{name}_tensor"))
    return arguments


def _define(operation: str) -> list[str]:
    """Returns the names of the op's arguments."""
    arguments = _arguments_of(operation)
    names = [name for _, name in arguments]

    def run(*values: Any) -> None:
        given = zip(names, values, strict=True)
        keywords = {
            name.removesuffix("_tensor"): value for name, value in given if value is not None
        }
        _EAGER.run(operation, values[0], keywords)

    schema = ", ".join(f"{sort}? {name}" for sort, name in arguments)
    qualified = f"sampling_rt::{operation}"
    torch.library.define(qualified, f"({schema}) -> ()", tags=[torch.Tag.needs_fixed_stride_order])
    torch.library.impl(qualified, "CompositeExplicitAutograd", run)
    torch.library.register_fake(qualified, lambda *values: None)
    return names


_NAMES = {operation: _define(operation) for operation in _KEYWORDS}


class _Traced(Torch):
    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(torch, dtype))

    def upload(self, like: Any, rows: list[list[Any]], dtype: str, name: str) -> Any:
        return torch.tensor(rows, dtype=getattr(torch, dtype), device=like.device)

    def fresh_seed(self, like: Any, position: Integer) -> Any:
        return self.seed_in_graph(like)

    def run(self, operation: str, like: Any, keywords: dict[str, Any]) -> None:
        names = _NAMES[operation]
        given = {}
        for name, value in keywords.items():
            if isinstance(value, torch.Tensor):
                given[f"{name}_tensor" if f"{name}_tensor" in names else name] = value.detach()
            elif name in ("seed", "position") and value is not None and 2**63 <= value < 2**64:
                given[name] = value - 2**64
            else:
                given[name] = value
        getattr(torch.ops.sampling_rt, operation)(*[given.get(name) for name in names])


TRACED = _Traced(torch)
