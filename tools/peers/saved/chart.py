"""Draws time against batch size from the results of a run with --folder."""

from pathlib import Path

from ..figure import FLOOR, INK, add_legend, chart
from ..results import OURS, Json
from .report import SHOWN_K, SHOWN_VOCAB, peer_times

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

LINES: dict[str, Json] = {
    OURS: {"color": "#1a9e5c", "marker": "o", "linewidth": 2.5},
    "flashinfer": {"color": "#3b82f6", "marker": "s"},
    "flashinfer-ties": {"color": "#3b82f6", "marker": "D", "linestyle": "--"},
    "torch-sort": {"color": "#e5534b", "marker": "v"},
    "torch-topk-first": {"color": "#c98500", "marker": "^"},
    "torch.topk": {"color": "#a371f7", "marker": "x"},
    FLOOR: {"color": INK, "linestyle": ":"},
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
    with chart(path, results["card"], [1] * len(PANELS)) as figure:
        drawn = {}
        for axes, (title, wanted) in zip(figure.axes, PANELS.items(), strict=True):
            found = curves(results, wanted)
            for who, times in found.items():
                points = zip(*sorted(times.items()), strict=True)
                (drawn[who],) = axes.loglog(*points, **LINES[who])
            axes.set_title(title, fontsize=10)
            axes.set_xlabel("Batch")
            axes.set_xticks(list(found[OURS]), labels=map(str, found[OURS]))
        names = [who for who in LINES if who in drawn]
        add_legend(figure, [drawn[who] for who in names], names, len(names))
