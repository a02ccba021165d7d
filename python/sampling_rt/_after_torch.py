"""Registers the torch ops once torch is imported, whether that is before this package or after.

A saved `torch.export` program names them, and is loaded with no call to this package.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def _register(torch: ModuleType) -> None:
    if hasattr(getattr(torch, "library", None), "register_fake"):  # From torch 2.4.
        importlib.import_module("._torch_ops", __package__)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == "torch":
                _register(module)

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def register_ops_with_torch() -> None:
    if (torch := sys.modules.get("torch")) is not None:
        _register(torch)
    else:
        sys.meta_path.insert(0, _Finder())
