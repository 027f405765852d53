"""A forecast's paths are the ones that gave its quantiles, whatever has happened since."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from hts_pipeline.days import DayRange
from hts_pipeline.errors import PathsError
from hts_pipeline.pipeline.issued_paths import issued_paths, paths_of
from hts_pipeline.quantiles import QUANTILES
from tests.pipeline import own
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import altered, as_source, build, build_days, dataset_at, days, during

LAST = SCORED.last
NAIVE = {"models": ["seasonal_naive"], "methods": ["bottom_up"]}


def published(dataset, day, table=None):
    return dataset.store.scan(table or dataset.tables.published, DayRange(day, day)).collect()


def copies(dataset):
    return [dataset.store.scan(twin).collect().height for twin in dataset.tables.revised.values()]


def test_numpy_finds_the_published_quantiles_in_paths_that_add_up(built):
    dataset = dataset_at(built)
    paths, rows = issued_paths(dataset, LAST), published(dataset, LAST).sort("hour_ending")
    for code, values in zip(paths.hierarchy.ids, paths.values, strict=True):
        expected = rows.filter(series_id=code).select(f"{name}_mw" for name in QUANTILES)
        found = np.quantile(values, list(QUANTILES.values()), axis=1, method="weibull")
        np.testing.assert_allclose(found.T, expected, rtol=1e-12)
    leaves = paths.values[paths.hierarchy.n_uppers :]
    np.testing.assert_allclose(leaves.sum(axis=0), paths.values[0], rtol=1e-12)
    assert copies(dataset) == [0, 0]


@pytest.mark.slow
def test_they_outlast_revisions_reissues_and_other_settings(demand, source, home, tmp_path):
    live = days("2023-03-16")
    build(home, source, live, live=True)
    asked = [date(2023, 3, 12), LAST, live.last]
    before = {one.day: one.values for one in paths_of(dataset_at(home), asked)}

    higher = altered(demand, during(days("2023-03-03", "2023-03-09")), pl.col("reported_mw") * 1.04)
    revised = as_source(higher, tmp_path / "revised")
    build(home, revised, days("2023-03-08"), methods=["ols"], placements={"NEW": "NW"}, horizon=99)
    before[date(2023, 3, 8)] = issued_paths(dataset_at(home), date(2023, 3, 8)).values
    build(home, source, live, reissue=True)

    dataset = dataset_at(home)
    assert all(copies(dataset))
    assert before[date(2023, 3, 8)].shape[1] == 99
    for day, values in before.items():
        np.testing.assert_array_equal(issued_paths(dataset, day, original=True).values, values)
    assert not np.array_equal(issued_paths(dataset, live.last).values, before[live.last])


def test_paths_that_would_differ_are_refused_until_a_reissue(home, source):
    dataset, day = dataset_at(home), days("2023-03-10")
    store, tables, expected = dataset.store, dataset.tables, issued_paths(dataset, LAST).values
    # As the first release left it.
    rows = published(dataset, LAST).with_columns(path_recipe=pl.lit(None, pl.String))
    store.replace_days(tables.published, rows, [LAST])
    np.testing.assert_array_equal(issued_paths(dataset, LAST).values, expected)

    rows = store.scan(tables.history, day).with_columns(pl.col("demand_mw") * 1.01).collect()
    store.replace_days(tables.history, rows, list(day))
    with pytest.raises(PathsError, match=f"earlier version .* --start {LAST} .* --reissue"):
        issued_paths(dataset, LAST)
    build(home, source, DayRange(LAST, LAST), reissue=True)
    assert not np.array_equal(issued_paths(dataset_at(home), LAST).values, expected)


@pytest.mark.slow
def test_own_paths_outlast_a_revision_a_newcomer_and_another_seed(tmp_path):
    rows, span = own.monthly(), days("2023-03-01", "2023-04-01")
    doubted = (pl.col("date") == span.last) & (pl.col("shop") == "a")
    rows = altered(rows, doubted, pl.col("units") * 4, "units")
    home = own.init(tmp_path / "home", rows, levels="region/shop*product")
    build_days(home, span, **NAIVE)
    before = list(paths_of(dataset_at(home), [span.first, span.last]))
    assert "reported" in published(dataset_at(home), span.last)["path_recipe"].max()

    newcomer = rows.filter(shop="c").with_columns(shop=pl.lit("aa"))
    rows = altered(rows, pl.col("date") > date(2022, 8, 1), pl.col("units") + 9, "units")
    rows.vstack(newcomer).write_parquet(home.with_suffix(".parquet"))
    described = dataset_at(home).settings.dataset.model_copy(update={"seed": 5})
    build_days(home, days("2023-02-01"), **NAIVE, dataset=described)

    dataset = dataset_at(home)
    assert all(copies(dataset))
    for one in before:
        np.testing.assert_array_equal(issued_paths(dataset, one.day).values, one.values)

    # Once every forecast that read them is replaced, the copies go.
    build_days(home, days("2022-08-01", "2023-04-01"), **NAIVE)
    kept = dataset.store.scan(dataset.tables.revised["hierarchy_history"]).collect()
    assert not (kept["time"] >= date(2022, 8, 1)).any()
