"""Device time by the method of sampling-rt-bench, for calls on torch tensors.

A slow graph stops growing at about 3 ms, where launching it is still under 1% of its time.
"""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import driver
from .inputs import FEWEST_CALLS
from .results import DeviceLost, Json
from .route import Launch

EVICTION_BYTES = 128_000_000
REPLAYS = 7
HEAD_START = 4  # Evictions that keep the GPU busy while the host queues the first replays.
LONG_ENOUGH_US = 3000
UNWRITTEN = -2


@dataclass
class Graph:
    handle: Any
    outputs: list[Any]  # Every replay writes them.
    ends: set[int]  # The last nodes of each call.

    def upload(self) -> None:
        """It also sets the seed."""
        self.handle.instantiate()
        self.handle.replay()


class Timer:
    """Makes a stream of its own the current one."""

    def __init__(self, ordinal: int) -> None:
        if not 0 <= ordinal < torch.cuda.device_count():
            raise ValueError(f"torch sees no GPU {ordinal}")
        self.device = f"cuda:{ordinal}"
        self.card: str = torch.cuda.get_device_name(ordinal)
        torch.cuda.set_device(ordinal)
        self._stream = torch.cuda.Stream()
        torch.cuda.set_stream(self._stream)
        self._eviction = torch.zeros(EVICTION_BYTES // 4, device=self.device)
        self._open_pool()

    def _open_pool(self) -> None:
        """Graphs share their memory, which lasts as long as one of them does."""
        self._pool = torch.cuda.graph_pool_handle()
        self._eviction.sum()
        self._pool_keeper = self._capture(lambda _: self._eviction.sum(), 1)

    def trim(self) -> None:
        """Frees the memory of past graphs, once it takes a quarter of the card."""
        if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[1] / 4:
            self._open_pool()
            torch.cuda.empty_cache()

    def wait(self) -> None:
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise DeviceLost(error) from error

    def _capture(self, enqueue: Callable[[int], Any], calls: int) -> Graph:
        graph = Graph(torch.cuda.CUDAGraph(keep_graph=True), [], set())
        graph.handle.capture_begin(self._pool)
        try:
            for call in range(calls):
                graph.outputs.append(enqueue(call))
                graph.ends.update(driver.last_nodes(self._stream.cuda_stream))
        finally:
            try:
                graph.handle.capture_end()
            except RuntimeError as error:
                raise DeviceLost(f"in a capture: {error.__context__ or error}") from error
        return graph

    def capture(self, enqueue: Callable[[int], Any], calls: int) -> Graph:
        """It is ready to replay. What `enqueue` does at its first use must be done already."""
        graph = self._capture(enqueue, calls)
        graph.upload()
        return graph

    def replay(self, graphs: list[Graph]) -> list[float]:
        """Microseconds for each in turn, from an evicted L2."""
        executables = [graph.handle.raw_cuda_graph_exec() for graph in graphs]
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in graphs]
        for _ in range(HEAD_START):
            self._eviction.sum()
        for executable, (start, stop) in zip(executables, events, strict=True):
            self._eviction.sum()
            start.record(self._stream)
            driver.launch(executable, self._stream.cuda_stream)
            stop.record(self._stream)
        self.wait()
        return [1e3 * start.elapsed_time(stop) for start, stop in events]

    def _time_a_call(self, graph: Graph, replays: int) -> float:
        graph.upload()
        # The pool may hold right answers from another graph.
        for output in graph.outputs:
            output.fill_(UNWRITTEN)
        return statistics.median(self.replay([graph] * replays)) / len(graph.outputs)

    def time(self, launch: Launch, rows: Tensor) -> tuple[Json, Tensor]:
        """Times of a call, and the outputs of the calls that were timed.

        In "time_us" each call starts after the one before it has ended, though its own kernels may
        overlap each other. If it asks to start earlier, "early_us" is the time that way.
        """

        def enqueue(call: int) -> Tensor:
            return launch(rows[call], call)

        enqueue(0)  # What it compiles or allocates at first use must not be captured.
        graph = self._capture(enqueue, FEWEST_CALLS)
        calls = min(len(rows), int(LONG_ENOUGH_US / self._time_a_call(graph, 1)))
        if calls > FEWEST_CALLS:
            graph = self._capture(enqueue, calls)
        times: Json = {"calls": len(graph.outputs)}
        if edges := driver.early_edges(graph.handle.raw_cuda_graph(), graph.ends):
            times["early_us"] = self._time_a_call(graph, REPLAYS)
            driver.make_ordinary(graph.handle.raw_cuda_graph(), edges)
        times["time_us"] = self._time_a_call(graph, REPLAYS)
        return times, torch.stack(graph.outputs)
