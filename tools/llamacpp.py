"""llama.cpp's samplers through ctypes, for the CPU benchmark and for the tests."""

import ctypes
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Sampler = ctypes.c_void_p
TOKEN_DATA = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])

_REAL, _INTEGER, _SIZE = ctypes.c_float, ctypes.c_int32, ctypes.c_size_t

# The parameters of each llama_sampler_init_NAME.
_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "greedy": (),
    "dist": (ctypes.c_uint32,),
    "penalties": (_INTEGER, _REAL, _REAL, _REAL),
    "top_n_sigma": (_REAL,),
    "top_k": (_INTEGER,),
    "typical": (_REAL, _SIZE),
    "top_p": (_REAL, _SIZE),
    "min_p": (_REAL, _SIZE),
    "xtc": (_REAL, _REAL, _SIZE, ctypes.c_uint32),
    "temp": (_REAL,),
    "temp_ext": (_REAL, _REAL, _REAL),
}

# The C++ function llama_sampler_init_dry_testing. The public one needs a model for its breakers.
_DRY = "_Z30llama_sampler_init_dry_testingiffiiRKSt6vectorIS_IiSaIiEESaIS1_EE"


class _Candidates(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("selected", ctypes.c_int64),
        ("sorted", ctypes.c_bool),
    ]


class _ChainOptions(ctypes.Structure):
    _fields_ = [("no_perf", ctypes.c_bool)]


def _vector(start: int, size: int) -> tuple[int, int, int]:
    """A std::vector of `size` bytes: where it starts, where it ends, and where its storage ends."""
    return start, start + size, start + size


def is_installed(prefix: Path) -> bool:
    return any(prefix.glob("conda-meta/llama.cpp-*.json"))


class Llama:
    """llama.cpp's library in a conda environment."""

    def __init__(self, prefix: Path) -> None:
        (record,) = prefix.glob("conda-meta/llama.cpp-*.json")
        self.version: str = json.loads(record.read_text())["version"]
        self.library = ctypes.CDLL(str(prefix / "lib/libllama.so"))

    def create(self, symbol: str, *arguments: object) -> Sampler:
        function = getattr(self.library, symbol)
        function.restype = ctypes.c_void_p
        return Sampler(function(*arguments))

    def stage(self, name: str, *values: float) -> Sampler:
        typed = [kind(value) for kind, value in zip(_PARAMETERS[name], values, strict=True)]
        return self.create(f"llama_sampler_init_{name}", *typed)

    def dry(
        self, context: int, multiplier: float, base: float, allowed: int, breakers: Sequence[int]
    ) -> Sampler:
        """It looks at the last `context` tokens, and each breaker is one token."""
        ids = np.array(breakers, np.int32)
        each = np.array([_vector(ids.ctypes.data + 4 * i, 4) for i in range(len(ids))], np.uintp)
        every = (ctypes.c_void_p * 3)(*_vector(each.ctypes.data, each.nbytes))
        return self.create(_DRY, context, _REAL(multiplier), _REAL(base), allowed, context, every)


class Chain:
    """Samplers that are applied in turn to an array of candidates. It owns them."""

    def __init__(self, llama: Llama, stages: Sequence[Sampler], vocab: int) -> None:
        self._library = llama.library
        self._chain = llama.create("llama_sampler_chain_init", _ChainOptions(no_perf=True))
        for stage in stages:
            llama.library.llama_sampler_chain_add(self._chain, stage)
        self._apply = llama.library.llama_sampler_apply
        self._ids = np.arange(vocab, dtype=np.int32)
        self._tokens = np.zeros(vocab, TOKEN_DATA)
        self._candidates = _Candidates()
        self._reference = ctypes.byref(self._candidates)

    def __del__(self) -> None:
        self._library.llama_sampler_free(self._chain)

    def accept(self, text: Sequence[int]) -> None:
        for token in text:
            self._library.llama_sampler_accept(self._chain, token)

    def fill(self, logits: NDArray[np.float32], ids: NDArray[np.int32] | None = None) -> None:
        """llama_sampler_sample does this before every `apply`, which spoils the array."""
        tokens = self._tokens[: len(logits)]
        tokens["id"], tokens["logit"], tokens["p"] = self._ids if ids is None else ids, logits, 0
        candidates = self._candidates
        candidates.data, candidates.size = tokens.ctypes.data, len(logits)
        candidates.selected, candidates.sorted = -1, False

    def apply(self) -> None:
        self._apply(self._chain, self._reference)

    def token(self) -> int:
        place = self._candidates.data + self._candidates.selected * TOKEN_DATA.itemsize
        return ctypes.c_int32.from_address(place).value

    def survivors(self) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The logits and the ids of the candidates that are left and not masked."""
        size = self._candidates.size * TOKEN_DATA.itemsize
        tokens = np.frombuffer(ctypes.string_at(self._candidates.data, size), TOKEN_DATA)
        tokens = tokens[tokens["logit"] != -np.inf]
        return tokens["logit"], tokens["id"]
