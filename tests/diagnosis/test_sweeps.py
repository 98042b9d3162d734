"""Telling a sweep's runs apart, and the setting that separates the sick ones."""

import json
import random
from dataclasses import replace

import pytest
from support.reports import DAY, GB, report_of, started_at, sweep, week, with_settings

from sacred_guard.diagnosis.sweeps import separation
from sacred_guard.report.views import as_json, sweeps

WELL, SICK = week(slowing=False, leaking=False, windows=20), week(windows=20)


def runs_with(settings, is_sick):
    return [with_settings(SICK if is_sick(own) else WELL, "run", **own) for own in settings]


def test_the_setting_is_named_in_the_terminal_and_the_json():
    report = sweep(24)
    assert "6 of the 6 runs with replay = prioritised have a problem" in str(report)
    data = json.loads(json.dumps(as_json.report_data(report)))["sweep"]
    assert (data["separation"]["setting"], data["separation"]["value"]) == ("replay", "prioritised")
    assert data["rows"][0] == {
        "name": "sweep/0",
        "steps_per_s": pytest.approx(5),
        "memory_bytes_per_s": pytest.approx(5 * GB / DAY),
        "settings": {"replay": "prioritised", "host": "node0", "lr": "0.01", "seed": "0"},
    }


def test_a_host_is_named():
    settings = [{"host": f"node{seed % 4}", "seed": seed} for seed in range(20)]
    found = separation(runs_with(settings, lambda own: own["host"] == "node2"))
    assert sweeps.condition_text(found.condition) == "host = node2"


def test_a_number_separates_at_a_threshold():
    settings = [{"batch": 2 ** (seed % 8), "layers": [seed % 3]} for seed in range(24)]
    found = separation(runs_with(settings, lambda own: own["batch"] > 16))
    assert found.condition == ("batch", ">=", 32) and found.meeting == (9, 9)


def test_the_p_value_is_fishers_times_the_number_of_tries():
    stats = pytest.importorskip("scipy.stats")
    settings = [{"amp": seed < 12, "seed": seed * 7 % 30} for seed in range(30)]
    runs = runs_with(settings, lambda own: own["amp"] != (own["seed"] in (0, 7, 24)))
    found = separation(runs)
    table = [[sick, count - sick] for sick, count in (found.meeting, found.others)]
    assert table == [[10, 2], [1, 17]]
    assert found.p_value == pytest.approx(4 * stats.fisher_exact(table, "greater").pvalue)


def test_settings_that_go_together_are_named_together():
    settings = [{"gpu": "ab"[seed % 2], "driver": 500 + seed % 2} for seed in range(12)]
    found = separation(runs_with(settings, lambda own: own["gpu"] == "b"))
    assert "also have driver = 501" in sweeps.separation_text(found)


def test_a_perfect_split_of_four_runs_may_be_chance():
    settings = [{"amp": seed < 2} for seed in range(4)]
    assert separation(runs_with(settings, lambda own: own["amp"])) is None


def test_runs_too_short_to_judge_are_on_neither_side():
    short = replace(WELL, verdict="too_short")
    runs = [with_settings(short if seed % 2 else WELL, "run", amp=seed % 2) for seed in range(40)]
    assert separation([*runs, with_settings(SICK, "run", amp=0)]) is None


def test_settings_that_do_not_matter_are_seldom_named():
    draw = random.Random(1)

    def settings():
        return {"lr": draw.random(), **{f"option{n}": draw.randrange(2 + n) for n in range(6)}}

    found = [
        separation(runs_with([settings() for _ in range(24)], lambda _: draw.random() < 0.4))
        for _ in range(200)
    ]
    assert sum(map(bool, found)) <= 10


def test_runs_that_share_a_folder_have_different_names():
    runs = [started_at(WELL, 1e9 + seconds, pid) for seconds, pid in ((0, 7), (60, 8), (60, 9))]
    names = [row.name for row in sweeps.rows(report_of(*runs, runs[-1]))]
    assert len(set(names)) == 4 and "pid" not in names[0] and names[1].endswith("pid 8")
