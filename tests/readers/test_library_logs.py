"""What trackers and training libraries leave behind, written by the real ones on a fake clock."""

import contextlib
import datetime
import hashlib
import json
import shutil
import sqlite3
import sys
import types
from pathlib import Path

import pytest
from support import command
from support.recorded import Clock, assert_judged, both_ways, timeline_at

import sacred_guard

GIGABYTE = 1e9


def contents(folder):
    """Every name and byte below a folder."""
    files = {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
    return {path: data and hashlib.sha1(data).digest() for path, data in files.items()}


def card(number, gigabytes):
    figures = {"memoryAllocated": gigabytes / 0.8, "memoryAllocatedBytes": gigabytes * GIGABYTE}
    kinds = ("gpu", "gpu.process") if gigabytes > 1 else ("gpu",)
    return {f"{kind}.{number}.{name}": figures[name] for kind in kinds for name in figures}


OTHER_GAUGES = {
    "mapped": lambda step: {"proc.memory.rssMB": 2_000 + 20 * step},
    "cached": lambda step: {
        "proc.memory.rssMB": 2_000 + step / 10,
        "proc.memory.availableMB": 60_000 - 200 * step,
    },
    "shared_card": lambda step: card(0, 30 + step / 10),
    "own_card": lambda step: card(0, 30 + step / 10 if step else 0.5),
}


@pytest.fixture(scope="module")
def wandb_runs(tmp_path_factory):
    """The folder of the runs by their names. System metrics go through wandb's own service."""
    folder = tmp_path_factory.mktemp("wandb")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
            patch.setenv(f"WANDB_{name}", str(folder))
        wandb = pytest.importorskip("wandb")

        def record(name, clock, slows=False, leak=0, first=0, start="", more=lambda step: {}):
            quiet = {"x_disable_stats": True, "x_disable_machine_info": True, "console": "off"}
            settings = wandb.Settings(
                **quiet, silent=True, disable_git=True, x_save_requirements=False
            )
            config = {"opt": {"rate": 0.1}}
            (folder / f"{name}{start}").mkdir()
            with wandb.init(
                id=name, name=name, config=config, dir=folder / f"{name}{start}", settings=settings
            ) as run:
                for step in clock.steps(slows, 300, 20):
                    run.log({"loss": 0.3, "_timestamp": clock.now}, step=first + step)
                    used = 2_000 + leak * step
                    gauges = {"proc.memory.rssMB": used, "proc.memory.availableMB": 16_000 - used}
                    stats = run._interface._make_stats(gauges | more(step))
                    stats.timestamp.FromMilliseconds(int(clock.now * 1000))
                    run._interface._publish(run._interface._make_record(stats=stats))

        record("steady", Clock())
        record("slowing", Clock(), slows=True)
        record("leaking", Clock(), leak=20)
        for name, more in OTHER_GAUGES.items():
            record(name, Clock(), more=more)
        record("resumed", Clock())
        record("resumed", Clock(Clock().now + 20_000), first=280, start="-again")
        wandb.teardown()
    (again,) = folder.glob("resumed-again/wandb/offline-run-*")
    shutil.move(again, folder / "resumed/wandb/offline-run-later")
    return folder


@both_ways
def test_a_wandb_run_is_read_and_left_as_it_was(wandb_runs, slows):
    folder = wandb_runs / ("slowing" if slows else "steady")
    before = contents(folder)
    timeline = assert_judged(folder / "wandb", slows, 20)
    assert (timeline.name, timeline.config) == (folder.name, {"opt.rate": 0.1})
    assert timeline.finished and contents(folder) == before
    assert timeline_at(next(folder.glob("wandb/*/logs/debug.log"))).windows == timeline.windows


def test_wandbs_system_metrics_give_a_leak_its_forecast(wandb_runs):
    (finding,) = sacred_guard.check(wandb_runs / "leaking", horizon="12h").findings
    assert finding.symptom == "growth"
    assert finding.evidence["full_in_s"] == pytest.approx(8_020, rel=0.2)


@pytest.mark.parametrize(
    ("name", "remark"), [("mapped", "mapped files"), ("cached", ""), ("shared_card", "whole card")]
)
def test_memory_that_may_not_be_the_runs_raises_no_alarm(wandb_runs, name, remark):
    (run,) = sacred_guard.check(wandb_runs / name, horizon="12h").runs
    assert run.verdict == "healthy" and remark in " ".join(note.summary for note in run.notes)


def test_a_card_that_the_run_has_to_itself_is_judged(wandb_runs):
    (finding,) = sacred_guard.check(wandb_runs / "own_card", horizon="12h").findings
    assert "GPU" in finding.culprit
    assert finding.evidence["full_in_s"] == pytest.approx(4_020, rel=0.2)


def test_a_resumed_wandb_run_is_one_run(wandb_runs):
    timeline = assert_judged(wandb_runs / "resumed", False, 20)
    assert timeline.pauses == [pytest.approx((5_980, 14_020))]


def test_a_damaged_wandb_file_gives_what_is_sound(wandb_runs):
    whole = next(wandb_runs.glob("slowing/wandb/offline*/*.wandb")).read_bytes()
    Path("run-1.wandb").write_bytes(whole[:60_000] + b"?" + whole[60_001:-5_000])
    timeline = timeline_at("run-1.wandb")
    assert [note.kind for note in timeline.notes] == ["truncated"] and not timeline.finished
    assert 250 < sum(window.updates for window in timeline.windows) < 299


def test_without_wandb_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb.proto.wandb_internal_pb2", None)
    Path("run-1.wandb").write_bytes(b":W&B")
    with pytest.raises(sacred_guard.InputError, match="pip install"):
        sacred_guard.check("run-1.wandb")


@pytest.fixture(scope="module", params=["mlruns", "mlflow.db"])
def mlflow_store(request, tmp_path_factory):
    """A store, and the path of each run in it by its name."""
    store = tmp_path_factory.mktemp("mlflow") / request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        patch.chdir(store.parent)
        mlflow = pytest.importorskip("mlflow")
        from mlflow.entities import Metric, Param
        from mlflow.system_metrics.metrics.cpu_monitor import CPUMonitor

        def system_metrics(used):
            memory = types.SimpleNamespace(used=used, total=16 * GIGABYTE)
            patch.setattr("psutil.virtual_memory", lambda: memory)
            monitor = CPUMonitor()
            monitor.collect_metrics()
            node = "node_0/" if store.suffix else ""
            logged = monitor.aggregate_metrics()
            return {f"system/{node}{key}": value for key, value in logged.items()}

        def neighbours_card(step):
            stem = "system/gpu_1_memory_usage"
            return {
                f"{stem}_megabytes": 40_000 + 300 * step,
                f"{stem}_percentage": 50 + step * 0.375,
            }

        client = mlflow.MlflowClient(f"sqlite:///{store}" if store.suffix else store.as_uri())
        paths = {}
        for name in ("steady", "slowing", "leaking", "deleted"):
            run_id, clock = client.create_run("0", run_name=name).info.run_id, Clock()
            points = []
            for step in clock.steps(name == "slowing", 100, 60):
                used = (2 + 0.06 * step * (name == "leaking")) * GIGABYTE
                values = {"train/loss": float("nan"), **system_metrics(used)}
                values |= neighbours_card(step)
                points += [Metric(*each, int(clock.now * 1000), step) for each in values.items()]
            client.log_batch(run_id, points, [Param("opt/rate", "0.1")])
            client.set_terminated(run_id)
            paths[name] = f"{store}#{run_id}" if store.suffix else store / "0" / run_id
        client.delete_run(run_id)
    return store, paths


@both_ways
def test_an_mlflow_run_is_read_and_left_as_it_was(mlflow_store, slows):
    store, paths = mlflow_store
    name, before = "slowing" if slows else "steady", contents(store.parent)
    timeline = assert_judged(paths[name], slows, 60)
    assert (timeline.name, timeline.config, timeline.counted) == (
        name,
        {"opt/rate": 0.1},
        "train/loss",
    )
    assert timeline.finished and contents(store.parent) == before


def test_an_mlflow_store_gives_its_runs_and_a_leak_its_forecast(mlflow_store):
    runs = sacred_guard.check(mlflow_store[0], horizon="12h").runs
    by_name = {run.timeline.name: run for run in runs}
    assert by_name.keys() == {"steady", "slowing", "leaking"}
    (finding,) = by_name["leaking"].findings
    assert finding.evidence["full_in_s"] == pytest.approx(8_060, rel=0.2)


@pytest.mark.parametrize("mlflow_store", ["mlflow.db"], indirect=True)
def test_no_file_appears_beside_a_write_ahead_database(mlflow_store):
    shutil.copy(mlflow_store[0], "50% done?.db")
    with contextlib.closing(sqlite3.connect("50% done?.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
    before = contents(".")
    assert len(sacred_guard.check(".").runs) == 3 and contents(".") == before


def test_another_database_is_not_called_text(capsys):
    with contextlib.closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE runs (shoe)")
    assert "not a kind of file" in command(capsys, "check", "shop.db")[2]


@both_ways
def test_monitor_files_are_merged_across_workers(monkeypatch, slows):
    monitor = pytest.importorskip("stable_baselines3.common.monitor")
    import gymnasium

    clock = Clock()
    monkeypatch.setattr(monitor, "time", types.SimpleNamespace(time=clock))
    envs = [monitor.Monitor(gymnasium.make("CartPole-v1"), str(worker)) for worker in range(3)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for step in clock.steps(slows, 1_500, 0.3):
        for env in envs:
            if any(env.step(step // 3 % 2)[2:4]):
                env.reset()
    for env in envs:
        env.close()
    assert assert_judged(".", slows, 0.1).config == {"env_id": "CartPole-v1"}
    assert_judged("1.monitor.csv", slows, 0.3)


@both_ways
@pytest.mark.parametrize("resets", [False, True], ids=["steps go on", "steps start again"])
def test_learn_in_a_loop_is_one_run(monkeypatch, slows, resets):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common import base_class, logger, on_policy_algorithm

    clock = Clock()
    steps = clock.steps(slows, 30 * 4, 0.001)
    for module in (base_class, on_policy_algorithm):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(time_ns=lambda: clock.now * 1e9))
    model = sb3.A2C("MlpPolicy", "CartPole-v1", n_steps=4, device="cpu")
    model.train = lambda: None
    model.set_logger(logger.configure("run", ["csv", "json", "log"]))
    for _ in range(30):
        model.learn(4, lambda *_: next(steps) >= 0, log_interval=1, reset_num_timesteps=resets)
    model.logger.close()
    for name in ("progress.csv", "progress.json", "log.txt"):
        windows = timeline_at(f"run/{name}").windows
        paces = [window.step_seconds for window in windows]
        assert paces == pytest.approx(
            [0.001 * (1 + slows * (n + 0.4) / 15) for n in range(30)], rel=0.02
        )


@both_ways
def test_lightnings_bars(monkeypatch, capsys, slows):
    lightning = pytest.importorskip("lightning.pytorch")
    import torch

    clock = Clock()
    steps = clock.steps(slows, 120, 2)
    monkeypatch.setattr("tqdm.std.time", clock)

    class Model(lightning.LightningModule):
        def training_step(self, batch):
            self.log("loss", next(steps) / 7, prog_bar=True)

        def validation_step(self, batch):
            clock.now += 0.01

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)

    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=4,
        callbacks=[lightning.callbacks.TQDMProgressBar()],
        logger=lightning.loggers.CSVLogger("logs"),
        log_every_n_steps=10,
        enable_checkpointing=False,
    )
    trainer.fit(Model(), *(torch.utils.data.DataLoader(range(count)) for count in (30, 5)))
    Path("slurm-7.out").write_bytes(capsys.readouterr().out.encode())
    assert sum(window.steps for window in assert_judged("slurm-7.out", slows, 2).windows) == 120
    with pytest.raises(sacred_guard.InputError, match="no times"):
        sacred_guard.check(next(Path("logs").rglob("metrics.csv")))


@both_ways
@pytest.mark.parametrize(("verbose", "epochs"), [(1, 2), (1, 40), (2, 40)])
def test_keras_progress_lines(monkeypatch, capsys, slows, verbose, epochs):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(Path.cwd()))
    keras = pytest.importorskip("keras")
    clock, batches = Clock(), 600 // epochs
    steps = clock.steps(slows)
    monkeypatch.setattr("keras.src.utils.progbar.time", types.SimpleNamespace(time=clock))
    printer = keras.callbacks.ProgbarLogger()
    printer.set_params({"verbose": verbose, "epochs": epochs + 1, "steps": batches})
    printer.on_train_begin()
    for epoch in range(epochs):
        printer.on_epoch_begin(epoch)
        for batch in range(batches):
            next(steps)
            printer.on_train_batch_end(batch, {"loss": 0.3})
        printer.on_epoch_end(epoch, {"loss": 0.3})
    Path("fit.log").write_bytes(capsys.readouterr().out.encode())
    assert assert_judged("fit.log", slows).steps_left == pytest.approx(batches, abs=1)


@both_ways
def test_a_ray_tune_trial(monkeypatch, slows):
    tune = pytest.importorskip("ray.tune")
    from ray.tune.logger import JsonLoggerCallback
    from ray.tune.trainable import trainable

    clock = Clock()
    steps = clock.steps(slows, 200)
    today = types.SimpleNamespace(today=lambda: datetime.datetime.fromtimestamp(clock.now))
    monkeypatch.setattr(trainable, "datetime", today)
    monkeypatch.setattr(trainable.time, "time", clock)
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "127.0.0.1")

    class Training(tune.Trainable):
        def step(self):
            return {"loss": next(steps)}

    class Trial:
        """All that the logger asks of one. A real trial needs a cluster."""

        def __init__(self):
            self.config, self.local_path = {"opt": {"rate": 0.1}}, "trial"

        def init_local_path(self):
            pass

    Path("trial").mkdir()
    training, logger, trial = Training({}), JsonLoggerCallback(), Trial()
    monkeypatch.setattr(logger, "_restore_from_remote", lambda *_: None)
    for iteration in range(200):
        logger.log_trial_result(iteration, trial, training.train())
    logger.log_trial_end(trial)
    timeline = assert_judged("trial/params.json", slows)
    assert (timeline.source, timeline.config) == ("Ray Tune results", {"opt.rate": 0.1})
    assert (
        timeline.host
        == json.loads(Path("trial/result.json").read_text().split("\n")[0])["hostname"]
    )
