"""Where a C or C++ extension finds what the package holds for it."""

from pathlib import Path

_PACKAGE = Path(__file__).absolute().parent


def get_include() -> str:
    """The folder for a compiler's -I, which has sampling_rt/sampling_rt.h and its C++ header.

    >>> import os
    >>> sorted(os.listdir(os.path.join(get_include(), "sampling_rt")))
    ['sampling_rt.h', 'sampling_rt.hpp']
    """
    return str(_PACKAGE / "include")


def get_library() -> str:
    """The shared library to link with. Importing the package has loaded it."""
    return str(_PACKAGE / "lib" / "libsampling_rt.so.0")


def get_cmake_dir() -> str:
    """The value of sampling_rt_DIR for CMake's `find_package(sampling_rt)`."""
    return str(_PACKAGE / "lib" / "cmake" / "sampling_rt")
