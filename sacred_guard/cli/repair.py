"""The command `repair`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any


def declare(commands: Any) -> None:
    parser = commands.add_parser("repair", help="bring a killed run's files up to date")
    parser.add_argument("folder", type=Path, metavar="RUN_DIR")
    parser.set_defaults(command=_repair)


def _repair(arguments: argparse.Namespace) -> int:
    from ..api.repairing import repair
    from ..report.views import printable

    for line in repair(arguments.folder) or ["nothing to repair"]:
        print(printable(f"{arguments.folder}: {line}"))
    return 0
