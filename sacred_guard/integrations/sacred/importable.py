"""Lets Sacred be imported on Python 3.14, which has removed `pkgutil.find_loader`."""

from __future__ import annotations

import importlib.util
import pkgutil
import sys
from types import ModuleType

from ...runtime.import_hooks import when_imported
from ...runtime.patches import Patches


def make_importable() -> None:
    """Replace Sacred's one function that calls it, as soon as that function is defined.

    `pkgutil` stays as it is, since other libraries may ask what it has. This is never undone,
    because the guard's observers import Sacred with or without `install`.
    """
    if not hasattr(pkgutil, "find_loader"):
        when_imported("sacred.utils", Patches(), _patch)


def _patch(utils: ModuleType) -> None:
    vars(utils)["module_exists"] = _module_exists


def _module_exists(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None
