"""SGLang's environment on a CPU, and the entry points that a wheel would install."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
import tomllib

HERE = Path(__file__).parent
GROUP = "sglang.srt.plugins"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def expose_entry_points(folder):
    """The tests run from a build folder, where no metadata declares them."""
    project = tomllib.loads((HERE.parents[2] / "pyproject.toml").read_text())["project"]
    for name, points in (
        ("sampling_rt", project["entry-points"][GROUP]),
        ("cpu_plugin", {"cpu_plugin": "cpu_plugin:register"}),
    ):
        metadata = Path(folder, f"{name}-0.dist-info")
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 0\n")
        lines = [f"[{GROUP}]", *[f"{key} = {value}" for key, value in points.items()]]
        (metadata / "entry_points.txt").write_text("\n".join(lines))
    sys.path.append(folder)
    paths = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), folder, str(HERE)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    expose_entry_points(folder.name)
    os.environ |= {"SGLANG_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "DO_NOT_TRACK": "1"}
    os.environ |= {"TORCHDYNAMO_DISABLE": "1", "TRITON_INTERPRET": "1"}


@pytest.fixture(scope="session")
def model():
    from huggingface_hub import snapshot_download

    return snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
