"""Workers under fork and spawn, and Lightning's loggers."""

import pytest
from support import faults, guard_run, script

import sacred_guard


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_are_one_run_and_the_one_that_leaks_is_named(method):
    body = f"""
    import multiprocessing, os, time, sacred_guard
    def work(leaks):
        frames = []
        for _ in sacred_guard.track(range(400)):
            time.sleep(0.01)
            frames.append(os.urandom(100_000 * leaks))
    if __name__ == "__main__":
        context = multiprocessing.get_context("{method}")
        workers = [context.Process(target=work, args=(n,), name=f"actor{{n}}") for n in (0, 1)]
        [worker.start() for worker in workers], [worker.join() for worker in workers]
    """
    guard_run(script(body))
    (run,) = sacred_guard.check("guard-runs").runs
    assert [f.culprit.partition(" (")[0] for f in faults(run)] == ["worker actor1: frames"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_slowing_loader_worker_is_named(method):
    pytest.importorskip("torch")
    body = f"""
    import time, torch, sacred_guard
    class Frames(torch.utils.data.Dataset):
        def __len__(self): return 250
        def __getitem__(self, index):
            time.sleep(0.005 + index / 6_000)
            return index
    if __name__ == "__main__":
        loader = torch.utils.data.DataLoader(
            Frames(), num_workers=1, multiprocessing_context="{method}"
        )
        for _ in sacred_guard.track(loader):
            pass
    """
    guard_run("--out", "out", script(body))
    (run,) = sacred_guard.check("out").runs
    assert faults(run)[0].culprit.startswith("DataLoader worker 0: __getitem__ (train.py:")


def test_lightnings_loggers_count_as_logging():
    pytest.importorskip("lightning")
    body = """
    import lightning, torch
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, batch):
            self.log("loss", loss := self.layer(batch).sum())
            return loss
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)
    lightning.Trainer(
        max_time={"seconds": 4}, max_epochs=-1, log_every_n_steps=1, enable_checkpointing=False,
        enable_progress_bar=False, accelerator="cpu",
        logger=[TensorBoardLogger("logs", "board"), CSVLogger("logs", "table")],
    ).fit(Model(), torch.utils.data.DataLoader(torch.ones(1000, 1)))
    """
    guard_run("--watch-only", script(body))
    (run,) = sacred_guard.check("logs").runs
    timed = {label for sample in run.timeline.samples for label in sample.calls}
    assert {"TensorBoardLogger.log_metrics", "CSVLogger.log_metrics"} <= timed
    assert run.pace.late_parts["log calls"] > 0
