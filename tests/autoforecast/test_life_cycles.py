from datetime import date

import numpy as np
import polars as pl
import pytest

from hts_pipeline import InputError, forecast
from tests.autoforecast.samples import assert_adds_up, months, shops
from tests.autoforecast.test_command import hts

QUICK = {"levels": "area/shop", "models": "ets", "methods": "wls_var"}
DATA, AHEAD = shops(months(48)), months(52)[48:]


def planned(*rows, data=DATA, **options):
    plan = pl.DataFrame(list(rows), infer_schema_length=None)
    return forecast(data, 4, life_cycles=plan, **QUICK | options)


def of(result, **keys):
    return result.forecasts.filter(**keys)["forecast"].to_numpy()


def test_launches_and_ends_are_honoured_in_every_path():
    free = forecast(DATA, 4, **QUICK)
    result = planned(
        {"shop": "a", "end": "2019-02-10"},
        {"shop": "n", "launch": "2019-02-20", "like": "a", "scale": 2},
        {"area": "west", "shop": "w", "launch": "2019-01-01", "like": "c"},
        {"area": "north", "shop": "s", "launch": "2019-04-01"},
    )
    a, b, c = (of(free, shop=shop) for shop in "abc")
    np.testing.assert_allclose(of(result, shop="a"), a * [1, 1, 0, 0])
    np.testing.assert_allclose(of(result, area="north", shop="n"), a * [0, 2, 2, 2])
    np.testing.assert_allclose(of(result, shop="w"), c)
    np.testing.assert_allclose(of(result, shop="s"), (a + b) / 2 * [0, 0, 0, 1])
    assert_adds_up(result.forecasts)
    assert_adds_up(result.paths.filter(path=7).rename({"value": "forecast"}))
    assert (result.paths.filter(shop="a", ds=AHEAD[2])["value"] == 0).all()
    new = result.forecasts.filter(shop="w")
    assert (new["q90"] > 2 * new["q10"]).all()


def test_rows_wholly_in_the_future_announce_an_item_that_needs_no_covariates():
    past = DATA.with_columns(price=pl.Series(np.random.default_rng(0).random(DATA.height)))
    ahead = shops(AHEAD).with_columns(y=None, price=0.5)
    # Shop b ends, and so has no rows for later periods.
    ahead = ahead.filter((pl.col("shop") != "b") | (pl.col("ds") == AHEAD[0]))
    new = pl.DataFrame({"area": "south", "shop": "n", "ds": AHEAD[2:]})
    data = pl.concat([past, ahead, new], how="diagonal_relaxed")
    result = planned({"shop": "b", "end": AHEAD[0]}, data=data, covariates="price", total=2000)
    assert list(of(result, shop="n") > 0) == [False, False, True, True]
    assert list(of(result, shop="b") > 0) == [True, False, False, False]
    assert result.forecasts.drop_nulls("shop")["forecast"].sum() == pytest.approx(2000)


def test_a_successor_takes_the_size_of_an_item_that_has_ended():
    data = DATA.filter((pl.col("shop") != "a") | (pl.col("ds") < date(2018, 1, 1)))
    result = planned({"shop": "n", "launch": AHEAD[0], "like": "a"}, data=data)
    np.testing.assert_allclose(of(result, shop="n"), of(result, shop="b") / 2, rtol=0.03)


def test_a_new_store_gets_every_item_of_its_like(tmp_path):
    data = pl.concat(DATA.with_columns(store=pl.lit(n), y=pl.col("y") * n) for n in (1, 2))
    data = data.with_columns(pl.col("shop").replace("b", "2"))  # The label of a store too.
    data.write_parquet(tmp_path / "in.parquet")
    (tmp_path / "plan.csv").write_text("Store;Launch;Like;Note\nairport;2019-02;2;small\n")
    hts(
        f"hts forecast {tmp_path}/in.parquet --levels area/shop*store --horizon 2 --models ets "
        f"--life-cycles {tmp_path}/plan.csv --out {tmp_path}/out.parquet --report {tmp_path}/r.html"
    )
    rows = pl.read_parquet(tmp_path / "out.parquet")
    new, old = (rows.filter(store=store)["forecast"].to_numpy() for store in ("airport", "2"))
    np.testing.assert_allclose(new, old * np.tile([0, 1], 6))


def test_new_items_intervals_cover_what_their_siblings_suggest():
    random, groups = np.random.default_rng(0), 150
    sizes = random.lognormal(4 + random.normal(size=(groups, 1)), 0.6, (groups, 4))
    values = sizes[..., None] * random.normal(1, 0.1, (groups, 4, 13))
    values[:, 3, :12], truth = np.nan, values[:, 3, 12].copy()
    values[..., 12] = np.nan
    area, shop, step = np.indices(values.shape).reshape(3, -1)
    data = pl.DataFrame({"area": area, "shop": shop, "ds": step, "y": values.ravel()})
    new = forecast(data, 1, **QUICK | {"models": "naive"}).forecasts.filter(shop=3).sort("area")
    assert 0.72 < pl.Series(truth).is_between(new["q10"], new["q90"]).mean() < 0.92


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"shop": "x", "end": "2019-02-01"}, "'x', which is not in the history"),
        ({"shop": "x", "launch": "2019-02-01"}, "all its keys or a series that it is like"),
        ({"shop": "x", "launch": "2019-02-01", "like": "y"}, "like 'y', which has no history"),
        ({"area": "North", "shop": "x", "launch": "2019-02-01"}, "the history 'north'"),
        ({"shop": "a", "launch": "2019-04-01", "end": "2019-01-01"}, "ends before its launch"),
        ({"shops": "a", "end": "2019-01-01"}, "have the columns 'shops'"),
    ],
)
def test_mistakes_are_named(row, message):
    with pytest.raises(InputError, match=message):
        planned(row)
