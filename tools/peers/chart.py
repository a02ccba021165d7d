"""Draws time against batch size from a results file, as an SVG. It needs no GPU and no torch."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .report import SHOWN_K, SHOWN_VOCAB, Json, peer_times

SHOWN_COLUMNS = 131072
SAMPLED = {"dtype": "bf16", "vocab": SHOWN_VOCAB}
PANELS: dict[str, Json] = {
    f"Top-k 50, top-p 0.9\nbf16, vocabulary {SHOWN_VOCAB}": {"work": "top-k-50-p", **SAMPLED},
    f"Top-p 0.95\nbf16, vocabulary {SHOWN_VOCAB}": {"work": "top-p", **SAMPLED},
    f"Selection, K = {SHOWN_K}\nf32, N = {SHOWN_COLUMNS}": {
        "work": "select",
        "dtype": "f32",
        "vocab": SHOWN_COLUMNS,
        "k": SHOWN_K,
    },
}

# Middle tones on no background, which show on a light page and on a dark one.
INK = "#7d8590"
OURS, FLOOR = "sampling_rt", "R (one read)"
LINES: dict[str, Json] = {
    OURS: {"color": "#1a9e5c", "marker": "o", "linewidth": 2.5},
    "flashinfer": {"color": "#3b82f6", "marker": "s"},
    "flashinfer-ties": {"color": "#3b82f6", "marker": "D", "linestyle": "--"},
    "torch-sort": {"color": "#e5534b", "marker": "v"},
    "torch-topk-first": {"color": "#c98500", "marker": "^"},
    "torch.topk": {"color": "#a371f7", "marker": "x"},
    FLOOR: {"color": INK, "linestyle": ":"},
}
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


def curves(results: Json, wanted: Json) -> dict[str, dict[int, float]]:
    """For us, each peer and R: the time at each batch size."""
    found: dict[str, dict[int, float]] = {}
    for cell in results["runs"]["grid"]["cells"]:
        if wanted.items() <= cell.items():
            times = {OURS: cell["time_us"], FLOOR: cell["read_us"], **peer_times(cell)}
            for who, time in times.items():
                found.setdefault(who, {})[cell["batch"]] = time
    if not found:
        raise ValueError(f"the results have no cell with {wanted}")
    return found


def draw(results: Json, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 4.2), layout="constrained")
        panels = figure.subplots(1, len(PANELS), sharey=True)
        drawn = {}
        for axes, (title, wanted) in zip(panels, PANELS.items(), strict=True):
            found = curves(results, wanted)
            for who, times in found.items():
                points = zip(*sorted(times.items()), strict=True)
                (drawn[who],) = axes.loglog(*points, **LINES[who])
            axes.set_title(title, fontsize=10)
            axes.set_xlabel("Batch")
            axes.set_xticks(list(found[OURS]), labels=map(str, found[OURS]))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            axes.grid(color=INK, alpha=0.25, linewidth=0.5)
        panels[0].set_ylabel("Microseconds for a call")
        names = [who for who in LINES if who in drawn]
        handles = [drawn[who] for who in names]
        figure.legend(
            handles, names, loc="outside lower center", ncols=len(names), frameon=False, fontsize=8
        )
        figure.suptitle(results["card"])
        figure.savefig(path, format="svg", transparent=True, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.peers.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    try:
        draw(json.loads(options.results.read_text()), options.svg)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
