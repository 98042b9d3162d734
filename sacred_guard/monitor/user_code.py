"""Tells the user's own code from that of libraries."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Mapping
from typing import Any

from ..runtime.libraries import is_guard, is_logger

_STANDARD_LIBRARY = sysconfig.get_paths()["stdlib"]


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Judge a module by its globals. A package that is run with -m is the user's as well."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name in ("__main__", "__mp_main__"):
        return True
    if not isinstance(name, str) or not isinstance(file, str) or is_guard(name):
        return False
    if "site-packages" in file or "dist-packages" in file:
        program = getattr(sys.modules.get("__main__"), "__package__", None)
        return name.partition(".")[0] == program and not is_logger(name)
    return not file.startswith(_STANDARD_LIBRARY) and not name.startswith("sacred.")
