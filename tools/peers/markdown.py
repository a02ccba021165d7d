"""The layout of the reports' tables."""

from collections.abc import Iterable


def as_table(header: list[str], rows: Iterable[list[str]], labels: int) -> str:
    """The first columns are labels, and the rest are numbers."""
    rule = "|" + "---|" * labels + "--:|" * (len(header) - labels)
    lines = ["| " + " | ".join(row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], rule, *lines[1:]])
