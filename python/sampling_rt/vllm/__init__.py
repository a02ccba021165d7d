"""The plug-in for vLLM: `vllm serve MODEL --worker-cls sampling_rt.vllm.Worker`.

vLLM is imported only when `Worker` is asked for.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "Worker":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._worker import Worker

    return Worker
