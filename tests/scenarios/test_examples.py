"""Each example runs under the guard, and leaves a journal that can be judged.

Which verdict it gets depends on the machine and its load, so `benchmarks/verdicts.py --examples`
scores that.
"""

import pytest
from support import ROOT, guard_run
from support.mongod import free_port

import sacred_guard

EXAMPLES = ROOT / "examples"
BRIEFLY = {
    "dead_worker": ["--seconds=0.3"],
    "growing_memory": ["--seconds=0.3"],
    "off_policy": ["--seconds=0.3"],
    "one_worker": ["--seconds=0.3"],
    "rank_zero_logs": ["--steps=5"],
    "shared_machine": ["--seconds=0.3"],
    "slow_heartbeat": ["with", "seconds=0.3"],
    "slow_loader": ["--seconds=0.3"],
    "uncleared_axes": ["--seconds=0.3"],
}


def options_for(name):
    if name == "uncleared_axes":
        return ["--update", "uncleared_axes:Viewer.draw"]
    if name in ("rank_zero_logs", "slow_loader"):
        pytest.importorskip("torch")
    if name == "rank_zero_logs":
        return ["-m", "torch.distributed.run", "--nproc-per-node=1", f"--master-port={free_port()}"]
    return []


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_leaves_one_run_and_no_internal_error(name):
    guard_run("--out", "out", *options_for(name), EXAMPLES / f"{name}.py", *BRIEFLY[name])
    report = sacred_guard.check("out")
    (run,) = report.runs
    assert run.timeline.process and not run.problems and not report.unreadable
