from datetime import date

import numpy as np
import polars as pl
import pytest

from hts_pipeline.datasets import open_dataset
from hts_pipeline.errors import HtsError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.issued_paths import issued_paths
from tests.pipeline.own import command, init, simulated

LAST = date(2022, 6, 1)
PLAN = "region,shop,launch,end,like\n,a,,2022-07-31,\nW,w,2022-08-01,,d\nW,far,2030-01-01,,\n"


def test_a_home_honours_its_plan_and_a_supplied_model(tmp_path):
    rows = simulated(pl.date_range(date(2021, 1, 1), LAST, "1mo", eager=True), 12)
    new = pl.DataFrame({"region": "N", "shop": "n", "date": date(2022, 9, 1)})
    (plan := tmp_path / "plan.csv").write_text(PLAN)
    model = "statsforecast.WindowAverage(window_size=3)"
    options = ("--life-cycles", plan, "--models", model, "--methods", "bottom_up")
    home = init(tmp_path / "home", pl.concat([rows, new], how="diagonal"), 3, *options, quick=False)
    command("backfill", "--start", LAST, "--end", LAST, "--home", home)
    # What was issued needs the plan no more.
    plan.write_text("shop,end\nmistyped,2022-07-31\n")
    dataset = open_dataset(Home(home))
    published = dataset.store.scan(dataset.tables.published).filter(origin=LAST).collect()

    def of(series):
        return published.filter(series_id=series).sort("time")["forecast"].to_numpy()

    a, b, c, d = rows["units"].to_numpy().reshape(4, -1)[:, -3:].mean(axis=1)
    np.testing.assert_allclose(of("region=N/shop=a"), [a, 0, 0])
    np.testing.assert_allclose(of("region=W"), [0, d, d])
    np.testing.assert_allclose(of("total"), np.array([a, d, d + (a + b) / 2]) + b + c + d)
    assert set(published["model"]) == {model} and "far" not in published["shop"]
    paths = issued_paths(dataset, LAST)
    assert set(paths.hierarchy.ids) == set(published["series_id"])
    assert "2022-08" in command("show", "w", "--home", home).stdout
    with pytest.raises(HtsError, match="'mistyped', which is not in the history"):
        command("run", "--home", home)
