"""What the reporter adds to the journal of a dead process, and how it runs `on_finding`."""

import json
import os
import resource
import sys
from pathlib import Path

import psutil
import pytest
from support import wait_until

from sacred_guard import journal
from sacred_guard.live.alerts import Alerts
from sacred_guard.live.deaths import DeathWatch
from sacred_guard.model import Finding, Process
from sacred_guard.model.live import RunStatus
from sacred_guard.readers import journals
from sacred_guard.system import cgroups
from sacred_guard.system.gauges import Gauges
from sacred_guard.system.tree import ProcessTree

FINDING = Finding("growth", "other", "$(touch injected); 'kept'", "It grows.", "Stop.", {})


def new_journal(name="journal-a.jsonl"):
    Path(name).write_bytes(journal.encode(Process("job", "host", 1, 0)))
    return Path(name).absolute()


@pytest.mark.parametrize("record", ["memory.events", "memory.oom_control"])
@pytest.mark.parametrize(
    "kills, ending, for_memory", [(3, "kill", True), (2, "kill", False), (3, "terminate", False)]
)
def test_a_kill_is_for_memory_if_the_cgroup_counted_one(
    spawn, monkeypatch, record, kills, ending, for_memory
):
    monkeypatch.setattr(cgroups, "_group_folders", lambda pid, controller: [Path()])
    Path(record).write_text("oom 9\noom_kill 2\n")
    process, path, deaths = spawn(["sleep", "1000"]), new_journal(), DeathWatch()
    deaths.watch(process.pid, str(path))
    with open(path, "ab") as file:
        file.write(b'{"record":"sam')
    Path(record).write_text(f"oom 9\noom_kill {kills}\n")
    getattr(process, ending)()
    wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE)
    deaths.record_the_dead()
    timeline = journals.read(path)
    assert (timeline.death.code, timeline.death.for_memory) == (process.wait(), for_memory)
    assert not timeline.notes


def test_a_limit_on_address_space_counts_as_what_is_free(spawn):
    process = spawn([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1)
    process.stdout.readline()
    limit = psutil.Process(process.pid).memory_info().vms + 50_000_000
    resource.prlimit(process.pid, resource.RLIMIT_AS, (limit, limit))
    assert Gauges(ProcessTree(process.pid)).read(0, 0).free_bytes == pytest.approx(50e6, abs=2e6)


def alerts_for(command, ranks=1):
    alerts = Alerts()
    for rank in range(ranks):
        path = str(new_journal(f"journal-{rank}.jsonl"))
        given = {"sender": str(rank), "job": "job", "journal": path, "copies": [path]}
        given |= {"command": command, "folder": os.getcwd()}
        alerts.note(RunStatus(**dict.fromkeys(RunStatus._fields) | given), os.getpid())
    return alerts


def test_the_command_gets_the_finding_as_data_once_for_all_ranks_and_is_not_waited_for():
    waits = "until [ -e go ]; do sleep 0.01; done; cat >> alerts; touch done"
    try:
        alerts_for(waits, ranks=3).tell("job", [FINDING])
    finally:
        Path("go").touch()
    wait_until(Path("done").exists)
    assert json.loads(Path("alerts").read_text())["culprit"] == FINDING.culprit
    assert not Path("injected").exists()


def test_a_command_that_fails_is_reported():
    alerts = alerts_for("exit 7")
    alerts.tell("job", [FINDING])
    wait_until(lambda: alerts.attend() or journals.read(Path("journal-0.jsonl")).problems)
    assert "exit code 7" in journals.read(Path("journal-0.jsonl")).problems[0]
