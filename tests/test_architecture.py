"""The layers of docs/architecture.md, and the manual's agreement with the code."""

import ast
import importlib.util
import re

import pytest
from support import ROOT

from sacred_guard.runtime.settings import FIELDS

MAY_IMPORT = {
    "diagnosis": set(),
    "storage": set(),
    "readers": {"storage"},
    "monitor": {"storage"},
    "report": set(),
    "integrations": {"monitor", "storage"},
    "runtime": set(),
}


def imported_by(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{name.name}" for name in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    names = [
        name for path in (ROOT / "sacred_guard" / layer).rglob("*.py") for name in imported_by(path)
    ]
    used = {name.split(".")[1] for name in names if name.startswith("sacred_guard.")}
    assert used & {*MAY_IMPORT, "cli"} <= {layer, "runtime", *MAY_IMPORT[layer]}


def test_storage_knows_no_sacred():
    for path in (ROOT / "sacred_guard/storage").rglob("*.py"):
        assert not re.search(r"^ *(from|import) sacred\b", path.read_text("utf-8"), re.M), path


def test_every_setting_is_in_the_manual():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z_]+)` \|", page, re.M)) == set(FIELDS)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
