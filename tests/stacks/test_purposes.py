"""What a stack's work is for, as real libraries' frames and the user's blocks tell it."""

import sys
import threading
from collections import defaultdict

import pytest

from sacred_guard import journal
from sacred_guard.journal.decoder import decode
from sacred_guard.model import Process, Window
from sacred_guard.stacks.frames import stack_of
from sacred_guard.stacks.reader import StackReader

torch = pytest.importorskip("torch")


def here():
    stack = stack_of(threading.get_ident())
    depth = next(depth for depth, (code, *_) in enumerate(stack) if code is here.__code__)
    return StackReader().site(stack[depth + 1 :])


def text(frame):
    with open(__file__) as file:
        return file.readlines()[frame.line - 1].strip()


class Seen(defaultdict):
    """The sites at which each hook was called, in order."""

    def __init__(self):
        super().__init__(list)

    def hook(self, name):
        return lambda *_: self[name].append(here())

    def activities(self, name):
        return {site.purpose.activity for site in self[name]}


def watched_layer(seen):
    layer = torch.nn.Linear(2, 1)
    layer.register_forward_hook(seen.hook("forward"))
    layer.weight.register_hook(seen.hook("backward"))
    return layer


class Samples(torch.utils.data.Dataset):
    def __init__(self, look):
        self.transform = torch.nn.Identity()
        self.transform.register_forward_hook(look)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.transform(torch.ones(2))


class Saved:
    def __init__(self, look):
        self.look = look

    def __reduce__(self):
        self.look()
        return int, ()


def test_a_plain_loop_has_its_activities_whatever_its_functions_are_called(tmp_path):
    seen = Seen()
    layer = watched_layer(seen)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    optimizer.register_step_pre_hook(seen.hook("optimizer"))

    def evaluate(batch):
        optimizer.step(lambda: layer(batch).sum().backward())

    for step, batch in enumerate(torch.utils.data.DataLoader(Samples(seen.hook("data")))):
        evaluate(batch)
        if step % 2 == 0:
            torch.save(Saved(seen.hook("checkpoint")), tmp_path / "last.pt")
    names = ("data", "forward", "backward", "optimizer", "checkpoint")
    assert [seen.activities(name) for name in names] == [{name} for name in names]
    loading, saving = seen["data"][0].purpose, seen["checkpoint"][0].purpose
    assert loading.mechanism == "loading_here" and text(loading.entry).startswith("for step")
    assert text(saving.condition) == "if step % 2 == 0:" and "torch.save" in text(saving.entry)


def test_work_without_gradients_is_placed_at_the_line_that_asks_for_it():
    seen = Seen()
    layer, settings = watched_layer(seen), {"every": 1}

    @torch.no_grad()
    def decorated(
        size,
    ):
        for index in range(1):
            if index % 2 == 0:
                layer(torch.ones(size))

    def with_a_block():
        with torch.inference_mode():
            layer(torch.ones(2))
        layer(torch.ones(2))

    if 0 % settings["every"] == 0:
        decorated(2)
    if "%" in "100%":
        with_a_block()
    first, second, third = (site.purpose for site in seen["forward"])
    assert (first.no_grad, second.no_grad, third.no_grad) == (True, True, False)
    assert (first.routine, text(first.entry)) == ("decorated", "decorated(2)")
    assert (second.routine, text(second.entry)) == ("with_a_block", "with_a_block()")
    assert text(first.condition).startswith("if 0 %") and second.condition is None


def test_one_call_to_fit_divides_into_activities(tmp_path):
    lightning, seen = pytest.importorskip("lightning"), Seen()

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = watched_layer(seen)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def validation_step(self, batch):
            seen.hook("evaluation")()

        def on_save_checkpoint(self, checkpoint):
            seen.hook("checkpoint")()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    loaders = [torch.utils.data.DataLoader(Samples(seen.hook(name))) for name in ("data", "held")]
    options = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
    lightning.Trainer(max_epochs=1, default_root_dir=tmp_path, **options).fit(Model(), *loaders)
    names = ("data", "forward", "backward", "evaluation", "checkpoint")
    assert [seen.activities(name) for name in names] == [{name} for name in names]
    assert seen.activities("held") == {"evaluation"}
    assert seen["evaluation"][0].purpose.framework == "lightning"


def test_one_call_to_learn_divides_into_activities():
    sb3, seen = pytest.importorskip("stable_baselines3"), Seen()
    gymnasium = sys.modules["gymnasium"]

    class Watched(gymnasium.Wrapper):
        def step(self, action):
            seen.hook("environment")()
            return super().step(action)

    model = sb3.A2C("MlpPolicy", Watched(gymnasium.make("CartPole-v1")), device="cpu")
    model.policy.value_net.register_forward_hook(seen.hook("forward"))
    model.policy.optimizer.register_step_pre_hook(seen.hook("optimizer"))
    model.learn(5)
    names = ("environment", "forward", "optimizer")
    assert [seen.activities(name) for name in names] == [{name} for name in names]
    assert seen["environment"][0].purpose[1:3] == ("dummy_vec_env", "sb3")


def test_a_purpose_is_stored_beside_the_fields_that_older_readers_know(tmp_path):
    seen = Seen()
    torch.save(Saved(seen.hook("checkpoint")), tmp_path / "last.pt")
    window = Window(1, 1, 1, 1, sites={seen["checkpoint"][0]: 1.0})
    lines = (journal.encode(Process("job", "host", 1, 0)) + journal.encode(window)).splitlines()
    assert decode(lines).windows == [window]
    assert b'false,false,false],"more":' in lines[1]
