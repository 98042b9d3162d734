"""Sacred needs `pkgutil.find_loader` to be imported, and Python 3.14 has removed it."""

import json
import sys

import pytest
from support import RUN, execute, script

PROGRAM = """
import pkgutil
vars(pkgutil).pop("find_loader", None)
{way_in}
import sacred.optional
from sacred.observers import FileStorageObserver
ex = sacred.Experiment("test", save_git_info=False)
ex.observers.append(FileStorageObserver("runs"))
ex.main(lambda _run: _run.log_scalar("loss", 0.5))
ex.run("<lambda>")
print(sacred.utils.modules_exist("json", "wave"), sacred.utils.modules_exist("absent"))
print(hasattr(pkgutil, "find_loader"))
"""


@pytest.mark.parametrize("way_in", ["import sacred_guard.patch", "from sacred_guard import *"])
def test_a_sacred_program_runs_and_pkgutil_is_left_alone(way_in):
    done = execute(sys.executable, script(PROGRAM.format(way_in=way_in)))
    assert done.stdout.split() == ["True", "False", "False"]
    assert json.loads((RUN / "metrics.json").read_text())["loss"]["values"] == [0.5]
