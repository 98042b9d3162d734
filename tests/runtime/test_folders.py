import stat
import tempfile
from pathlib import Path

from support import execute

from sacred_guard.runtime.folders import make_folder, make_private_folder, remove_folder


def test_git_ignores_the_fallback_folder_which_goes_with_its_last_content():
    execute("git", "init", "--quiet")
    first, second = make_folder(Path("guard-runs/a")), make_folder(Path("guard-runs/b"))
    (second / "journal").touch()
    remove_folder(first)
    assert execute("git", "status", "--porcelain").stdout == ""
    (second / "journal").unlink()
    remove_folder(second)
    assert not Path("guard-runs").exists()


def test_a_temporary_folder_is_private_even_if_its_name_was_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert make_private_folder("free") == make_private_folder("free") == tmp_path / "free"
    Path("open").mkdir()
    Path("open").chmod(0o777)
    Path("link").symlink_to("free")
    for name in ("free", "open", "link"):
        assert make_private_folder(name).lstat().st_mode == stat.S_IFDIR | 0o700
