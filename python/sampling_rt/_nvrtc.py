"""Finds the NVRTC of this Python environment, where the library's own search does not look."""

import ctypes
import os
import sys
from pathlib import Path

_SONAMES = ("libnvrtc.so.13", "libnvrtc.so.12")
_PACKAGE_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "torch/lib")


def _is_loaded(soname: str) -> bool:
    try:
        ctypes.CDLL(soname, mode=os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return False
    return True


def find_nvrtc() -> str | None:
    """None leaves it to the library, which takes the variable, a loaded NVRTC, or a toolkit's."""
    if os.environ.get("SAMPLING_RT_NVRTC") or any(map(_is_loaded, _SONAMES)):
        return None
    folders = [Path(root, folder) for root in sys.path if root for folder in _PACKAGE_FOLDERS]
    for folder in [*folders, Path(sys.prefix, "lib")]:
        for soname in _SONAMES:
            if os.path.isfile(folder / soname):
                return os.path.abspath(folder / soname)
    return None
