"""A search must not ask for `__dict__`, which makes an object's attributes slower for good."""

import dataclasses
import functools
import gc
import sys

import pytest

from sacred_guard.monitor.heap import inline, objects

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="instances always have a dict")


def decorated(method):
    @functools.wraps(method)
    def wrapper(*arguments):
        return method(*arguments)

    return wrapper


class Base:
    spec = None
    registry = []  # noqa: RUF012

    def reset(self):
        self.__episodes = [1]
        return self.registry


class Environment(Base):
    __slots__ = ("seed",)

    @decorated
    def __init__(self):
        self.position, self.twin, self.seed, self.options = 1000, 1000, [7], {"size": 8}

    @property
    def reward(self):
        raise AssertionError("a property was run")

    @functools.cached_property
    def grid(self):
        raise AssertionError("a cached property was run")

    def __getattr__(self, name):
        raise AssertionError("__getattr__ was run")

    def step(self):
        return self.reward, self.grid, self.missing


@dataclasses.dataclass
class Totals:
    returns: list
    count: int = 0


class OneTable:
    def __init__(self):
        self.table = {"table": 1}


def used_environment():
    made = Environment()
    made.reset()
    made.spec = "set from outside"
    return made


@pytest.mark.parametrize("make", [used_environment, Environment, OneTable, lambda: Totals([2], 3)])
def test_attributes_are_read_whole_and_the_instance_gets_no_dict(make):
    value, twin = make(), make()
    held = list(map(id, gc.get_referents(value)))
    slots = {"seed": [7]} if type(value) is Environment else {}
    assert objects.attributes(value) == objects.attributes(value) == vars(twin) | slots
    assert list(map(id, gc.get_referents(value))) == held


def test_a_name_that_the_class_never_mentions_is_read_from_the_dict():
    totals = Totals([2])
    totals.history = [5]
    assert inline.attributes(totals, ()) is None
    assert objects.attributes(totals) == {"returns": [2], "count": 0, "history": [5]}


def test_a_known_name_that_becomes_a_property_is_no_longer_looked_up():
    class Agent:
        def __init__(self):
            self.memory = [1]

    agent = Agent()
    assert objects.attributes(agent) == {"memory": [1]}
    Agent.memory = Environment.reward
    assert objects.attributes(agent) == {"memory": [1]}
