"""Each leak is named with its line and its own advice, and is gone once that advice is taken.

The entry for CUDA needs a GPU, so it is only chosen here.
"""

import importlib.util
import json
import re
import subprocess
import sys

import pytest
from support import ROOT

from sacred_guard.model import Holder, Site
from sacred_guard.report.wording import advice

#: By case: its entry, a part of the culprit, and a part of the line.
PLAIN = {
    "descriptors": ("descriptors", "open file descriptors", None),
    "threads": ("threads", "threads (Prefetcher) started in threads", "prefetcher.start()"),
    "processes": ("processes", "child processes (cat)", "subprocess.Popen("),
    "writers": ("writers", "threads", "SummaryWriter("),
    "inherited": ("inherited", "copy-on-write of boxes", "boxes = "),
    "handlers": ("handlers", "logger.handlers", "logger.addHandler("),
    "figures": ("figures", "Gcf.figs", "plt.figure("),
    "artists": ("artists", "list of AxesImage", "axes.imshow("),
    "cycle": ("cycle", "batches (cycle", "next(batches)"),
    "views": ("views", "heads", "heads.append("),
    "exceptions": ("exceptions", "skipped (list of FloatingPointError)", "skipped.append("),
    "cache": ("cache", "features", "features(update)"),
    "backlog": ("queue", "waiting.queue", "waiting.put("),
    "concatenated": ("concatenated", "dataset", "np.concatenate("),
    "chain": ("chain", "Node objects", None),
    "cycles": ("cycles", "Clip objects", "Clip("),
    "objects": ("objects", "Node objects", None),
    "records": ("bulk", "episodes", "episodes.append("),
    "rows": ("written", "table", "table.append("),
    "info": ("info", "info['notes']", "run.info.setdefault("),
    "logger": ("logger", "captured_out", None),
    "tracker": ("tracker", "buffer", None),
    "table": ("table", "seen", "seen[update] ="),
    "frames": ("list", "kept (list of ndarray)", "kept.append("),
    "allocator": (None, "the allocator keeps", None),
}
WITH_TORCH = {
    "hooks": ("hooks", "layer._forward_hooks", "register_forward_hook("),
    "metric": ("metric", "auroc.", "auroc.update("),
    "graph": ("graph", "total_loss (autograd graph)", "total_loss +="),
    "running_mean": ("graph", "mean (autograd graph)", "mean = 0.9"),
    "batches": ("bulk beside tensors", "outputs", "outputs.append("),
    "info_tensors": ("info tensors", "info['logits']", "run.info.setdefault("),
    "graphs": ("graphs", "losses", "losses.append("),
    "shared": ("shared", "shared tensors in labels", "labels.append("),
    "tensors": ("tensors", "outputs", "outputs.append("),
}
CASES = PLAIN | (WITH_TORCH if importlib.util.find_spec("torchmetrics") else {})
ENTRIES = {entry.key: entry.advice for entry in advice.HOLDERS}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    command = [sys.executable, ROOT / "tests/support/leaks.py", *CASES]
    return json.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("leaks")))


def test_each_leak_gets_its_advice_and_the_advice_cures_it(findings):
    for name, (key, culprit, line) in CASES.items():
        case = f"{name}: {findings[name]}"
        (first, *_), after_the_fix = findings[name]
        expected = ENTRIES.get(key) or advice.WITHOUT_A_HOLDER["allocator"]
        assert all(part in first["advice"] for part in re.split(r"{\w+}", expected)), case
        assert culprit in first["culprit"] and (line or "") in (first["line"] or ""), case
        assert after_the_fix == [], case


def test_every_entry_has_a_case():
    tried = {key for key, _, _ in (PLAIN | WITH_TORCH).values()}
    assert set(ENTRIES) - tried == {"cuda"}


def test_the_heavy_field_of_a_record_is_named(findings):
    assert "Leave `video` out" in findings["records"][0][0]["advice"]


def test_tensors_on_a_gpu_are_to_be_moved():
    assert "tensor.cpu()" in advice.entry_for(Holder("outputs", "list", 1, traits=("cuda",))).advice


def test_a_slow_line_gets_advice_only_for_a_call_that_is_known():
    drawing, other = (Site("code", "f", "train.py", 1, name) for name in ("savefig", "forward"))
    assert "set_data" in advice.for_site(drawing) and advice.for_site(other) is None
