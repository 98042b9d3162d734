"""The guard's part for Sacred is imported at install, and imports nothing after that."""

import sys

import pytest
from support import execute, script

LOADING = """
import importlib, pkgutil, sys
import sacred_guard.integrations.sacred, sacred_guard.storage

for package in "changes", "files", "mongo":
    name = f"sacred_guard.storage.{package}"
    for found in pkgutil.iter_modules(importlib.import_module(name).__path__):
        importlib.import_module(f"{name}.{found.name}")
libraries = {"sacred", "numpy", "jsonpickle", "pymongo", "bson", "gridfs", "torch"}
assert not libraries & set(sys.modules), libraries & set(sys.modules)
"""
RUN = """
import fractions, sys
if sys.argv[1] == "guarded":
    import sacred_guard.patch
saving = set()

def note_import_for_saving(event, arguments):
    frame = sys._getframe(1) if event == "import" else None
    while frame and not frame.f_globals.get("__name__", "").startswith("sacred_guard."):
        frame = frame.f_back
    parts = ("sacred_guard.storage", "sacred_guard.integrations.sacred")
    if frame and frame.f_globals["__name__"].startswith(parts):
        saving.add(arguments[0])

sys.addaudithook(note_import_for_saving)
import numpy as np
from sacred import Experiment
from sacred.observers import FileStorageObserver, MongoObserver

ex = Experiment("imports", save_git_info=False)
is_mongo = len(sys.argv) > 2
ex.observers.append(MongoObserver(*sys.argv[2:]) if is_mongo else FileStorageObserver("runs"))

@ex.main
def main(_run):
    for step in range(3):
        _run.log_scalar("loss", np.float32(step))
        _run.info[f"odd{step}"] = [np.ones(2), fractions.Fraction(1, 3), np.int64(3)] * 20
        print("step ✓")
        _run.add_artifact(__file__, f"copy{step}")
        _run._emit_heartbeat()

ex.run()
with open(sys.argv[1], "w") as file:
    print(*(sys.modules if sys.argv[1] == "stock" else saving & set(sys.modules)), file=file)
"""


def test_it_is_imported_without_the_libraries_that_it_serves():
    execute(sys.executable, script(LOADING))


@pytest.mark.parametrize("store", ["files", "mongo"])
def test_saving_a_run_imports_nothing_that_stock_sacred_does_not(store, request):
    server = request.getfixturevalue("mongod") if store == "mongo" else None
    imported = {}
    for mode in "stock", "guarded":
        execute(
            sys.executable, script(RUN), mode, *([server.url, server.database] if server else [])
        )
        with open(mode) as file:
            imported[mode] = set(file.read().split())
    assert imported["guarded"] - imported["stock"] == set()
