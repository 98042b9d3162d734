import json
import threading

from sacred_guard.storage.joined_files import JoinedFile
from sacred_guard.storage.pieces import Edit, PieceLog, render, scan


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
    assert json.loads(b"".join(log.document())) == expected
    with open(log.path, "rb") as file:
        assert json.loads(b"".join(render(file, scan(file)))) == expected
    assert log.path.read_bytes().count(b"\n") < count / 2


def test_a_file_that_has_outgrown_its_budget_is_not_joined_yet(tmp_path):
    file = JoinedFile(tmp_path, "info.json", lambda: None)
    file.commit([Edit("put", ("best", "value", 0), b"1")])
    assert file.is_behind and file.can_afford_join
    file.join()
    assert json.loads(file.path.read_text()) == {"best": 1} and not file.is_behind
    file.log.size += 10**12
    assert not file.can_afford_join
