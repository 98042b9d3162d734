"""Keeps `torch.compile` out of the guard's code.

It compiles whatever a compiled function calls, so a log call would bring in the guard's clocks and
its copies of tensors. That prints warnings, takes seconds, and can fold the guard's work away.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from ..runtime.import_hooks import when_imported
from ..runtime.libraries import Library
from ..runtime.patches import Patches
from . import _traceable

_RULES = "torch._dynamo.trace_rules"


def keep_out(rules: Any, *_: object) -> None:
    """Add the guard's files to those that torch skips.

    This lasts after `uninstall`, since an open writer or run still calls the guard.
    """
    traced = Path(_traceable.__file__)
    integrations = traced.parent
    paths = [*integrations.iterdir(), *integrations.parent.iterdir()]
    skipped = [str(path) for path in paths if path not in (traced, integrations)]
    if hasattr(rules, "SKIP_DIRS") and skipped[0] not in rules.SKIP_DIRS:  # From torch 2.3 on.
        rules.SKIP_DIRS.extend(skipped)
        rules.add(__name__)  # It makes its pattern anew from the list.


def keep_out_unpatched(patches: Patches) -> None:
    """Call `keep_out` for the ways in that work without the global patch."""
    if "torch" in sys.modules:
        when_imported(_RULES, patches, keep_out)


LIBRARIES = (Library(_RULES, keep_out),)
