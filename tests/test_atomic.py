"""A file is replaced whole or not at all."""

import pytest

from hts_pipeline.atomic import atomic_write
from hts_pipeline.home import Home
from hts_pipeline.settings import remember


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    file = tmp_path / "note.json"
    file.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(file) as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(file, "old")]


def test_two_writers_do_not_share_a_draft(tmp_path):
    file = tmp_path / "note.json"
    with atomic_write(file) as slow:
        slow.write_text("slow")
        with atomic_write(file) as quick:
            quick.write_text("quick")
        assert file.read_text() == "quick"
    assert file.read_text() == "slow"


def test_linked_settings_stay_linked(tmp_path):
    managed, home = tmp_path / "managed.toml", Home(tmp_path)
    managed.write_text("horizon = 48\n")
    home.settings_file.symlink_to(managed)
    remember(home, simulated=True)
    assert home.settings_file.is_symlink()
    assert managed.read_text() == "horizon = 48\nsimulated = true\n"
