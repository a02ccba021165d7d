"""What the charts share: their style, and a row of panels of times with one legend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

# Middle tones on no background, which show on a light page and on a dark one.
INK = "#7d8590"
FLOOR = "R (one read)"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sampling_rt",  # Or the ids would differ from run to run.
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    **dict.fromkeys(
        ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], INK
    ),
}


@contextmanager
def chart(path: Path, card: str, widths: Sequence[float]) -> Iterator[Any]:
    """Gives a figure with a panel of each width, and saves it once they are drawn."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 4.2), layout="constrained")
        panels = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
        yield figure
        for axes in panels:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            axes.grid(color=INK, alpha=0.25, linewidth=0.5)
        panels[0].set_ylabel("Microseconds for a call")
        figure.suptitle(card)
        figure.savefig(path, format="svg", transparent=True, metadata={"Date": None})


def add_legend(figure: Any, handles: list[Any], labels: list[str], columns: int) -> None:
    place = "outside lower center"
    figure.legend(handles, labels, loc=place, ncols=columns, frameon=False, fontsize=8)
