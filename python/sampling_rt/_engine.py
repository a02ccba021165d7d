"""What the plug-ins for engines have in common. This module imports no engine."""

import importlib.metadata
import json
import logging
import pkgutil
import re
from dataclasses import dataclass
from typing import Any

from ._core import VERSION, Error, engine_specs


@dataclass(frozen=True)
class Engine:
    """An engine's package, and the release that its plug-in is tested with, as in "0.33"."""

    package: str
    tested: str

    @property
    def version(self) -> str:
        return importlib.metadata.version(self.package)

    def mismatch(self, cause: str) -> Error:
        """The error for an engine that is not as the plug-in expects."""
        return Error(f"{cause}; it works with {self.package} {self.tested}")

    def hook(self, name: str) -> Any:
        """What "module:attribute" names in the engine."""
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            cause = f"sampling_rt needs {name}, which cannot be loaded ({error})"
            raise self.mismatch(cause) from error

    def specs(self, **server: object) -> list[dict[str, Any]]:
        """The modules to load. The keywords are the flags of `sampling-rt prewarm --engine`."""
        given = {name: value for name, value in server.items() if value is not None}
        specs: list[dict[str, Any]] = json.loads(engine_specs(self.package, json.dumps(given)))
        return specs

    def announce(self, logger: logging.Logger, what: str) -> None:
        """Logs a plug-in's start on the engine's logger, with a warning for an untested version."""
        if not re.match(rf"{re.escape(self.tested)}\b", self.version):
            logger.warning(
                "sampling_rt is tested with %s %s, and this is %s",
                self.package,
                self.tested,
                self.version,
            )
        logger.info("sampling_rt %s samples for %s: %s", VERSION, self.package, what)


def with_impossible_tokens(top_ids: Any) -> Any:
    """Fills the unused places of each row of a tensor with the lowest ids that it does not list.

    Engines decode every id, so none may be -1.
    """
    rows, width = top_ids.shape
    unused = top_ids < 0
    listed = top_ids.new_zeros(rows, width + 1)
    listed.scatter_(1, top_ids.masked_fill(unused, width).clamp_(max=width), 1)
    unlisted = listed[:, :width].argsort(stable=True)
    return unlisted.gather(1, (unused.cumsum(1) - 1).clamp_(min=0)).where(unused, top_ids)
