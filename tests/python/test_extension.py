"""A C++ extension builds against the package. scripts/wheel also runs this on the wheel."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

import sampling_rt

SOURCE = Path(__file__).parent / "extension"


def with_cmake(folder):
    package = f"-Dsampling_rt_DIR={sampling_rt.get_cmake_dir()}"
    subprocess.run(["cmake", "-S", SOURCE, "-B", folder, package], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)


def with_flags(folder):
    """It needs no run path, since the package has loaded the library."""
    compiler = ["c++", "-std=c++17", "-shared", "-fPIC", "-I", sampling_rt.get_include()]
    inputs = [SOURCE / "extension.cpp", sampling_rt.get_library()]
    subprocess.run([*compiler, *inputs, "-o", folder / "libextension.so"], check=True)


@pytest.mark.parametrize("build", [with_cmake, with_flags])
def test_an_extension_builds_from_the_packages_paths_and_shares_its_library(tmp_path, build):
    build(tmp_path)
    extension = ctypes.CDLL(str(tmp_path / "libextension.so"))
    assert extension.greedy_token((ctypes.c_float * 4)(0, 1, 5, 2), ctypes.c_int64(4)) == 2
    loaded = set(re.findall(r"\S*/libsampling_rt\.so\S*", Path("/proc/self/maps").read_text()))
    assert loaded == {str(Path(sampling_rt.get_library()).resolve())}
