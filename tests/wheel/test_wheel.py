"""What scripts/wheel has built. It runs these tests in an environment that has the wheel."""

import importlib.metadata
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import sampling_rt

ROOT = Path(__file__).parents[2]
DIST = Path(os.environ["SAMPLING_RT_TEST_DIST"])
PACKAGE = Path(sampling_rt.__file__).parent
FILES = importlib.metadata.files("sampling-rt")


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_wheel_has_the_manylinux_tag_that_auditwheel_finds():
    (wheel,) = DIST.glob("*.whl")
    (tag,) = re.findall(r'platform\s+tag:\s+"(\w+)"', output_of("auditwheel", "show", wheel))
    assert tag.startswith("manylinux_")
    assert tag in wheel.stem.split("-")[-1].split(".")


def test_no_other_library_is_bundled_and_no_run_path_leaves_the_package():
    assert PACKAGE.is_relative_to(sys.prefix)
    binaries = [file.locate() for file in FILES if file.read_binary().startswith(b"\x7fELF")]
    names = sorted(path.name.split(".")[0] for path in binaries)
    assert names == ["_core", "libsampling_rt", "sampling-rt"]
    paths = {output_of("patchelf", "--print-rpath", path).strip() for path in binaries}
    assert paths == {"", "$ORIGIN/lib", "$ORIGIN/../lib"}


def test_every_library_that_the_build_can_download_has_its_notice():
    """nanobind, and the robin-map inside it, come from pip."""
    build_files = ["cmake/Dependencies.cmake", "python/CMakeLists.txt", "tools/CMakeLists.txt"]
    text = "".join((ROOT / name).read_text() for name in build_files)
    downloaded = re.findall(r"(?:srt_require|FetchContent_Declare)\((\w+)", text)
    notices = {file.stem.lower(): file.read_text() for file in FILES if "licenses" in file.parts}
    assert notices.keys() == {"license", "nanobind", "robin-map", *map(str.lower, downloaded)}
    assert all("Copyright" in notice for notice in notices.values())


def test_the_command_compiles_a_module_with_the_environments_nvrtc(tmp_path):
    spec = ["--op=topk", "--dtype=f32", "--vocab=100", "--k=3", "--arch=sm_90"]
    said = output_of(Path(sys.prefix, "bin/sampling-rt"), "prewarm", *spec, "--cache-dir", tmp_path)
    assert said == "1 built, 0 reused, 0 failed\n"


def test_the_sdist_has_the_tracked_files_and_no_others():
    (sdist,) = DIST.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    assert names == {"PKG-INFO", *output_of("git", "-C", ROOT, "ls-files").splitlines()}
