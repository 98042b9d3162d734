import itertools
import json
import threading
from types import SimpleNamespace

from sacred_guard.storage.changes.pieces import Edit, render, scan
from sacred_guard.storage.files import joined_files
from sacred_guard.storage.files.atomic import overwrite_alike
from sacred_guard.storage.files.joined_files import JoinedFile
from sacred_guard.storage.files.piece_log import PieceLog


def test_compaction_keeps_what_is_committed_while_it_runs(tmp_path):
    log, count = PieceLog(tmp_path / "metrics.log"), 30_000

    def commit_all():
        for number in range(count):
            data = b"%s%d" % (b"," * bool(number), number)
            log.commit([Edit("append", ("loss", "list", 0), data)])

    writer = threading.Thread(target=commit_all)
    writer.start()
    while writer.is_alive():
        log.compact_if_worthwhile()
    log.compact_if_worthwhile()

    expected = {"loss": list(range(count))}
    assert json.loads(b"".join(render(log.reader(), log.snapshot()))) == expected
    with open(log.path, "rb") as file:
        assert json.loads(b"".join(render(file, scan(file)))) == expected
    assert log.path.read_bytes().count(b"\n") < count / 2


def test_a_file_that_has_outgrown_its_budget_is_not_joined_yet(tmp_path):
    file = JoinedFile(tmp_path, "info.json", lambda: None)
    file.log.commit([Edit("put", ("best", "value", 0), b"1")])
    assert file.is_behind and file.is_worth_joining(has_paused=False)
    file.join()
    assert json.loads(file.path.read_text()) == {"best": 1} and not file.is_behind
    file.log.size += 10**12
    assert not file.is_worth_joining(has_paused=False)


def test_quick_beats_join_a_file_once_it_lacks_much_or_logging_has_paused(tmp_path, monkeypatch):
    def beat(digits):
        if digits:
            file.log.commit([Edit("append", ("loss", "list", 0), b"1" * digits)])
        if is_joined := file.is_worth_joining(has_paused=not digits):
            file.join()
        return is_joined

    # No time passes between these beats, and each join takes a millisecond.
    clocks = SimpleNamespace(monotonic=lambda: 0, thread_time=itertools.count(0, 0.001).__next__)
    monkeypatch.setattr(joined_files, "time", clocks)
    file = JoinedFile(tmp_path, "metrics.json", lambda: None)
    assert list(map(beat, [10_000, 100, 100, 900, 100, 0])) == [1, 0, 0, 1, 0, 1]
    assert not all(beat(0) for _ in range(100))  # The time for such joins comes to an end.
    clocks.monotonic = lambda: 10
    assert beat(1)


def test_a_file_is_overwritten_only_by_content_of_its_own_size(tmp_path):
    path = tmp_path / "run.json"
    assert not overwrite_alike(path, b"12:00") and not path.exists()
    path.write_bytes(b"12:00")
    assert overwrite_alike(path, b"12:01") and not overwrite_alike(path, b"12:02:30")
    assert path.read_bytes() == b"12:01"
