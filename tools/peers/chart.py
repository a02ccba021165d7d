"""Draws some cells of a results file, as an SVG. It needs no GPU and no torch."""

import argparse
from pathlib import Path
from typing import Any

from .figure import FLOOR, INK, add_legend, chart
from .results import OURS, Json, best_times, load
from .saved.chart import draw as draw_saved

PANELS = ("k = 50, p = 0.9, bf16 logits", "p = 0.95, bf16 logits", "f32, K = 2048")

MARKS: dict[str, Json] = {
    OURS: {"color": "#1a9e5c", "marker": "o", "markersize": 6, "linewidth": 2.5, "zorder": 3},
    "FlashInfer": {"color": "#3b82f6", "marker": "s"},
    "SGLang sampler": {"color": "#c98500", "marker": "^"},
    "SGLang top-k": {"color": "#c98500", "marker": "D"},
    "DeepSelect": {"color": "#14a3b8", "marker": "P"},
    "vLLM": {"color": "#a371f7", "marker": "x"},
    "torch": {"color": "#e5534b", "marker": "v"},
    FLOOR: {"color": INK, "marker": "_", "markersize": 9, "linestyle": ":"},
}


def draw_panel(axes: Any, results: Json, work: str) -> dict[str, Any]:
    """Returns what it drew, by contestant."""
    cells = [c for c in results["cells"].values() if c["work"] == work and c["windows"] == "whole"]
    if not cells or any("read_us" not in cell for cell in cells):
        raise ValueError(f"the results lack cells of {work}")
    selects = cells[0]["table"] == "selection"
    times = [best_times(cell) | {FLOOR: cell["read_us"]} for cell in cells]
    drawn = {}
    for who, marks in MARKS.items():
        if any(who in one for one in times):
            own = [one.get(who, float("nan")) for one in times]
            (drawn[who],) = axes.semilogy(own, **(marks | {"linestyle": ""} if selects else marks))
    title = "Selection" if selects else f"Sampling from {cells[0]['columns']} tokens"
    axes.set_title(f"{title}\n{work}", fontsize=10)
    axes.set_xlabel("N, and batch" if selects else "Batch")
    labels = [cell["size"].replace(" x ", "\n") for cell in cells]
    axes.set_xticks(range(len(cells)), labels=labels, fontsize=7 if selects else 10)
    return drawn


def draw(results: Json, path: Path) -> None:
    with chart(path, results["card"], (1, 1, 1.8)) as figure:
        drawn: dict[str, Any] = {}
        for axes, work in zip(figure.axes, PANELS, strict=True):
            drawn = draw_panel(axes, results, work) | drawn
        names = [who for who in MARKS if who in drawn]
        handles = [drawn[who] for who in names]
        versions = {who: one.get("version", "") for who, one in results["contestants"].items()}
        labels = [f"{who} {versions.get(who, '')}".strip() for who in names]
        add_legend(figure, handles, labels, 4)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.peers.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    try:
        results = load(options.results)
        (draw_saved if "runs" in results else draw)(results, options.svg)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
