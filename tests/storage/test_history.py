import copy
import gc
import json
import os
import pickle
import weakref
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import full_disk, wait_until

from sacred_guard import History, cap_lists

items = st.recursive(
    st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=2)
    | st.binary(max_size=2)
    | st.none(),
    lambda inner: (
        st.tuples(inner, inner)
        | st.lists(inner, max_size=2)
        | st.dictionaries(st.integers(), inner, max_size=2)
    ),
    max_leaves=3,
)
places = st.integers(-25, 25) | st.slices(25)
calls = st.one_of(
    st.tuples(st.just("append"), items),
    st.tuples(st.just("extend"), st.lists(items, max_size=12)),
    st.tuples(st.sampled_from(["__getitem__", "__delitem__"]), places),
    st.tuples(st.just("__setitem__"), places, st.lists(items, max_size=2)),
    st.tuples(st.just("insert"), st.integers(-25, 25), items),
    st.tuples(st.sampled_from(["count", "__contains__", "index", "remove"]), items),
    st.tuples(st.sampled_from(["pop", "reverse", "copy", "clear", "__len__"])),
)


def outcome(sequence, method, *arguments):
    try:
        return repr(getattr(sequence, method)(*arguments))
    except (IndexError, ValueError) as error:
        return type(error)


@settings(max_examples=150)
@given(st.integers(1, 4), st.integers(0, 25), st.lists(calls, max_size=20))
def test_it_behaves_as_a_list(keep, length, sequence):
    history, reference = History(range(length), keep=keep), list(range(length))
    for call in sequence:
        assert outcome(history, *call) == outcome(reference, *call)
        assert repr(list(history)) == repr(reference)
    assert history == reference and list(reversed(history)) == reference[::-1]


def test_older_arrays_leave_memory_and_come_back_equal():
    first = np.arange(6, dtype=np.float32).reshape(2, 3)
    history, alive = History([first, np.int16(3)], keep=2), weakref.ref(first)
    del first
    history.extend(range(10))
    gc.collect()
    assert alive() is None
    assert history[0].tolist() == [[0, 1, 2], [3, 4, 5]] and history[0].dtype == np.float32
    assert type(history[1]) is np.int16


def test_a_tensor_comes_back_without_its_graph():
    torch = pytest.importorskip("torch")
    history = History([torch.ones(2, requires_grad=True) * 3, *range(5)], keep=1)
    assert history[0].tolist() == [3, 3] and history[0].grad_fn is None


def test_an_object_with_no_plain_form_stays_itself():
    thing, cycle = object(), []
    cycle.append(cycle)
    history = History([thing, cycle, *range(9)], keep=1)
    assert history[0] is thing and history[1] is cycle


def test_libraries_take_it_for_a_list():
    history = History(range(10), keep=2)
    assert np.mean(history) == 4.5 and json.dumps(history[-2:]) == "[8, 9]"
    assert pickle.loads(pickle.dumps(history)) == copy.deepcopy(history) == list(range(10))


def test_cap_lists_covers_present_and_later_keys():
    stats = cap_lists(defaultdict(list, loss=[(0, 1.0)]), keep=2)
    stats["return"].extend((step, 0.5) for step in range(20))
    assert [type(value) for value in stats.values()] == [History, History]
    assert stats["loss"] == [(0, 1.0)] and stats["return"][-2:] == [(18, 0.5), (19, 0.5)]


def test_a_full_disk_loses_no_item(problems):
    with full_disk():
        history = History(range(100), keep=5, spill_dir="spill")
        wait_until(lambda: problems)
    assert history == list(range(100))


def test_a_forked_child_does_not_disturb_the_parent():
    history = History(range(100), keep=5)
    if not (pid := os.fork()):
        history.extend("x" * 100)
        os._exit(history != [*range(100), *"x" * 100])
    assert os.waitpid(pid, 0)[1] == 0
    history.extend(range(100, 200))
    assert history == list(range(200))
