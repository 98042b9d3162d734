"""`sacred-guard run` puts this folder first on PYTHONPATH, for the program and its children."""

import importlib.machinery
import importlib.util
import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _here]

# This module hides any other of its name, so that one is run too.
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _hidden and _hidden.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])

if importlib.util.find_spec("sacred_guard"):  # A child may be the Python of another environment.
    import sacred_guard.patch  # noqa: F401
