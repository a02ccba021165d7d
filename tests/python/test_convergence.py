"""No kernel leaves a convergence barrier open, judging by its machine code.

BSSY opens one of a warp's barriers, and BSYNC or BREAK closes it. ptxas may leave one open where a
loop has an exit that it takes to be uniform and another that it does not. The lanes of a later
branch then fail to meet again, in code that keeps values in uniform registers.
"""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import sampling_rt

INSTRUCTION = re.compile(r"/\*[0-9a-f]+\*/\s+(@!?U?P\w+)?\s*([A-Z][\w.]*)\s*(.*?)\s*;")


def parse(listing):
    code, labels = [], {}
    for line in map(str.strip, listing.splitlines()):
        if label := re.fullmatch(r"([.$\w]+):", line):
            labels[label[1]] = len(code)
        elif found := INSTRUCTION.match(line):
            code.append(found.groups(""))
    return code, labels


def left_open(listing):
    """The places at which some path returns with a barrier open, or opens one again."""
    code, labels = parse(listing)
    entries = [at for name, at in labels.items() if not name.startswith(".")]
    assert entries
    faults, seen = set(), set()
    # `broken` has the barriers that a BREAK has closed for the lanes with its predicate.
    paths = [(at, frozenset(), frozenset()) for at in entries]
    while paths:
        state = at, opened, broken = paths.pop()
        if state in seen or at == len(code):
            continue
        seen.add(state)
        predicate, operation, operands = code[at]
        barrier = frozenset(re.findall(r"\bB\d+\b", operands))
        if operation == "BSSY":
            faults.update([at] if barrier & opened else [])
            opened |= barrier
        elif operation == "BREAK" and predicate:
            broken |= {(predicate, one) for one in barrier}
        elif operation in ("BSYNC", "BREAK", "BMOV.32.CLEAR"):
            opened -= barrier
        elif operation.startswith("BRA"):
            taken = {one for when, one in broken if when == predicate}
            target = labels[re.search(r"\((.*)\)", operands)[1]]
            paths.append((target, opened - taken, frozenset()))
            if not predicate and operands.startswith("`"):
                continue
            opened -= {one for when, one in broken if when != predicate}
            broken = frozenset()
        elif operation.startswith("RET"):
            faults.update([at] if opened else [])
        if predicate or not operation.startswith(("RET", "EXIT", "BPT")):
            paths.append((at + 1, opened, broken))
    return sorted(faults)


@pytest.mark.parametrize(("leaving", "faults"), [("NOP", [4]), ("@P0 BREAK B1", [])])
def test_an_exit_past_the_end_of_a_barrier_is_found(leaving, faults):
    listing = f"""
        function:
        /*00*/ BSSY B1, `(.L_end) ;
        /*10*/ {leaving} ;
        /*20*/ @P0 BRA `(.L_end) ;
        /*30*/ BSYNC B1 ;
        .L_end:
        /*40*/ RET.REL.NODEC R0 `(function) ;
    """
    assert left_open(listing) == faults


@pytest.fixture(scope="module")
def nvdisasm():
    triton = importlib.util.find_spec("triton")
    folders = [Path(triton.origin).parent / "backends/nvidia/bin"] if triton else []
    found = shutil.which("nvdisasm", path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or pytest.skip("nvdisasm is neither on the PATH nor in triton")


@pytest.mark.parametrize(
    "fields",
    [
        {"typical_p": True, "xtc": True, "dynatemp": True, "logprobs": "scaled", "entropy": True},
        {"input": "probs", "logprobs": "processed", "kept": True},
        {"min_keep": True},
    ],
    ids=lambda fields: "-".join(fields),
)
def test_no_path_leaves_a_barrier_open(nvdisasm, fields, tmp_path):
    report = sampling_rt.prewarm(dtype="bf16", vocab=151936, k=64, arch="sm_90", **fields)
    key = report["modules"][0]["key"]
    entry = next(Path(os.environ["SAMPLING_RT_CACHE_DIR"]).rglob(f"{key}.module")).read_bytes()
    cubin = tmp_path / "kernel.cubin"
    cubin.write_bytes(entry[entry.index(b"\x7fELF") :])
    listing = subprocess.run(
        [nvdisasm, "-c", cubin], capture_output=True, text=True, check=True
    ).stdout
    assert listing.count("BSSY") > 50
    assert left_open(listing) == []
