"""Which changes in a process begin a new run, and which do not."""

import pytest
from support.driven import DrivenRun, Optimizer, step_seconds
from support.event_files import scalars

from sacred_guard.integrations.tensorboard.curves import publish_to

PACES = [0.01, 0.02, 0.04]


@pytest.fixture
def run(monkeypatch):
    return DrivenRun(monkeypatch)


def paces(timelines):
    return [round(step_seconds(timeline), 4) for timeline in timelines]


@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("log_every", [None, 1, 50])
def test_a_new_folder_with_steps_that_restart_is_a_new_run(run, closes, log_every):
    optimizers = [Optimizer() if log_every else None for _ in PACES]
    for number, (pace, optimizer) in enumerate(zip(PACES, optimizers)):
        run.open(f"trial{number}")
        run.spend(20)  # Building the model is nobody's pace.
        run.train(range(400), pace, optimizer=optimizer, every=log_every or 1)
        if closes:
            run.close(f"trial{number}")
    trials = run.finish()
    assert paces(trials) == PACES
    assert [trial.process.home[-6:] for trial in trials] == ["trial0", "trial1", "trial2"]
    assert all(trial.finished and trial.windows[0].end < 1 for trial in trials)


def test_trials_may_log_under_names_of_their_own(run):
    for number, pace in enumerate(PACES):
        run.open(f"trial{number}")
        run.train(range(600), pace, name=f"loss{number}")
        run.close(f"trial{number}")
    assert paces(run.finish()) == PACES


@pytest.mark.parametrize("name", ["loss", None])
def test_a_new_optimizer_with_steps_that_restart_is_a_new_run(run, name):
    for pace, optimizer in zip(PACES, [Optimizer() for _ in PACES]):
        run.train(range(400), pace, optimizer=optimizer, name=name)
    assert paces(run.finish()) == PACES


def test_a_writer_reopened_on_its_folder_is_the_same_run(run):
    for _ in range(3):
        run.open("logs")
        run.train(range(300))
        run.close("logs")
    assert paces(run.finish()) == [0.01]


def test_a_folder_for_each_epoch_is_one_run_while_the_steps_go_on(run):
    for epoch in range(5):
        run.open(f"epoch{epoch}")
        run.train(range(200 * epoch, 200 * epoch + 200))
        run.close(f"epoch{epoch}")
    (timeline,) = run.finish()
    assert sum(window.updates for window in timeline.windows) == 999


@pytest.mark.parametrize("name, points", [("loss", 1), ("val/loss", 100)])
def test_a_second_writer_for_validation_is_the_same_run(run, name, points):
    run.open("train")
    run.train(range(300))
    run.open("validation")
    run.train(range(points), name=name)
    run.train(range(300, 600))
    assert len(run.finish()) == 1


@pytest.mark.parametrize("name, steps", [("loss", 2), ("loss", 300), (None, 20)])
def test_the_optimizers_of_an_inner_loop_are_one_run(run, name, steps):
    optimizers = [Optimizer() for _ in range(1_200 // steps)]
    for number, optimizer in enumerate(optimizers):
        run.train(range(number * steps, (number + 1) * steps), optimizer=optimizer, name=name)
    (timeline,) = run.finish()
    assert len(timeline.windows) < 50 and sum(s.updates for s in timeline.windows) > 1_150


def test_an_optimizer_made_anew_for_the_same_model_is_the_same_run(run):
    model = [object()]
    for _ in range(3):
        run.train(range(400), optimizer=Optimizer(model), name=None)
    assert len(run.finish()) == 1


def test_an_optimizer_that_joins_the_first_is_the_same_run(run):
    first, second = Optimizer(), Optimizer()
    run.train(range(300), optimizer=first, name=None)
    for _ in range(300):
        run.train([0], optimizer=second, name=None)
        run.train([0], optimizer=first, name=None)
    assert len(run.finish()) == 1


def test_only_the_last_trial_is_given_the_memory_of_those_before(run):
    for number in range(3):
        run.memory.rss_bytes = 1e9 * (number + 1)
        run.open(f"trial{number}")
        run.train(range(300))
        run.close(f"trial{number}")
    *earlier, last = run.finish()
    assert all(snapshot.at >= 0 for trial in earlier for snapshot in trial.snapshots)
    sizes = {(each.trial, each.rss_bytes, each.at < 0) for each in last.snapshots}
    assert sizes == {(0, 1e9, True), (1, 2e9, True), (2, 3e9, False)}


def test_a_trials_last_points_are_not_published_in_the_next_ones_folder(run):
    for trial, seconds in (("first", 0.3), ("second", 0.01)):
        run.open(trial)
        publish_to(run.recording, trial)
        run.train(range(100), seconds)
        run.close(trial)
    run.finish()
    for trial, update_ms in (("first", 300), ("second", 10)):
        published = [each[1] for each in scalars(f"{trial}/guard", "guard/update_ms")]
        assert published and published == pytest.approx([update_ms] * len(published))
