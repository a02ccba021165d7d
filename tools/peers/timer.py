"""Device time by the method of sampling-rt-bench, for calls on torch tensors.

One thing differs. A graph has as many calls as ours had, except that a slow peer's stops growing at
about 1 ms, and at no fewer than 4 calls. Launching it is then still under 1% of its time.
"""

import ctypes
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

EVICTION_BYTES = 128_000_000
REPLAYS = 7
FEWEST_CALLS = 4
LONG_ENOUGH_US = 1000


class DeviceLost(Exception):
    """A failure that leaves CUDA unusable in this process."""


@dataclass
class Graph:
    handle: Any
    outputs: list[Any]  # Every replay writes them.


class Timer:
    """Makes a stream of its own the current one."""

    def __init__(self, ordinal: int) -> None:
        self.device = f"cuda:{ordinal}"
        self.card: str = torch.cuda.get_device_name(ordinal)
        torch.cuda.set_device(ordinal)
        self._stream = torch.cuda.Stream()
        torch.cuda.set_stream(self._stream)
        self._eviction = torch.zeros(EVICTION_BYTES // 4, device=self.device)
        # torch's own replay first launches two kernels that set the seed, which would be timed.
        self._launch = ctypes.CDLL("libcuda.so.1").cuGraphLaunch
        self._launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
        self._open_pool()

    def _open_pool(self) -> None:
        """Graphs share their memory, which lasts as long as one of them does."""
        self._pool = torch.cuda.graph_pool_handle()
        self._eviction.sum()
        self._pool_keeper = self.capture(lambda _: self._eviction.sum(), 1)

    def trim(self) -> None:
        """Frees the memory of past graphs, once it takes a quarter of the card."""
        if torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[1] / 4:
            self._open_pool()
            torch.cuda.empty_cache()

    def wait(self) -> None:
        try:
            self._stream.synchronize()
        except RuntimeError as error:
            raise DeviceLost(error) from error

    def capture(self, enqueue: Callable[[int], Any], calls: int) -> Graph:
        """What `enqueue` does at its first use must be done already."""
        handle = torch.cuda.CUDAGraph()
        try:
            handle.capture_begin(self._pool)
            outputs = [enqueue(call) for call in range(calls)]
            handle.capture_end()
        except Exception as error:
            raise DeviceLost(f"in a graph's capture: {error}") from error
        handle.replay()  # It uploads the graph and sets the seed.
        return Graph(handle, outputs)

    def replay(self, graphs: list[Graph]) -> list[float]:
        """Microseconds for each in turn, from an evicted L2."""
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in graphs]
        for graph, (start, stop) in zip(graphs, events, strict=True):
            executable = graph.handle.raw_cuda_graph_exec()
            self._eviction.sum()
            start.record(self._stream)
            if status := self._launch(executable, self._stream.cuda_stream):
                raise DeviceLost(f"cuGraphLaunch gave error {status}")
            stop.record(self._stream)
        self.wait()
        return [1e3 * start.elapsed_time(stop) for start, stop in events]


def time_calls(timer: Timer, enqueue: Callable[[int], Any], most: int) -> tuple[float, list[Any]]:
    """Microseconds for a call, and the outputs of the calls that were timed."""
    enqueue(0)
    calls = min(most, FEWEST_CALLS)
    graph = timer.capture(enqueue, calls)
    if calls < most:
        wanted = min(most, int(calls * LONG_ENOUGH_US / timer.replay([graph])[0]))
        if wanted > calls:
            del graph
            graph, calls = timer.capture(enqueue, wanted), wanted
    return statistics.median(timer.replay([graph] * REPLAYS)) / calls, graph.outputs
