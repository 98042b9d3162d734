"""The layers of docs/architecture.md, and the manual's agreement with the code."""

import ast
import collections
import graphlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from sacred_guard.runtime.settings import FIELDS

LINTS = "import sys, importlinter.cli as c; sys.exit(c.lint_imports(no_cache=True))"


@pytest.fixture
def source(monkeypatch):
    """A copy of the source under another name, in which a test can plant a violation."""
    pytest.importorskip("importlinter")
    shutil.copytree(ROOT / "sacred_guard", "copied", ignore=shutil.ignore_patterns("__pycache__"))
    rules = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    Path("pyproject.toml").write_text(rules.replace("sacred_guard", "copied"), encoding="utf-8")
    monkeypatch.syspath_prepend(".")
    return Path("copied")


def broken_contracts():
    done = subprocess.run([sys.executable, "-c", LINTS], capture_output=True, text=True)
    assert "Contracts:" in done.stdout, done.stdout + done.stderr
    return done.stdout if done.returncode else ""


def import_circle():
    """Imports within functions and for type checking count too."""
    import grimp

    graph = grimp.build_graph("copied", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def plant(path, line):
    path.write_text(f"{path.read_text(encoding='utf-8')}{line}\n", encoding="utf-8")


def test_imports_keep_to_the_table_and_form_no_circle(source):
    assert broken_contracts() == "" and import_circle() == []


@pytest.mark.parametrize(
    "file, line",
    [
        ("model/recorded/windows.py", "def later():\n    from ..report import views"),
        ("monitor/schedule.py", "from ..diagnosis import policy"),
        ("report/wording/notes.py", "from ...diagnosis import policy"),
        ("storage/codec.py", "import sacred"),
    ],
)
def test_an_import_against_the_table_is_refused(source, file, line):
    plant(source / file, line)
    assert "BROKEN" in broken_contracts()


def test_a_circle_within_one_package_is_refused(source):
    plant(source / "monitor/schedule.py", "from . import thread")
    assert "copied.monitor.schedule" in import_circle()


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / "sacred_guard").rglob("*.py")]
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []


def test_every_setting_is_in_the_manual():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z_]+)` \|", page, re.M)) == set(FIELDS)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
