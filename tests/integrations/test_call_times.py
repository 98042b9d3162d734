"""The time of log calls is divided fairly among their lines, however quick the calls are."""

import collections
from types import SimpleNamespace

import pytest

from sacred_guard.integrations import _calls
from sacred_guard.runtime.settings import Settings


@pytest.mark.parametrize("micros", [(61, 62), (7, 990), (3, 44, 150)])
def test_calls_that_take_turns_each_get_their_share(monkeypatch, micros):
    placed = collections.Counter()
    cutter = SimpleNamespace(add_call=lambda label, seconds: placed.update({label: seconds}))
    recording = SimpleNamespace(cutter=cutter, note_call=lambda label, frame: None)
    session = SimpleNamespace(fed=[recording], recording=lambda settings: recording)
    monkeypatch.setattr(_calls, "session", session)
    record = _calls._recorder("Writer", "add", Settings(), has_steps=False)

    def add(each):
        record(each * 1e-6, str(each), None)

    for _ in range(20_000):
        for each in micros:
            add(each)
    assert sorted(placed.values()) == pytest.approx([each * 0.02 for each in micros], rel=0.05)
