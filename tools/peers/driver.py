"""What the timer needs of CUDA graphs, and torch does not offer."""

import ctypes
from ctypes import POINTER, byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} gave error {status}")


def launch(executable: int, stream: int) -> None:
    """torch's own replay first launches two kernels that set the seed, which would be timed."""
    _call("cuGraphLaunch", c_void_p(executable), c_void_p(stream))


def last_nodes(stream: int) -> list[int]:
    """Those that the next kernel captured from this stream will depend on."""
    nodes, edges, count = POINTER(c_void_p)(), c_void_p(), c_size_t()
    wanted = byref(c_int()), None, None, byref(nodes), byref(edges), byref(count)
    _call("cuStreamGetCaptureInfo_v3", c_void_p(stream), *wanted)
    return [nodes[i] for i in range(count.value)]


def early_edges(graph: int, sources: set[int]) -> list[tuple[int, int, int]]:
    """The edges from these nodes that let a kernel start early, as source, target and kind."""
    count = c_size_t()
    _call("cuGraphGetEdges_v2", c_void_p(graph), None, None, None, byref(count))
    if not count.value:
        return []
    # A CUgraphEdgeData is 8 bytes, which are 0 for an ordinary edge.
    columns = [(c_uint64 * count.value)() for _ in range(3)]
    _call("cuGraphGetEdges_v2", c_void_p(graph), *columns, byref(count))
    return [(a, b, kind) for a, b, kind in zip(*columns, strict=True) if kind and a in sources]


def make_ordinary(graph: int, edges: list[tuple[int, int, int]]) -> None:
    sources, targets, kinds = ((c_uint64 * len(edges))(*one) for one in zip(*edges, strict=True))
    count = c_size_t(len(edges))
    _call("cuGraphRemoveDependencies_v2", c_void_p(graph), sources, targets, kinds, count)
    _call("cuGraphAddDependencies_v2", c_void_p(graph), sources, targets, None, count)
