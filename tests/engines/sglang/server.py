"""An SGLang server on the CPU and on loopback, started as a user starts one."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import requests
import torch

OPTIONS = {
    "device": "cpu",
    "dtype": "float32",
    "attention_backend": "torch_native",
    "context_length": 512,
    "max_total_tokens": 8192,
    "max_running_requests": 48,
    "random_seed": 1,
    "disable_radix_cache": True,
    "disable_overlap_schedule": True,
    "enable_custom_logit_processor": True,
    "skip_server_warmup": True,
    "sleep_on_idle": True,  # An idle server would spin, and take a core from the one at work.
}


@dataclass
class Server:
    url: str
    folder: Path

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def post(self, path, **body):
        with requests.Session() as session:
            session.trust_env = False
            response = session.post(self.url + path, json=body, timeout=300)
        assert response.ok, response.text
        return response.json()

    def generate(self, *bodies):
        """Sends requests as one batch. Each is a prompt's text, its parameters, and any options."""
        off = {"return_logprob": False, "top_logprobs_num": 0, "return_sampling_mask": False}
        off["token_ids_logprob"] = []
        names = {name for body in bodies for name in body}
        batch = {name: [body.get(name, off.get(name)) for body in bodies] for name in names}
        return self.post("/generate", **batch)

    def take_steps(self):
        """What the engine has passed to the sampler or the verifier, since the last call."""
        steps = []
        for file in sorted(self.folder.glob("*.pt")):
            steps.append(torch.load(file))
            file.unlink()
        return steps


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serve(model, folder, **options):
    port = free_port()
    command = [sys.executable, "-m", "sglang.launch_server", "--model-path", model]
    for name, value in (OPTIONS | options | {"host": "127.0.0.1", "port": port}).items():
        command += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "SGLANG_NATIVE_MOVE_KV_CACHE": "1"}
    # torch's usual rendezvous would listen on every interface.
    environment["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{folder}/ranks"
    environment["SGLANG_CUDA_COREDUMP_BEFORE_CRASH"] = "0"  # A crash would wait a minute for one.
    if "sampling_backend" in options:
        environment["RECORD_STEPS_IN"] = str(folder)
    server = Server(f"http://127.0.0.1:{port}", folder)
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 900
        while "ready to roll" not in server.log or "Uvicorn running" not in server.log:
            assert process.poll() is None and time.monotonic() < deadline, server.log[-6000:]
            time.sleep(0.5)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for file in folder.glob("*.pt"):
            file.unlink()
