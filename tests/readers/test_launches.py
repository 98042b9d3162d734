"""Which ranks are one run."""

import socket
from pathlib import Path

import pytest

from sacred_guard import journal
from sacred_guard.model import Process, Window
from sacred_guard.monitor import identity
from sacred_guard.readers import journals
from sacred_guard.runtime.settings import Settings

SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "4"}


def launches_of(*ranks):
    """Each rank is (its launch's letter, rank, host, start, seconds), and its parent's pid."""
    for launch, rank, host, started, seconds, *parent in ranks:
        process = Process("ranks", host, 1, started, rank=rank, parent=next(iter(parent), 1))
        lines = map(journal.encode, (process, Window(seconds, seconds, 10, 10)))
        Path(f"journal-{launch}{rank}.jsonl").write_bytes(b"".join(lines))
    runs = journals.group(journals.in_folder(Path()))
    return sorted(" ".join(path.stem.removeprefix("journal-") for path in run) for run in runs)


def test_a_larger_launch_is_not_joined_to_the_one_before_it():
    first = [("a", rank, "one", rank, 50) for rank in (0, 1)]
    second = [("b", rank, "one", 110 - rank, 50) for rank in (0, 1, 2)]
    assert launches_of(*first, *second) == ["a0 a1", "b0 b1 b2"]


def test_launches_at_the_same_time_are_told_apart_by_their_launchers():
    starts = [("a", 0, 10), ("b", 1, 20), ("b", 0, 20), ("a", 1, 10)]
    ranks = [(name, rank, "one", at, 50, parent) for at, (name, rank, parent) in enumerate(starts)]
    assert launches_of(*ranks) == ["a0 a1", "b0 b1"]


def test_hosts_are_matched_in_order_whatever_their_clocks_say():
    here = [("a", 0, "one", 0, 50), ("b", 0, "one", 100, 50)]
    there = [("a", 1, "two", 100, 50), ("b", 1, "two", 200, 50)]
    assert launches_of(*here, *there) == ["a0 a1", "b0 b1"]


def test_a_host_that_missed_a_launch_joins_the_nearest():
    here = [("a", 0, "one", 0, 50), ("b", 0, "one", 100, 50)]
    assert launches_of(*here, ("b", 1, "two", 103, 50)) == ["a0", "b0 b1"]


def test_whole_launches_on_two_hosts_stay_apart():
    ranks = [(name, rank, name, 0, 50) for name in "ab" for rank in (0, 1)]
    assert launches_of(*ranks) == ["a0 a1", "b0 b1"]


@pytest.fixture
def identify(monkeypatch):
    def under(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return identity.identify(Settings())

    return under


def test_the_tasks_of_one_srun_are_ranks_and_share_a_reporter(identify):
    first, second = (identify(**SRUN, SLURM_PROCID=number) for number in "01")
    assert (first.rank, second.rank) == (0, 1)
    assert identity.family(first) == identity.family(second)
    for other in ({"SLURM_JOB_ID": "8"}, {"SLURM_STEP_ID": "1"}):
        assert identify(**SRUN | other, SLURM_PROCID="0").job != first.job


def test_a_batch_script_and_a_single_task_are_no_ranks(identify):
    assert identify(SLURM_NTASKS="4", SLURM_PROCID="0", ENVIRONMENT="BATCH").rank is None
    assert identify(**SRUN | {"SLURM_NTASKS": "1"}, SLURM_PROCID="0").rank is None


def test_torchrun_under_srun_numbers_the_ranks(identify):
    process = identify(**SRUN, SLURM_PROCID="1", RANK="5", MASTER_ADDR="node", MASTER_PORT="1")
    assert process.rank == 5


def test_a_loopback_address_names_another_job_on_each_host(identify, monkeypatch):
    local = {"RANK": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    here = identify(**local)
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    assert identify(**local).job != here.job
