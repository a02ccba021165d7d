import os

import pytest
import torch
from support import Backend

import sampling_rt

GPU = pytest.mark.gpu


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ.setdefault("SAMPLING_RT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        required = os.environ.get("SAMPLING_RT_REQUIRE_GPU") == "1"
        (pytest.fail if required else pytest.skip)("no usable GPU")


@pytest.fixture(
    params=[
        "numpy",
        "torch",
        pytest.param("torch-cuda", marks=GPU),
        pytest.param("cupy", marks=GPU),
    ]
)
def backend(request):
    return Backend(request.param)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=GPU)])
def device(request):
    return request.param


@pytest.fixture
def no_compile():
    """Fails a test that builds a module, or tries to."""
    before = sampling_rt.stats()
    yield
    after = sampling_rt.stats()
    assert (after["built"], after["failed"]) == (before["built"], before["failed"])
