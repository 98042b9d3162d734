"""Holds what each integration declares about its library, and tells which modules log."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from .boundary import report_problem
from .patches import Patches
from .settings import Settings


class Library(NamedTuple):
    #: The module whose import calls `patch`.
    module: str
    patch: Callable[[ModuleType, Patches, Settings], object] | None = None
    #: The first and the last release whose internals the fixes are known to fit.
    versions: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    #: The modules, with those below them, whose frames, threads and containers are logging.
    logger_frames: tuple[str, ...] = ()
    #: Called by `install`, for a library that needs help before it can be imported at all.
    prepare: Callable[[Patches, Settings], object] | None = None

    def can_fix(self) -> bool:
        """Whether the loaded release is among `versions`. If it is not, one message says so."""
        package = self.module.partition(".")[0]
        version = str(getattr(sys.modules[package], "__version__", "unknown"))
        release = tuple(map(int, re.findall(r"\d+", version)[:3]))
        if self.versions[0] <= release <= self.versions[1]:
            return True
        report_problem(
            f"version of {package}",
            f"{package} {version} is not a version that this release knows, so it is only watched",
        )
        return False


#: Filled by the `integrations` package when it is imported.
declared: list[Library] = []
_logger_prefixes: tuple[str, ...] = ("sacred_guard.",)


def declare(*libraries: Library) -> None:
    global _logger_prefixes
    declared.extend(libraries)
    _logger_prefixes += tuple(f"{module}." for each in libraries for module in each.logger_frames)


def is_logger(module: object) -> bool:
    return isinstance(module, str) and f"{module}.".startswith(_logger_prefixes)


def is_guard(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "sacred_guard"
