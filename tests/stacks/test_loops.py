"""Which loops hold a line, what could end them, and whether a training loop is still running."""

from pathlib import Path

import pytest
from support import script

from sacred_guard.stacks.loops import Place, is_in_loop, loops_around

PROGRAM = """\
def train():
    for step in range(100):
        while not done:
            obs, done = env.step(self.policy.act(obs))
        log(sum(play(n) for n in range(5)))
    serve()
def main():
    for t in itertools.count():
        if time.monotonic() > end:
            break
    trainer.fit()
    train()
    show()
"""


@pytest.fixture
def at():
    path = str(Path(script(PROGRAM)).absolute())
    return lambda line, name="": Place(path, name or ("train" if line < 7 else "main"), line)


def test_a_loop_knows_what_its_end_depends_on(at):
    outer, inner = loops_around(at(4))
    assert (outer.is_finite, outer.names) == (True, ("step",))
    assert (inner.is_finite, inner.names) == (False, ("done", "env", "self.policy", "obs"))
    (counting,) = loops_around(at(9))
    assert counting.is_timed and not counting.is_finite and not inner.is_timed
    assert [loop.names for loop in loops_around(at(5, "<genexpr>"))] == [("n",)]


def test_the_training_loop_is_on_the_stack_until_it_has_ended(at):
    update = [at(12), at(5)]
    assert is_in_loop(update, [at(12), at(4)])
    assert not is_in_loop(update, [at(12), at(6)])
    assert not is_in_loop(update, [at(13)])


def test_a_frameworks_loop_is_on_the_stack_until_its_call_returns(at):
    update = [at(11), at(5, "training_step")]
    assert is_in_loop(update, [at(11)]) and is_in_loop(update, [at(11), at(4, "collate")])
    assert not is_in_loop(update, [at(13)])
