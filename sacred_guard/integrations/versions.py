"""The releases whose internals the fixes are known to fit. Any other is only watched."""

from __future__ import annotations

import re
import sys

from ..errors import report_problem

#: The first release that fits, and the first that is not known to.
KNOWN = {
    "sacred": ((0, 8, 2), (0, 8, 8)),
    "torch": ((1, 13), (2, 15)),
    "tensorboardX": ((2, 5), (2, 7)),
}


def can_fix(library: str) -> bool:
    version = str(getattr(sys.modules[library], "__version__", "unknown"))
    first, beyond = KNOWN[library]
    if first <= tuple(map(int, re.findall(r"\d+", version)[:3])) < beyond:
        return True
    report_problem(
        f"version of {library}",
        f"{library} {version} is not a version that this release knows, so it is only watched",
    )
    return False
