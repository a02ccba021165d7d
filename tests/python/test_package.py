import doctest
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, run_python

import sampling_rt

SPEC = {"op": "topk", "dtype": "f32", "vocab": 100, "k": 3}
FLAGS = [f"--{name}={value}" for name, value in SPEC.items()]


@pytest.mark.parametrize("name", ["sampling_rt", *sampling_rt.__all__])
def test_the_examples_in_docstrings_run(name):
    owner = getattr(sampling_rt, name, sampling_rt)
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(owner, name, globs=vars(sampling_rt).copy()):
        assert runner.run(test).failed == 0


@pytest.mark.parametrize("page", ["python.md", "scoring.md"])
def test_the_examples_in_the_manual_run(page):
    result = doctest.testfile(str(ROOT / "docs" / page), module_relative=False)
    assert result.attempted > 0 and result.failed == 0


def test_the_package_has_its_types_and_the_projects_version():
    folder = Path(sampling_rt.__file__).parent
    stubbed = re.findall(r"^(?:def |class )?(\w+)[(:]", (folder / "_core.pyi").read_text(), re.M)
    assert set(stubbed) == {name for name in dir(sampling_rt._core) if not name.startswith("_")}
    assert (folder / "py.typed").exists()
    assert f'version = "{sampling_rt.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_importing_and_prewarming_load_no_array_library_and_no_driver():
    code = f"""
import sys, sampling_rt
sampling_rt.prewarm(**{SPEC}, arch="sm_90")
print([name for name in ("torch", "cupy", "numpy") if name in sys.modules])
print("libcuda.so" in open("/proc/self/maps").read())
"""
    assert run_python("-c", code).stdout.split() == ["[]", "False"]


def test_the_command_and_the_package_share_a_cache(tmp_path):
    command = ["-m", "sampling_rt", "prewarm", *FLAGS, "--arch=sm_90", "--cache-dir", tmp_path]
    assert run_python(*command).stdout == "1 built, 0 reused, 0 failed\n"
    code = f"""
import json, pathlib, sampling_rt
sampling_rt.configure(readonly_dirs=[pathlib.Path({str(tmp_path)!r})], no_compile=True)
sampling_rt.prewarm(**{SPEC}, arch="sm_90")
print(json.dumps(sampling_rt.stats()))
"""
    stats = json.loads(run_python("-c", code, SAMPLING_RT_CACHE_DIR=tmp_path / "other").stdout)
    assert (stats["built"], stats["reused"]) == (0, 1)
    assert run_python("-m", "sampling_rt", "prewarm", "--k=x", check=False).returncode == 2


def test_settings_cannot_change_once_they_are_in_use():
    sampling_rt.stats()
    with pytest.raises(sampling_rt.Error, match="first call"):
        sampling_rt.configure(log_level="debug")


def test_prewarm_takes_a_manifest_or_fields_in_any_librarys_spelling(tmp_path):
    manifest = {"specs": [{"dtype": ["bf16", "f16", "f32"], "vocab": 77, "k": 5}], "arch": "sm_80"}
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(manifest))
    dtypes = [torch.bfloat16, np.float16, np.dtype("float32")]
    fields = sampling_rt.prewarm(dtype=dtypes, vocab=np.int64(77), k=5, arch=["sm_80"], check=True)
    assert fields["missing"] == 3
    assert sampling_rt.prewarm(manifest, check=True) == fields
    assert sampling_rt.prewarm(path, check=True) == fields


def test_prewarm_raises_for_what_it_cannot_build():
    with pytest.raises(sampling_rt.Error, match="sm_999"):
        sampling_rt.prewarm(**SPEC, arch="sm_999")
    with pytest.raises(ValueError, match="vocabulary"):
        sampling_rt.prewarm(**SPEC, vocabulary=5, arch="sm_90")
    with pytest.raises(ValueError, match="dtype"):
        sampling_rt.prewarm(dtype="int8", vocab=5, arch="sm_90")
    with pytest.raises(TypeError, match="either"):
        sampling_rt.prewarm()


def test_other_threads_run_during_a_compile(tmp_path, device):
    """A thread that sees the compile's lock file ran while the compile did."""
    calls = {
        "cpu": f"sampling_rt.prewarm(**{SPEC}, arch='sm_90')",
        "cuda": "sampling_rt.topk(__import__('torch').zeros(9, device='cuda'), 3)",
    }
    code = f"""
import pathlib, threading, sampling_rt
thread = threading.Thread(target=lambda: {calls[device]})
thread.start()
seen = False
while thread.is_alive() and not seen:
    seen = any(pathlib.Path({str(tmp_path)!r}).rglob("*.lock"))
print(seen)
"""
    assert run_python("-c", code, SAMPLING_RT_CACHE_DIR=tmp_path).stdout.strip() == "True"


NVRTC_IN_USE = """
import re, sampling_rt
sampling_rt.prewarm(op="topk", dtype="f32", vocab=9, k=2, arch="sm_90")
{}
print(*set(re.findall(r"\\S*/libnvrtc\\.so\\S*", open("/proc/self/maps").read())))
"""


@pytest.mark.parametrize(
    "code", ["import torch" + NVRTC_IN_USE, NVRTC_IN_USE], ids=["after", "before"]
)
def test_torch_and_the_package_share_one_nvrtc(tmp_path, code):
    loaded = run_python("-c", code.format("import torch"), SAMPLING_RT_CACHE_DIR=tmp_path).stdout
    assert len(loaded.split()) == 1


@pytest.mark.parametrize("folder", ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "torch/lib"])
def test_nvrtc_is_found_in_python_packages_unless_the_variable_names_one(tmp_path, folder):
    real = Path(sampling_rt.describe_system()["nvrtc"]["path"])
    (tmp_path / folder).parent.mkdir(parents=True)
    (tmp_path / folder).symlink_to(real.parent)
    code = f"""
import sys, sampling_rt
sys.path.insert(0, {str(tmp_path)!r})
print(sampling_rt.describe_system()["nvrtc"]["path"])
"""
    assert Path(run_python("-c", code).stdout.strip()).parent == tmp_path / folder
    assert run_python("-c", code, SAMPLING_RT_NVRTC=real).stdout.strip() == str(real)
