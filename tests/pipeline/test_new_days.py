"""A new day must cover the authorities that the home holds."""

import pytest

from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.errors import NotPublishedError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.history import ingest
from tests.pipeline.support import as_source, days, few, sql

SMALL = ("GVL", "HST", "TAL")
HELD, NEW = days("2023-06-25"), days("2023-07-03")


def store(home, source, span):
    run = Run(open_dataset(Home.at(home), source=source), span)
    ingest(run, set(span))
    return run.dataset


@pytest.fixture
def source(tmp_path):
    folder = as_source(few(days("2023-06-01", "2023-06-28"), (*SMALL, "FPL")), tmp_path / "source")
    store(tmp_path, folder, HELD)
    return folder


def test_a_file_of_three_small_authorities_makes_no_day(source, tmp_path, caplog):
    as_source(few(days("2023-07-02", "2023-07-03"), SMALL), tmp_path / "source")
    with pytest.raises(NotPublishedError, match="no complete data for 2023-07-03"):
        store(tmp_path, source, NEW)
    assert "a tenth of this home's load on 2023-07-03" in caplog.text
    dataset = open_dataset(Home.at(tmp_path))
    assert dataset.source.newest_day() == days("2023-06-28").last
    assert dataset.store.newest_day(TABLES.raw) == HELD.last


def test_a_file_that_lacks_only_the_small_ones_does(source, tmp_path):
    demand = few(days("2023-07-02", "2023-07-03"), ("FPL",))
    as_source(demand.with_columns(net_generation_mw=900, interchange_mw=-7), tmp_path / "source")
    assert store(tmp_path, source, NEW).source.newest_day() == NEW.last
    supply = "select distinct net_generation_mw, interchange_mw from demand_raw order by all"
    assert sql(tmp_path, supply).rows() == [(900, -7), (None, None)]
