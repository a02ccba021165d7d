"""The process's one runtime: its settings, its cache and its counters."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from . import _core
from ._nvrtc import find_nvrtc

PathLike = str | os.PathLike[str]

_core.set_default_options(lambda: {"nvrtc": find_nvrtc()})


class Stats(TypedDict):
    built: int
    reused: int
    reused_from_memory: int
    reused_from_disk: int
    failed: int
    damaged: int
    compile_seconds: float
    row_status: int


def _setting(value: object) -> str | None:
    """A value as its environment variable would spell it."""
    if isinstance(value, list | tuple):
        return ":".join(map(os.fspath, value))
    if isinstance(value, bool):
        return str(int(value))
    return None if value is None else str(value)


def configure(
    *,
    cache_dir: PathLike | None = None,
    readonly_dirs: PathLike | Sequence[PathLike] | None = None,
    cache_size: int | str | None = None,
    lock_timeout: float | str | None = None,
    no_compile: bool | None = None,
    allow_world_writable: bool | None = None,
    log_file: PathLike | None = None,
    log_level: str | None = None,
    nvrtc: PathLike | None = None,
    cpu_threads: int | None = None,
    cpu_isa: str | None = None,
) -> None:
    """Overrides the SAMPLING_RT_* variables of the same names. Raises Error after any other call.

    As numbers, `cache_size` is in bytes and `lock_timeout` in seconds.
    """
    options = {
        "cache_dir": cache_dir,
        "readonly_dirs": readonly_dirs,
        "cache_size": cache_size,
        "lock_timeout": lock_timeout,
        "no_compile": no_compile,
        "allow_world_writable": allow_world_writable,
        "log_file": log_file,
        "log_level": log_level,
        "nvrtc": nvrtc or find_nvrtc(),
        "cpu_threads": cpu_threads,
        "cpu_isa": cpu_isa,
    }
    _core.configure({name: _setting(value) for name, value in options.items()})


def stats() -> Stats:
    """Counts the requests for modules, which a process makes once for each spec and device.

    `row_status` has every ROW_* bit that a finished call has raised, since `take_row_status`
    last cleared them. It waits for no device.

    >>> counts = stats()
    >>> counts["reused"] == counts["reused_from_memory"] + counts["reused_from_disk"]
    True
    """
    return cast(Stats, _core.stats())


def take_row_status() -> int:
    """Returns the `row_status` of `stats` and clears it, so that a server can poll it as an alarm.

    >>> import numpy as np
    >>> _ = sample(np.array([1, np.nan], dtype=np.float32))
    >>> bool(take_row_status() & ROW_NAN), take_row_status()
    (True, 0)
    """
    return _core.take_row_status()


def manifest() -> dict[str, Any]:
    """Every spec that this process's calls have implied, as a manifest for `prewarm`.

    Calls on the CPU count too, so a dry run with no GPU shows what a server will ask for.

    >>> import numpy as np
    >>> _ = sample(np.zeros(777, dtype=np.float32), top_k=5)
    >>> [spec["k"] for spec in manifest()["specs"] if spec["vocab"] == 777]
    [64]
    """
    implied: dict[str, Any] = json.loads(_core.manifest())
    return implied


def as_json(value: object) -> object:
    """Spells a dtype of torch, CuPy or NumPy, or a NumPy number."""
    return value.__name__ if isinstance(value, type) else str(value)


def prewarm(
    manifest: PathLike | Mapping[str, Any] | None = None,
    *,
    arch: str | Sequence[str] | None = None,
    jobs: int = 0,
    check: bool = False,
    **spec: Any,
) -> dict[str, Any]:
    """Puts modules in the cache, and returns the report of `sampling-rt prewarm --json`.

    Give a manifest, as a path or a dict, or the fields of a spec; lists multiply out. With `arch`
    it needs no GPU and does not start CUDA. `jobs` compiles run at once, or one for each core.
    It raises if a module fails. With `check` it compiles nothing, and counts what is `missing`.
    After Ctrl-C it starts no further compile, and raises once those that are running have ended.

    >>> report = prewarm(op="topk", dtype="bf16", vocab=4096, k=16, arch="sm_90")
    >>> report["built"] + report["reused"], report["failed"]
    (1, 0)
    """
    if (manifest is None) == (not spec):
        raise TypeError("prewarm() takes either a manifest or the fields of a spec")
    if isinstance(manifest, str | os.PathLike):
        text = Path(manifest).expanduser().read_text(encoding="utf-8")
    else:
        text = json.dumps({"specs": [spec]} if manifest is None else manifest, default=as_json)
    archs = ",".join(map(str, arch)) if isinstance(arch, list | tuple) else arch
    report: dict[str, Any] = json.loads(
        _core.prewarm({"manifest": text, "arch": archs, "jobs": jobs, "check": check})
    )
    if report["failed"]:
        first = next(module for module in report["modules"] if module["result"] == "failed")
        error = ValueError if first.get("invalid") else _core.Error
        raise error(f"{first['error']} ({report['failed']} of {len(report['modules'])} failed)")
    return report


def describe_system() -> dict[str, Any]:
    """The driver, NVRTC, devices and cache, with a remedy for what is missing. Starts CUDA.

    >>> describe_system()["nvrtc"]["ok"]
    True
    """
    report: dict[str, Any] = json.loads(_core.describe_system())
    return report
