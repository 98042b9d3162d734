"""The examples, under the launcher. Each fault is strong enough to show on a busy machine."""

import re
import shutil

import pytest
from support import ROOT, faults, guard_run

import sacred_guard


def checked(name, *arguments, before=()):
    done = guard_run("--out", "out", *before, ROOT / "examples" / f"{name}.py", *arguments)
    (run,) = sacred_guard.check("out").runs
    assert run.verdict != "too_short" and not run.problems
    return run, done.stderr


def notes(run):
    return {note.kind: note.summary for note in run.notes}


def test_the_heartbeat_is_named_and_warned_of_once():
    run, errors = checked("slow_heartbeat", before=["--watch-only"])
    assert faults(run)[0].culprit == "Sacred heartbeat: FileStorageObserver rewrites metrics.json"
    assert errors.count("sacred-guard:") == 1


def test_the_fixes_cure_the_heartbeat():
    run, _ = checked("slow_heartbeat", "with", "seconds=5")
    assert "logging" not in {finding.cause for finding in run.findings}


def axes_culprits(*arguments):
    shutil.rmtree("out", ignore_errors=True)
    update = ["--update", "uncleared_axes:Viewer.draw"]
    run, _ = checked("uncleared_axes", "--seconds=7", *arguments, before=update)
    return [finding.culprit for finding in faults(run)]


def test_uncleared_axes_are_named():
    # Frames get twice as slow in this time, which a shared machine's swings can hide in one run.
    # How often a fault is missed is for benchmarks/verdicts.py; here, what is found must be right.
    culprits = next(filter(None, (axes_culprits() for _ in range(5))), [])
    assert any(re.match(r"draw \(uncleared_axes.py:\d+\)", culprit) for culprit in culprits)


def test_cleared_axes_are_not_named():
    assert not [culprit for culprit in axes_culprits("--fixed") if culprit.startswith("draw (")]


def test_growing_memory():
    (finding,) = faults(checked("growing_memory", "--seconds=5")[0])
    assert finding.culprit == "Tracker.episodes (list of ndarray), +1 item and 103 kB an update"
    assert finding.evidence["chain"].endswith("tracker.episodes")
    assert finding.evidence["seconds_left"] > 0


def test_bounded_memory_is_healthy_and_silent():
    run, errors = checked("growing_memory", "--seconds=5", "--fixed")
    assert not faults(run) and "growth" not in errors


def test_a_second_training_is_named():
    run, _ = checked("shared_machine", "--seconds=6")
    assert run.findings[0].culprit.startswith("CPU contention with another process (pid ")


def test_one_worker_leaves_cores_unused():
    run, _ = checked("one_worker", "--seconds=4")
    assert (
        not faults(run) and max(run.pace.late_parts, key=run.pace.late_parts.get) == "environment"
    )


def test_an_off_policy_run_only_looks_sick():
    run, _ = checked("off_policy", "--seconds=6")
    assert not faults(run) and {"phase_change", "bounded_growth"} <= notes(run).keys()


@pytest.mark.parametrize("fixed", [False, True])
def test_rank_zeros_logging_holds_up_the_others(fixed):
    pytest.importorskip("torch")
    from support.mongod import free_port

    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"]
    run, _ = checked("rank_zero_logs", "--steps=220", *["--fixed"] * fixed, before=torchrun)
    blamed = [finding.culprit for finding in run.findings if finding.cause == "logging"]
    assert blamed == ["rank 0: SummaryWriter.add_image('attention')"] * (not fixed)
    assert "rank 0, rank 1" in notes(run)["processes"]
