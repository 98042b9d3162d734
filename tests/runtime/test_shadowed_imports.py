"""A project's own modules and the guard's imports never stand in for each other."""

import json
import sys
from pathlib import Path

import pytest
from support import execute, script

TRAINING = """
import json, sys, time
if "patch" in sys.argv:
    import sacred_guard.patch
from sacred import Experiment
from sacred.observers import FileStorageObserver
from tensorboardX import SummaryWriter
ex = Experiment("test", save_git_info=False)
ex.observers.append(FileStorageObserver("runs"))

@ex.main
def train(_run):
    with SummaryWriter("events") as writer:
        for step in range(150):
            _run.log_scalar("loss", 1.0, step)
            writer.add_scalar("loss", 1.0, step)
            time.sleep(0.01)

ex.run()
loaded = sorted({name.partition(".")[0] for name in sys.modules})
shadows = json.loads(sys.argv[1])
print(json.dumps([loaded, [name for name in shadows if __import__(name).is_the_projects]]))
"""


def modules_and_shadows(done):
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("way_in", ["run", "patch"])
def test_a_project_may_use_any_name_that_only_the_guard_imports(way_in):
    def guarded(names):
        arguments = script(TRAINING), json.dumps(names), way_in
        installed = Path(sys.executable).with_name("sacred-guard")
        return execute(*([installed, "run"] if way_in == "run" else [sys.executable]), *arguments)

    alone, _ = modules_and_shadows(execute(sys.executable, script(TRAINING), "[]"))
    with_guard, _ = modules_and_shadows(guarded([]))
    names = sorted({*with_guard, "statistics"} - {*alone, *sys.builtin_module_names})
    spared = ("sacred_guard", "sitecustomize")
    names = [name for name in names if name not in spared and not name.startswith("_")]
    for name in names:
        Path(f"{name}.py").write_text(f"is_the_projects = True\nprint('imported {name}')\n")

    done = guarded(names)
    assert "msgspec" in names and modules_and_shadows(done)[1] == names
    assert done.stdout.count("imported ") == len(names)
    assert len(json.loads(Path("runs/3/metrics.json").read_text())["loss"]["steps"]) == 150
