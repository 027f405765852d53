"""`hts report`: where it writes, and what it refuses."""

from datetime import date
from pathlib import Path

import pytest

from hts_pipeline.errors import HtsError
from hts_pipeline.home import Home
from hts_pipeline.summaries.report import write_report
from tests.pipeline.support import hts


def test_it_prints_where_it_wrote(built, tmp_path):
    result = hts("report", "--home", built, "--out", tmp_path / "é.html", "--days", 5)
    assert (result.returncode, result.stdout.strip()) == (0, str(tmp_path / "é.html"))
    assert "11 March 2023 to 15 March 2023" in (tmp_path / "é.html").read_text("utf-8")


def test_an_empty_home_is_one_line(tmp_path):
    result = hts("report", "--home", tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "no forecast yet" in result.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("out", "options", "cause"),
    [
        ("sales.csv", {}, "ends in .html"),
        ("absent/report.html", {}, "does not exist"),
        ("report.html", {"days": 0}, "from 1 to"),
        ("report.html", {"until": date(2020, 1, 1)}, "no forecast from 2020-01-01 or before"),
    ],
)
def test_bad_options_name_their_cause(built, tmp_path, out, options, cause):
    with pytest.raises(HtsError, match=cause):
        write_report(Home.at(built), tmp_path / out, **options)


def test_a_section_that_fails_is_left_out_with_a_warning(built, tmp_path, monkeypatch, caplog):
    def fail(*_):
        raise ValueError("a damaged fit")

    monkeypatch.setattr("hts_pipeline.summaries.report.drivers.drivers", fail)
    page = write_report(Home.at(built), tmp_path / "report.html").read_text("utf-8")
    assert 'id="peaks"' in page and 'id="drivers"' not in page
    assert "The report lacks its drivers: a damaged fit" in caplog.text


def test_a_write_that_fails_leaves_the_old_page(built, tmp_path, monkeypatch):
    def fill_the_disk(file, text, encoding):
        file.write_bytes(text[:100].encode(encoding))
        raise OSError("No space left on device")

    out = tmp_path / "report.html"
    out.write_text("old")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_report(Home.at(built), out)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(out, "old")]
