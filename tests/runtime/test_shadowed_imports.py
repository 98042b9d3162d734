"""A project's own modules and the guard's imports never stand in for each other."""

import json
import sys
from pathlib import Path

import pytest
from support import execute, script

import sacred_guard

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
    assert "internal error" not in done.stderr
    assert sacred_guard.check("runs/3").runs[0].timeline.snapshots


#: A finder is asked about every module that is not loaded, and the guard's frames show who asks.
WATCHES_SYS_MODULES = """
import os, sys, threading
import sacred_guard.patch, sacred_guard

class Spy:
    asked = []
    def find_spec(self, name, *_):
        frame = sys._getframe(1)
        while frame and is_plumbing(frame.f_globals):
            frame = frame.f_back
        if not frame or frame.f_globals["__name__"].startswith("sacred_guard"):
            self.asked.append(name)

def is_plumbing(namespace):
    file = namespace.get("__file__") or os.__file__
    is_standard = file.startswith(os.path.dirname(os.__file__)) and "-packages" not in file
    return is_standard or namespace["__name__"].startswith(("psutil", "msgspec"))

sys.meta_path.insert(0, Spy())
import multiprocessing, profile, time
from sacred import Experiment
from sacred.observers import FileStorageObserver
from tensorboardX import SummaryWriter
from tqdm import trange
loaded, told, changed = dict(sys.modules), [], set()
ex = Experiment("test", save_git_info=False)
ex.observers.append(FileStorageObserver("runs"))
note_growth = lambda finding: finding.symptom == "growth" and told.append(finding)
sacred_guard.install(on_finding=note_growth, publish=True)

def work(pipe):
    Spy.asked.clear()
    kept = []
    while not pipe.poll(0.01):
        kept.append(bytearray(50_000))
    pipe.send(Spy.asked)

@ex.main
def train(_run):
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=work, args=(theirs,)).start()
    kept = []
    with SummaryWriter("events") as writer:
        for step in trange(10**6):
            kept.append(b"x" * 400_000 + bytes(1))
            _run.log_scalar("loss", 1.0, step)
            writer.add_scalars("loss", {"train": 1.0}, step)
            changed.update(name for name in loaded if sys.modules.get(name) is not loaded[name])
            time.sleep(0.02)
            if told:
                break
    ours.send(None)
    Spy.asked += ours.recv()

ex.run(options={"--beat-interval": "0.5"})
sacred_guard.uninstall()
print("changed", changed, "imported", Spy.asked, profile.is_the_projects)
"""


def test_sys_modules_is_untouched_from_install_to_exit():
    """The run has beats, a writer, a worker, searches for a leak and a live warning."""
    script("is_the_projects = True", name="profile.py")
    done = execute(sys.executable, script(WATCHES_SYS_MODULES))
    assert done.stdout.splitlines()[-1] == "changed set() imported [] True"


def test_a_report_leaves_alone_the_names_that_it_does_not_import():
    body = """
    import sys, profile, statistics, sacred_guard
    seen = set()
    sys.addaudithook(lambda event, _: event == "import" and seen.add(sys.modules.get("profile")))
    with sacred_guard.watch() as watched:
        pass
    print(watched.report.verdict, seen == {profile}, sys.modules["statistics"] is statistics)
    """
    for name in ("profile", "statistics"):
        script("", name=f"{name}.py")
    assert execute(sys.executable, script(body)).stdout == "too_short True True\n"
