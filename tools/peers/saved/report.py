"""The tables and the findings in the results of a run with --folder.

card
runs: by name, a summary of sampling-rt-bench, whose cells gain "peers" as they are measured
serving: cells that were timed after a matrix product
peers: by name, a "version", or a "not_run" that says why
fatal_routes, restarted_for: the routes that ended a process
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..markdown import as_table
from ..results import Json

SHOWN_VOCAB = 151936
SHOWN_K = 2048


def parts(results: Json) -> Iterator[tuple[str, list[Json]]]:
    for name, run in results["runs"].items():
        yield name, run["cells"]
    if results.get("serving"):
        yield "serving", results["serving"]


def peer_times(cell: Json) -> dict[str, float]:
    peers = cell.get("peers", {})
    return {name: entry["time_us"] for name, entry in peers.items() if "time_us" in entry}


def peers_in(cells: list[Json]) -> list[str]:
    return sorted({name for cell in cells for name in cell.get("peers", {})})


def name_of(part: str, cell: Json) -> str:
    k = f", K {cell['k']}" if cell["op"] == "topk" else ""
    return f"{part}: {cell['work']}, {cell['dtype']}, {cell['batch']} x {cell['vocab']}{k}"


def ratio_table(cells: list[Json]) -> str:
    """A peer's time over ours in each work: the geometric mean, and in brackets the least."""
    peers = peers_in(cells)
    by_work = defaultdict(list)
    for cell in cells:
        if cell.get("peers"):
            by_work[cell["work"]].append(cell)

    def entry(own: list[Json], peer: str) -> str:
        entered = [cell for cell in own if peer in cell["peers"]]
        ratios = [
            peer_times(cell)[peer] / cell["time_us"]
            for cell in entered
            if peer_times(cell).get(peer, 0) > 0 and cell.get("time_us", 0) > 0
        ]
        if not ratios:
            return "no time" if entered else ""
        partial = f", in {len(ratios)} of {len(entered)}" if len(ratios) < len(entered) else ""
        return f"{statistics.geometric_mean(ratios):.1f} ({min(ratios):.2f}){partial}"

    rows = ([f"`{work}`", *(entry(own, peer) for peer in peers)] for work, own in by_work.items())
    return as_table(["Work", *peers], rows, 1)


def time_table(cells: list[Json]) -> str:
    """Microseconds for us, each peer and R, with a column for each size."""
    selects = cells[0]["op"] == "topk"
    times: dict[tuple[str, str], dict[tuple[Any, int], str]] = defaultdict(dict)
    for cell in cells:
        size = cell["dtype"], cell["batch"]
        work = f"`{cell['work']}`" + (f", N = {cell['vocab']}" if selects else "")
        entries = {"R": {"time_us": cell["read_us"]}} if "read_us" in cell else {}
        for who, entry in (entries | {"**sampling_rt**": cell} | cell.get("peers", {})).items():
            times[work, who][size] = f"{entry['time_us']:.1f}" if "time_us" in entry else "no time"
    sizes = sorted({size for row in times.values() for size in row})
    rows, previous = [], ""
    for (work, who), row in times.items():
        rows.append([work if work != previous else "", who, *(row.get(s, "") for s in sizes)])
        previous = work
    return as_table(["Work", "By", *(f"{dtype}, {batch}" for dtype, batch in sizes)], rows, 2)


def sections(results: Json, with_times: bool) -> Iterator[str]:
    versions = [
        f"{n} {p['version']}" for n, p in results.get("peers", {}).items() if "version" in p
    ]
    yield "; ".join([results["card"], *versions])
    for part, cells in parts(results):
        sampled = [cell for cell in cells if cell["op"] != "topk"]
        selected = [cell for cell in cells if cell["op"] == "topk"]
        for some in filter(peers_in, (sampled, selected)):
            yield f"{part}: a peer's time over ours, as geometric mean (least)"
            yield ratio_table(some)
        if not with_times:
            continue
        vocab = SHOWN_VOCAB if part in ("grid", "traffic") else cells[0]["vocab"]
        usual = [c for c in sampled if "/" not in c["work"].removeprefix("serving/")]
        if shown := [c for c in usual if c["vocab"] == vocab]:
            yield f"{part}: microseconds by dtype and batch, for a vocabulary of {vocab}"
            yield time_table(shown)
        if shown := [c for c in selected if c["k"] == SHOWN_K and c["work"] == "select"]:
            yield f"{part}: microseconds by dtype and batch, for K = {SHOWN_K}"
            yield time_table(shown)


def gaps(results: Json) -> list[str]:
    """What has no time, and why."""
    peers = results.get("peers", {})
    lines = [f"{name} was not run: {p['not_run']}" for name, p in peers.items() if "not_run" in p]
    failed = defaultdict(list)
    for part, cells in parts(results):
        if waiting := sum("peers" not in cell for cell in cells):
            lines.append(f"{part}: the peers were not run in {waiting} of {len(cells)} cells")
        if alone := sorted({cell["work"] for cell in cells if cell.get("peers") == {}}):
            lines.append(f"{part}: no peer that ran has a counterpart of {', '.join(alone)}")
        for cell in cells:
            for peer, entry in cell.get("peers", {}).items():
                for route, outcome in entry["routes"].items():
                    if "error" in outcome:
                        failed[f"{peer} ({route})", outcome["error"]].append(name_of(part, cell))
    for (who, cause), names in failed.items():
        lines.append(f"{who} has no time in {len(names)} cells, such as {names[0]}: {cause}")
    if not results.get("serving"):
        reason = "the grid has none of its cells" if "serving" in results else "not chosen"
        lines.append(f"serving was not run: {reason}")
    return lines


def losses(results: Json) -> list[str]:
    """Every missed line or limit, and every cell where we failed or a peer is faster."""
    lines = []
    for part, run in results["runs"].items():
        missed = [f"{one['work']} misses {one['line']}" for one in run["lines"] if not one["met"]]
        missed += [
            f"{one['name']} is over {one['limit']}" for one in run["costs"] if not one["met"]
        ]
        lines += [f"{part}: {miss}" for miss in missed]
    for part, cells in parts(results):
        for cell in cells:
            if "error" in cell:
                lines.append(f"{name_of(part, cell)}: sampling_rt failed: {cell['error']}")
                continue
            lines += [
                f"{name_of(part, cell)}: {peer} is faster, {time:.1f} to {cell['time_us']:.1f} us"
                for peer, time in peer_times(cell).items()
                if time < cell["time_us"]
            ]
    return lines


def text_of(results: Json, with_times: bool) -> str:
    findings = gaps(results) + (losses(results) or ["No line is missed, and no time beats ours."])
    return "\n\n".join([*sections(results, with_times), "\n".join(f"- {f}" for f in findings)])
