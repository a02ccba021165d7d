"""Times the CPU back end beside torch and llama.cpp, on one f32 row at a time and one thread.

It exits 1 if the line is missed or an output is wrong.
"""

import argparse
import dataclasses
import itertools
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

import sampling_rt

from .llamacpp import Chain, Llama, is_installed
from .peers.inputs import widened

LINE = 0.5  # For the geometric mean of our time over that of the faster peer.
WORST_CELL = 1.25 * LINE
Row = NDArray[np.float32]


@dataclasses.dataclass(frozen=True)
class Work:
    name: str
    temperature: float = 1
    top_k: int = 0
    top_p: float = 1
    logprobs: int | None = None
    selects: int = 0


WORKS = [
    Work("Greedy", temperature=0),
    Work("Temperature 0.8 alone", temperature=0.8),
    Work("k = 50, p = 0.9", top_k=50, top_p=0.9),
    Work("That, with 5 logprobs", top_k=50, top_p=0.9, logprobs=5),
    Work("p = 0.9", top_p=0.9),
    Work("`topk`, 2048", selects=2048),
]


@dataclasses.dataclass
class Contestant:
    """Only `run` is timed. `read` turns what it gave into token ids and any top logprobs."""

    load: Callable[[Row], object]
    run: Callable[[], Any]
    read: Callable[[Any], tuple[Any, Any]] = lambda ids: (ids, None)


def ours(work: Work, vocab: int) -> Contestant:
    row = np.empty(vocab, np.float32)
    positions = itertools.count()

    def sample() -> Any:
        stages = work.temperature, work.top_k, work.top_p
        return sampling_rt.sample(
            row, *stages, seed=1, position=next(positions), logprobs=work.logprobs
        )

    contestant = Contestant(lambda given: np.copyto(row, given), sample)
    if work.selects:
        contestant.run = lambda: sampling_rt.topk(row, work.selects)
    if work.logprobs:
        contestant.read = lambda result: (result.tokens, result.top_logprobs)
    return contestant


def with_torch(work: Work, vocab: int) -> Contestant:
    """It draws by a running sum, which is several times as fast as torch.multinomial."""
    row = torch.empty(vocab)

    def run() -> tuple[Any, Any]:
        if work.selects:
            return row.topk(work.selects, sorted=False).indices, None
        if work.temperature == 0:
            return row.argmax(), None
        values, ids = row, None
        if work.top_k:
            values, ids = row.topk(work.top_k)
        elif work.top_p < 1:
            values, ids = row.sort(descending=True)
        scaled = values if work.temperature == 1 else values / work.temperature
        running = scaled.softmax(0).cumsum(0)
        last = torch.searchsorted(running, work.top_p) if work.top_p < 1 else -1
        place = torch.searchsorted(running, torch.rand(()) * running[last])
        if ids is None:
            return place, None
        return ids[place], row.log_softmax(0)[ids[: work.logprobs]] if work.logprobs else None

    return Contestant(lambda given: np.copyto(row.numpy(), given), run, lambda pair: pair)


def with_llama(llama: Llama, work: Work, vocab: int) -> Contestant:
    """Only the stages that are on. Filling its array is not timed, though its users pay for it."""
    stages = []
    if work.top_k:
        stages.append(llama.stage("top_k", work.top_k))
    if work.top_p < 1:
        stages.append(llama.stage("top_p", work.top_p, 1))
    if work.temperature not in (0, 1):
        stages.append(llama.stage("temp", work.temperature))
    stages.append(llama.stage("dist", 1) if work.temperature else llama.stage("greedy"))
    chain = Chain(llama, stages, vocab)
    return Contestant(chain.fill, chain.apply, lambda _: (chain.token(), None))


def is_plausible(work: Work, row: Row, ids: Any, logprobs: Any) -> bool:
    """By float64, with some room at the cut for a peer that sums in f32."""
    chosen = np.sort(row[np.unique(np.asarray(ids))])[::-1]
    ranked = np.sort(row)[::-1].astype(np.float64)
    if work.selects or work.temperature == 0:
        return np.array_equal(chosen, ranked[: work.selects or 1])
    if work.logprobs:
        expected = ranked[: work.logprobs] - np.logaddexp.reduce(ranked)
        if not np.allclose(np.asarray(logprobs), expected, atol=1e-3):
            return False
    survivors = ranked[: work.top_k or None]
    weights = np.exp((survivors - ranked[0]) / work.temperature)
    ahead = weights[survivors > chosen[0]].sum() / weights.sum()
    return bool(chosen[0] >= survivors[-1] and ahead < min(work.top_p + 0.005, 1 - 1e-7))


def microseconds(
    work: Work, contestants: dict[str, Contestant], rows: list[Row], rounds: int
) -> dict[str, float]:
    """The mean over the rows of each one's least time. A row is written just before its call."""
    least = {name: [float("inf")] * len(rows) for name in contestants}
    for lap, (name, contestant) in itertools.product(range(rounds), contestants.items()):
        for index, row in enumerate(rows):
            contestant.load(row)
            start = time.perf_counter()
            result = contestant.run()
            least[name][index] = min(least[name][index], time.perf_counter() - start)
            if lap == rounds - 1 and not is_plausible(work, row, *contestant.read(result)):
                sys.exit(f"error: {name} gave a wrong result for row {index} of: {work.name}")
    return {name: statistics.mean(times) * 1e6 for name, times in least.items()}


def read_rows(path: Path, count: int, vocab: int) -> list[Row]:
    """Rows from all over the file, cut or widened to `vocab`."""
    recorded = load_file(path)["logits"].float().numpy()
    picked = np.random.default_rng(0).permutation(recorded)[:count]
    return [widened(torch.from_numpy(row[None, :vocab]), vocab)[0].numpy() for row in picked]


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "An unnamed processor"


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m tools.bench_cpu", description=__doc__)
    parser.add_argument("logits", type=Path, help="a .safetensors file of tools/record_logits.py")
    parser.add_argument("--llama", type=Path, help="a conda environment that has llama.cpp")
    parser.add_argument("--vocab", type=int, default=151936)
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if args.vocab < 2048 or args.rows < 1 or args.rounds < 1:
        parser.error("--vocab must be at least 2048, and --rows and --rounds at least 1")
    if not args.logits.is_file():
        parser.error(f"{args.logits} is not a file")
    if args.llama and not is_installed(args.llama):
        parser.error(f"{args.llama} is not a conda environment that has llama.cpp")

    sampling_rt.configure(cpu_threads=1)
    torch.set_num_threads(1)
    llama = Llama(args.llama) if args.llama else None
    rows = read_rows(args.logits, args.rows, args.vocab)
    isa = sampling_rt.describe_system()["cpu"]["isa"]
    print(f"{processor()}, {isa}. Microseconds for a row of {args.vocab}, over {len(rows)} rows.\n")
    llama_version = llama.version if llama else "(not given)"
    print(f"| Work | Ours | torch {torch.__version__} | llama.cpp {llama_version} | Ratio |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for work in WORKS:
        contestants = {"ours": ours(work, args.vocab), "torch": with_torch(work, args.vocab)}
        if llama and not work.logprobs and not work.selects:
            contestants["llama.cpp"] = with_llama(llama, work, args.vocab)
        times = microseconds(work, contestants, rows, args.rounds)
        cells = [f"{times[n]:.0f}" if n in times else "" for n in ("ours", "torch", "llama.cpp")]
        ratios.append(times.pop("ours") / min(times.values()))
        print(f"| {work.name} | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    mean = statistics.geometric_mean(ratios)
    is_met = mean <= LINE and max(ratios) <= WORST_CELL
    print(f"\nThe geometric mean is {mean:.2f}, and the worst cell {max(ratios):.2f}.", end=" ")
    print(f"The line of {LINE} and {WORST_CELL} is {'met' if is_met else 'MISSED'}.")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
