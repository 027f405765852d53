"""A new source is one module and one line of the registry."""

import sys
from types import SimpleNamespace

import polars as pl

from hts_pipeline.sources.complete_days import day_of_row
from hts_pipeline.sources.registry import SOURCES
from tests.pipeline.support import build, days, few, sql


def test_a_registered_source_feeds_the_pipeline(tmp_path, monkeypatch):
    span = days("2023-01-02", "2023-01-20")
    rows = few(span).filter(day_of_row().is_in(list(span))).with_columns(from_api=False)
    source = SimpleNamespace(
        address="memory", read=lambda wanted: rows.filter(day_of_row().is_in(list(wanted)))
    )
    module = SimpleNamespace(open_memory=lambda cache, api_url: source)
    monkeypatch.setitem(sys.modules, "hts_pipeline.sources.memory", module)
    monkeypatch.setitem(SOURCES, "memory", "memory:open_memory")

    build(tmp_path, "memory", days("2023-01-20"))
    stored = sql(tmp_path, "from demand_raw")
    assert stored["reported_mw"].sum() == rows["reported_mw"].sum()
    assert sql(tmp_path, "from published_forecasts").filter(pl.col("series_id") == "US48").height
