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

    def hook(self, name: str) -> Any:
        """What "module:attribute" names in the engine."""
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise Error(
                f"sampling_rt needs {name}, which cannot be loaded ({error}); "
                f"it works with {self.package} {self.tested}"
            ) from error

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
