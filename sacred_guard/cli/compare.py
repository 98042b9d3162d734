"""The `compare` command, which says how a run differs from an earlier one."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from ..model.errors import InputError
from .showing import console, declare_outputs, save_page

if TYPE_CHECKING:
    from ..api.reports import RunReport


def declare(commands: Any) -> None:
    parser = commands.add_parser("compare", help="confirm a fix, from a run before and one after")
    parser.add_argument("before")
    parser.add_argument("after")
    declare_outputs(parser)
    parser.set_defaults(command=_compare)


def _compare(arguments: argparse.Namespace) -> int:
    from ..api.comparing import compare_runs
    from ..model.results import CheckResult
    from ..report.views import as_json, html, terminal

    change = compare_runs(_one_run(arguments.before), _one_run(arguments.after))
    if arguments.html:
        save_page(arguments.html, html.render_change(change))
    if arguments.json:
        data = {"schema": as_json.SCHEMA, "outcome": change.outcome, "speed_up": change.speed_up}
        runs = {"before": as_json.run_data(change.before), "after": as_json.run_data(change.after)}
        print(json.dumps(data | runs, indent=2))
    else:
        terminal.show_change(change, console())
    return CheckResult((change.after,)).exit_code


def _one_run(path: str) -> RunReport:
    from ..api.checking import check

    address, _, run_id = path.rpartition("#") if path.startswith("mongodb") else ("", "", "")
    runs = (check(address, runs=[run_id]) if address else check(path)).runs
    if len(runs) > 1:
        raise InputError(f"{path} holds {len(runs)} runs: name one of them")
    return runs[0]
