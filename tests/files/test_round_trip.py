import polars as pl

from hts_pipeline.cli.output import emit
from hts_pipeline.files import TEXT, read_table


def test_ids_that_look_like_formulas_are_written_safely_and_read_back(tmp_path):
    ids = pl.DataFrame({"id": ["=1+1", "-A", "@home", "'quoted", "-5", "Zürich"]})
    emit(ids, tmp_path / "ids.csv")
    assert (tmp_path / "ids.csv").read_text("utf-8").splitlines()[1] == "'=1+1"
    assert read_table(tmp_path / "ids.csv", {"id": TEXT}).equals(ids)
