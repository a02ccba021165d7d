"""Turns an LLM's logits into tokens on NVIDIA GPUs, in one launch.

The functions take torch, CuPy or NumPy arrays without copying them, and return the same kind on the
same device. On a GPU they run on the current stream and do not wait. Host arrays run on the CPU.

>>> import numpy as np
>>> import sampling_rt
>>> logits = np.array([[0.0, 3.0, 1.0], [2.0, 0.0, 1.0]], dtype=np.float32)
>>> sampling_rt.sample(logits, temperature=0).tolist()
[1, 0]
"""

import importlib
from typing import TYPE_CHECKING

from ._after_torch import register_ops_with_torch
from ._audit import AuditReport, audit, audit_verified
from ._core import ROW_BAD_ID, ROW_BAD_PARAMETER, ROW_EMPTY, ROW_NAN, VERSION, Error
from ._filter import filter
from ._options import RowOptions
from ._paths import get_cmake_dir, get_include, get_library
from ._pinned import Sampler, Scorer, SpecFields, Verifier
from ._report import ReportOptions
from ._runtime import Stats, configure, describe_system, manifest, prewarm, stats, take_row_status
from ._sample import SampleOptions, SampleResult, row_seed, sample
from ._score import ScoreOptions, ScoreResult, score
from ._stages import StageOptions
from ._topk import topk
from ._verify import TreeOptions, VerifyOptions, VerifyResult, verify

__version__ = VERSION

register_ops_with_torch()

if TYPE_CHECKING:
    from . import distributed as distributed
    from . import transformers as transformers
else:

    def __getattr__(name):
        """Imports a module that needs torch or an engine when it is first named."""
        if name in ("distributed", "transformers"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "ROW_BAD_ID",
    "ROW_BAD_PARAMETER",
    "ROW_EMPTY",
    "ROW_NAN",
    "AuditReport",
    "Error",
    "ReportOptions",
    "RowOptions",
    "SampleOptions",
    "SampleResult",
    "Sampler",
    "ScoreOptions",
    "ScoreResult",
    "Scorer",
    "SpecFields",
    "StageOptions",
    "Stats",
    "TreeOptions",
    "Verifier",
    "VerifyOptions",
    "VerifyResult",
    "audit",
    "audit_verified",
    "configure",
    "describe_system",
    "filter",
    "get_cmake_dir",
    "get_include",
    "get_library",
    "manifest",
    "prewarm",
    "row_seed",
    "sample",
    "score",
    "stats",
    "take_row_status",
    "topk",
    "verify",
]
