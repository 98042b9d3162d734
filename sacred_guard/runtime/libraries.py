"""What each integration declares about its library, and the questions that this answers."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from .boundary import report_problem
from .imports import OwnImports
from .patches import Patches
from .settings import Settings


class Library(NamedTuple):
    #: The module whose import calls `patch`.
    module: str
    patch: Callable[[ModuleType, Patches, Settings], object] | None = None
    #: The releases whose internals the fixes are known to fit, such as ">=2.5,<2.7".
    versions: str = ""
    #: The modules, with those below them, whose frames, threads and containers are logging.
    logger_frames: tuple[str, ...] = ()
    #: Called by `install`, for a library that needs help before it can be imported at all.
    prepare: Callable[[Patches, Settings], object] | None = None

    def can_fix(self) -> bool:
        """Any other release is only watched, and one message says so."""
        with OwnImports():
            from packaging.specifiers import SpecifierSet
            from packaging.version import InvalidVersion, Version

        package = self.module.partition(".")[0]
        version = str(getattr(sys.modules[package], "__version__", "unknown"))
        try:
            if Version(version).base_version in SpecifierSet(self.versions):
                return True
        except InvalidVersion:
            pass
        report_problem(
            f"version of {package}",
            f"{package} {version} is not a version that this release knows, so it is only watched",
        )
        return False


def deferred(module: str, function: str) -> Callable[..., object]:
    """Stands for a function whose module is too slow to import before it is needed."""
    return lambda *arguments: getattr(importlib.import_module(module), function)(*arguments)


#: Filled by the `integrations` package when it is imported.
declared: list[Library] = []
_logger_prefixes: tuple[str, ...] = ("sacred_guard.",)


def declare(library: Library) -> None:
    global _logger_prefixes
    declared.append(library)
    _logger_prefixes += tuple(f"{module}." for module in library.logger_frames)


def is_logger(module: object) -> bool:
    return isinstance(module, str) and f"{module}.".startswith(_logger_prefixes)


def is_guard(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "sacred_guard"
