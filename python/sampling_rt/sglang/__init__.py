"""SGLang's sampler and its EAGLE and n-gram verification. Importing this imports no engine.

python -m sglang.launch_server --model-path MODEL --sampling-backend sampling_rt
"""

from collections.abc import Callable
from typing import Any

from .._engine import Engine

ENGINE = Engine("sglang", "0.5.23")
BACKEND = "sampling_rt"


def register() -> None:
    """The entry point, which SGLang runs in all its processes. It only offers the back end."""
    ENGINE.hook("sglang.srt.layers.sampler:register_sampler_backend")(BACKEND, _create_sampler)
    wrap_step = ENGINE.hook("sglang.srt.arg_groups.resolution_hooks:register_resolution_hook")
    wrap_step("handle_deterministic_inference")(_keep_backend)


def _create_sampler() -> Any:
    from ._start import create_sampler

    return create_sampler()


def _keep_backend(server_args: Any, step: Callable[[Any], None]) -> None:
    """SGLang overwrites the user's choice on a CPU and in deterministic mode, the latter last."""
    step(server_args)
    if server_args.sampling_backend == BACKEND:
        declare = ENGINE.hook("sglang.srt.arg_groups.overrides:declare_resolution")
        declare(server_args, BACKEND, sampling_backend=BACKEND)
