"""The default overload of each op that release 0.1.0 had. Its saved exports call them.

Nothing else does, and their arguments never change. A parameter that may be a number or a tensor
takes two of them, `name` and `name_tensor`.
"""

from collections.abc import Callable, Iterator
from typing import Any

Call = Callable[..., tuple[Any, dict[str, Any]]]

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


def _keywords_from(names: list[str]) -> Call:
    def keywords_of(*values: Any) -> tuple[Any, dict[str, Any]]:
        given = zip(names, values, strict=True)
        return values[0], {
            name.removesuffix("_tensor"): value for name, value in given if value is not None
        }

    return keywords_of


def released_ops() -> Iterator[tuple[str, list[str], Call]]:
    """Each operation, its arguments, and what makes the first tensor and the keywords of those."""
    for operation in _KEYWORDS:
        arguments = _arguments_of(operation)
        schema = [f"{sort}? {name}" for sort, name in arguments]
        yield operation, schema, _keywords_from([name for _, name in arguments])
