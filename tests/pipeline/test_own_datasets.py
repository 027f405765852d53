"""A user's own data through the pipeline: any grid, any structure, any source."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from io import StringIO

import numpy as np
import polars as pl
import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from hts_pipeline import build_definitions, forecast
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.own.setup import _grid_of
from hts_pipeline.days import DayRange
from hts_pipeline.errors import HtsError, InputError, NotPublishedError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.location import Location
from hts_pipeline.pipeline.checks import checks_of
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.settings import remember
from tests.pipeline.daemon import Daemon, StubWebhook
from tests.pipeline.own import SHOPS, command, daily, init, meters, monthly, simulated
from tests.pipeline.support import altered, assert_same, build_days, dataset_at, days, snapshot, sql

CROSSED = "region/shop*product"
ZONE = "Europe/Berlin"


def with_price(rows):
    price = np.random.default_rng(1).uniform(1, 2, rows.height)
    return rows.with_columns(pl.col("units") * 4 // price, price=price)


CASES = {
    "monthly": (monthly(), CROSSED, 3, days("2022-12-01", "2023-03-01"), ()),
    "quarters, more than any lookback": (
        simulated(pl.date_range(date(1990, 1, 1), date(2023, 1, 1), "3mo", eager=True), 4),
        "region/shop",
        4,
        days("2022-01-01", "2022-10-01"),
        (),
    ),
    "daily": (
        with_price(daily()),
        "region/shop",
        7,
        days("2023-02-27", "2023-03-04"),
        ("--covariates", "price", "--holidays", "US"),
    ),
    "meters": (
        meters(time_zone=ZONE),
        "region/shop",
        120,
        days("2023-03-25", "2023-03-29"),
        ("--time-zone", ZONE),
    ),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    rows, levels, horizon, span, options = CASES[request.param]
    home = init(tmp_path_factory.mktemp("own") / "home", rows, horizon, *options, levels=levels)
    return build_days(home, span), rows, levels, horizon, options


@pytest.mark.sampled(every=2)
def test_forecasts_add_up_in_the_datas_own_columns(case):
    run, _, _, horizon, _ = case
    keys, published = (
        list(run.tables.keys),
        sql(run.dataset.home.folder, "from published_forecasts"),
    )
    assert published.columns[: len(keys) + 3] == ["origin", "series_id", *keys, "time"]
    assert published.group_by("origin", "series_id").len()["len"].unique().to_list() == [horizon]
    leaves = published.drop_nulls(keys).group_by("origin", "time", "region").agg(pl.sum("forecast"))
    regions = published.filter(
        pl.col("region").is_not_null(), *(pl.col(k).is_null() for k in keys[1:])
    )
    both = regions.join(leaves, on=["origin", "time", "region"])
    assert both.height == regions.height > 0
    np.testing.assert_allclose(both["forecast"], both["forecast_right"], rtol=1e-12)
    assert published["q03"].min() >= 0
    assert not any(
        check.inspect(run).bad_days for check in checks_of(run.dataset) if check.is_blocking
    )


def test_scores_equal_a_recomputation_from_the_source(case):
    run, rows, *_ = case
    home, partitions = run.dataset.home.folder, run.partitions
    actual = rows.group_by(time="date").agg(pl.sum("units"))
    ours = sql(
        home, "select origin, time, forecast from published_forecasts where series_id = 'total'"
    )
    both = partitions.assign(
        ours.join(actual.cast({"time": ours.schema["time"]}), on="time"), "time"
    )
    lead = partitions.frequency.steps(pl.col("time")) - partitions.frequency.steps(pl.col("origin"))
    expected = both.group_by(period="partition_day", lead=(lead - 1) // partitions.steps + 1).agg(
        expected=(pl.col("units") - pl.col("forecast")).abs().mean()
    )
    scores = sql(home, "from forecast_metrics where is_published and series_id = 'total'")
    found = scores.cast({"lead": pl.Int64}).join(expected, on=["period", "lead"])
    assert found.height == scores.height == len(partitions.days(run.days)) * run.leads
    np.testing.assert_allclose(found["mae"], found["expected"], rtol=1e-9)


@pytest.mark.sampled(every=4)
def test_a_day_alone_equals_that_day_in_a_range_whatever_came_later(case, tmp_path):
    run, rows, levels, horizon, options = case
    day = DayRange(*[run.partitions.shift(run.days.last, -1)] * 2)
    later = run.partitions.frequency.steps(pl.col("date")) >= run.partitions.origin(day.last)
    changed = altered(rows, later, pl.col("units") * 5 + 1, "units")
    build_days(init(tmp_path / "alone", changed, horizon, *options, levels=levels), day)
    whole = snapshot(run.dataset.home.folder, day)
    assert whole["forecast_metrics"].height
    assert_same(whole, snapshot(tmp_path / "alone", day))


def test_the_forecast_is_that_of_hts_forecast_from_the_same_origin(tmp_path):
    """Exactly for one model. A home's pooled fit and weights may be some periods old."""
    rows, one = monthly(), {"models": "ensemble", "methods": "bottom_up"}
    options = ("--models", "ensemble,ets", "--methods", "bottom_up")
    build_days(
        init(tmp_path / "home", rows, 3, *options, levels=CROSSED, quick=False), days("2023-03-01")
    )
    ours = sql(tmp_path / "home", "from published_forecasts where origin = '2023-03-01'")
    known = rows.filter(pl.col("date") <= date(2023, 3, 1))
    alone = forecast(known, 3, time="date", value="units", levels=CROSSED, **one).forecasts
    both = alone.rename({"date": "time"}).join(
        ours, on=["region", "shop", "product", "time"], nulls_equal=True
    )
    assert both.height == alone.height
    np.testing.assert_allclose(both["forecast"], both["forecast_right"], rtol=0.01)
    ets = forecast(known, 3, time="date", value="units", levels=CROSSED, **one | {"models": "ets"})
    stored = "from reconciled_forecasts where origin = '2023-03-01' and model = 'ets'"
    np.testing.assert_allclose(
        sql(tmp_path / "home", stored)["forecast"].sort(),
        ets.forecasts["forecast"].sort(),
        rtol=1e-9,
    )


def test_members_come_and_go_and_no_earlier_forecast_knows(tmp_path):
    rows, shop, day = simulated(daily(120)["date"].unique(), 7), pl.col("shop"), pl.col("date")
    rows = rows.filter(
        (shop != "b") | (day >= date(2023, 4, 20)), (shop != "d") | (day < date(2023, 3, 1))
    )
    build_days(home := init(tmp_path / "home", rows), days("2023-04-18", "2023-04-22"))
    members = (
        "select list(distinct shop order by shop) from published_forecasts "
        "where shop notnull and origin = '{}'"
    )
    assert sql(home, members.format("2023-04-19")).item().to_list() == ["a", "c"]
    assert sql(home, members.format("2023-04-20")).item().to_list() == ["a", "b", "c"]
    nodes = {
        row[0]: row[1:]
        for row in sql(home, "select shop, valid_from, valid_to from hierarchy_nodes").rows()
    }
    assert nodes["b"] == (date(2023, 4, 19), None) and nodes["d"][1] < date(2023, 4, 1)
    newcomer = sql(home, "from published_forecasts where shop = 'b' and origin = '2023-04-22'")
    assert (
        newcomer["forecast"].is_between(100, 320).all()
        and (newcomer["q90"] > newcomer["q10"]).all()
    )

    before = init(tmp_path / "before", rows.filter(day < date(2023, 4, 20)))
    build_days(before, days("2023-04-19"))
    assert_same(
        *(snapshot(one, days("2023-04-19")) for one in (home, before)), ["published_forecasts"]
    )


def test_a_fault_is_screened_and_never_scored(tmp_path):
    spoilt = (
        (pl.col("shop") == "a") & (pl.col("product") == "x") & (pl.col("date") == date(2023, 3, 1))
    )
    home = init(tmp_path / "home", altered(monthly(), spoilt, 1e6, "units"), levels=CROSSED)
    build_days(home, days("2023-03-01"))
    ((reported, value),) = sql(
        home, "select reported, value from history_clean where is_imputed"
    ).rows()
    assert reported == 1e6 and 100 < value < 200
    assert sql(home, "select max(forecast) from published_forecasts").item() < 4000
    assert sql(home, "select max(mae) from forecast_metrics").item() < 500


def test_a_later_file_of_a_folder_revises_history_and_scores_but_no_live_forecast(tmp_path):
    (folder := tmp_path / "exports").mkdir()
    rows, march = monthly(), pl.col("date") == date(2023, 3, 1)
    rows.filter(pl.col("date") <= date(2023, 3, 1)).write_csv(folder / "2023-03.csv", separator=";")
    home = init(tmp_path / "home", folder, levels=CROSSED)
    build_days(home, days("2023-03-01"), live=True)
    before = snapshot(home, days("2023-03-01"), without=())
    revised = altered(rows, march, pl.col("units") * 1.04, "units")
    revised.filter(pl.col("date") >= date(2023, 3, 1)).write_parquet(folder / "2023-04.parquet")
    build_days(home, days("2023-04-01"), live=True)
    after = snapshot(home, days("2023-03-01"), without=())
    assert_same(before, after, ["published_forecasts", "base_forecasts"])
    np.testing.assert_allclose(
        after["hierarchy_history"]["value"], before["hierarchy_history"]["value"] * 1.04
    )
    assert not after["forecast_metrics"].equals(before["forecast_metrics"])


def test_models_are_not_judged_on_forecasts_from_before_they_could_see_the_season(tmp_path):
    home = init(tmp_path / "home", monthly(44), 6, levels="region/shop*product")
    build_days(home, days("2023-08-01"))
    assert set(sql(home, "from published_forecasts where origin = '2023-08-01'")["model"]) == {
        "ensemble"
    }


@pytest.mark.parametrize("until", [date(2023, 1, 8), date.max])
def test_a_renamed_series_is_refused_rather_than_counted_twice(until, tmp_path):
    build_days(home := init(tmp_path / "home", daily(20)), days("2023-01-10"))
    renamed = pl.when(pl.col("date") <= until).then(pl.col("shop").replace("d", "z"))
    daily(20).with_columns(renamed.otherwise("shop")).write_parquet(tmp_path / "home.parquet")
    with pytest.raises(InputError, match=r"lost 'region=S/shop=d' and gained 'region=S/shop=z'"):
        build_days(home, days("2023-01-11"))


@pytest.mark.slow
def test_the_commands_serve_a_sqlite_query_with_awkward_names(tmp_path):
    rows = monthly(26).rename({"region": 'Sales "area"', "product": "model"})
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute('create table sales ("Sales ""area""", shop, model, date, units)')
        database.executemany(
            "insert into sales values (?, ?, ?, ?, ?)", rows.cast({"date": pl.String}).rows()
        )
    query = ("--query", "select * from sales where shop not like '%:z'")
    home = init(
        tmp_path / "home",
        f"sqlite:///{tmp_path}/shop.db",
        2,
        *query,
        levels='Sales "area"/shop*model',
    )

    def printed(*arguments):
        return pl.read_csv(
            StringIO(command(*arguments, "--home", home).stdout), try_parse_dates=True
        )

    with time_machine.travel(datetime(2022, 3, 4, tzinfo=UTC)):
        scores = printed("backfill", "--start", "2021-12-01", "--end", "2022-01-01")
        assert {"published", "ensemble"} <= set(scores["model"]) and "total" in scores.columns
        total = printed("run")
        assert total["time"].to_list() == [date(2022, 3, 1), date(2022, 4, 1)]
        assert printed("show", "Total").equals(total)
        assert printed("show", "n/a/x")["forecast"].is_between(80, 170).all()
        status = dict(printed("status").rows())
    assert status["freshness"].startswith("fresh: the newest month, 2022-02-01")
    assert status["tables"] == "in step" and status["history_raw"].startswith("26 months")
    assert set(printed("sql", "select model_key from published_forecasts")["model_key"]) == {
        "x",
        "y",
        None,
    }
    assert "Forecast of units" in Home.at(home).report.read_text()
    with pytest.raises(
        InputError, match=r"No month of this data begins on 2022-01-15\. Try 2022-01-01"
    ):
        printed("backfill", "--start", "2022-01-15", "--end", "2022-02-01")


@pytest.mark.slow
def test_the_schedule_waits_for_a_whole_month_catches_up_and_alerts(tmp_path, httpserver):
    rows, hook, day = monthly(30), StubWebhook(httpserver), pl.col("date")
    home = Home.at(init(tmp_path / "home", rows.filter(day <= date(2022, 2, 1)), levels=CROSSED))
    remember(home, webhook_url=hook.url)

    def tick(now, source):
        source.write_parquet(tmp_path / "home.parquet")
        clock.move_to(datetime.fromisoformat(now).replace(tzinfo=UTC))
        daemon.tick()
        return sorted(one.month for one in live_days(dataset_at(home.folder)))

    with (
        time_machine.travel(datetime(2022, 3, 1, tzinfo=UTC)) as clock,
        open_instance(home) as instance,
    ):
        daemon = Daemon(instance, build_definitions(home))
        assert tick("2022-03-20 01:15", rows.filter(day <= date(2022, 3, 1))) == [2], (
            "March goes on"
        )
        first_shop = (day < date(2022, 3, 1)) | (
            (day == date(2022, 3, 1)) & (pl.col("shop") == "a")
        )
        assert tick("2022-05-02 01:15", rows.filter(first_shop)) == [2], "most shops are late"
        assert any("stale: the newest month, 2022-02-01" in line for line in hook.lines)
        assert tick("2022-05-02 02:15", rows.filter(day <= date(2022, 4, 1))) == [2, 3, 4]
        assert "RESOLVED: stale forecast" in hook.lines
        assert not daemon.requests()


def test_covariates_that_stop_at_the_origin_are_done_without_and_said_so(tmp_path):
    home = init(tmp_path / "home", with_price(daily(30)), 3, "--covariates", "price")
    build_days(home, days("2023-01-28", "2023-01-29"))
    labels = dict(
        sql(home, "select distinct origin::text, covariates from published_forecasts").rows()
    )
    assert (labels["2023-01-28"], labels["2023-01-29"]) == ("known_in_advance", "missing")
    assert sql(
        home, "from base_forecasts where origin = '2023-01-29' and fallback notnull"
    ).is_empty()


def test_a_single_series_and_the_hourly_models_are_served_too(tmp_path):
    hours = pl.datetime_range(datetime(2023, 1, 1), datetime(2023, 1, 25, 23), "1h", eager=True)
    rows = simulated(hours, 24)
    home = init(
        tmp_path / "home",
        rows.filter(shop="a"),
        24,
        "--models",
        "hourly_ets",
        levels="",
        quick=False,
    )
    build_days(home, days("2023-01-25"))
    ours = sql(home, "from published_forecasts where origin = '2023-01-25 23:00'")
    alone = forecast(rows.filter(shop="a"), 24, time="date", value="units", models="hourly_ets")
    np.testing.assert_allclose(
        ours.sort("time")["forecast"], alone.forecasts["forecast"], rtol=0.02
    )
    np.testing.assert_allclose(
        alone.forecasts["forecast"], rows.filter(shop="a")["units"][-24:], rtol=0.12
    )


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (daily().with_columns(pl.col("date").rank("dense")), (), "a schedule needs dates"),
        (daily(3), (), "needs 4 whole days"),
        (daily(), ("--models", "hourly_ets"), "needs hourly data"),
        (daily(), ("--methods", "mint"), "unknown method"),
        (daily(), ("--holidays", "XX"), "No holidays are known"),
        (daily(), ("--query", "select 1"), "needs a database"),
        ("sqlite:///absent.db", ("--query", "select 1"), "no SQLite database"),
        ("sqlite:///absent.db", (), "needs --query"),
    ],
)
def test_what_cannot_be_served_is_named_and_nothing_is_written(rows, options, cause, tmp_path):
    with pytest.raises(HtsError, match=cause):
        init(tmp_path / "home", rows, 3, *options, quick=False)
    assert not (tmp_path / "home").exists()


def test_a_source_of_recent_transactions_cuts_no_stored_total_short(tmp_path):
    rows = daily(70).filter(pl.col("date").dt.weekday() < 6).with_columns(units=10.0)
    home = init(tmp_path / "home", rows, 2, "--sum-by", "week")
    build_days(home, days("2023-02-27"))
    rows.filter(pl.col("date") >= date(2023, 2, 1)).write_parquet(tmp_path / "home.parquet")
    build_days(home, days("2023-02-27"))
    assert set(sql(home, "from history_raw")["reported"]) == {50}


@pytest.mark.slow
def test_a_folders_files_are_judged_together(tmp_path):
    (folder := tmp_path / "exports").mkdir()
    rows = meters(1).with_columns(
        date=pl.date(2023, 1, 1) + pl.duration(days=pl.int_range(96).over("shop"))
    )
    network = rows.group_by("date").agg(pl.sum("units"), shop=pl.lit("Network"))
    rows = pl.concat([rows.drop("region"), network], how="diagonal")
    is_last = pl.col("date") == date(2023, 4, 6)
    rows.filter(~is_last).write_csv(folder / "1.csv")
    home = init(tmp_path / "home", folder, 2, "--subtotals", "drop", levels="shop")
    build_days(home, days("2023-04-05"))
    rows.clear().write_csv(folder / "2.csv")
    rows.filter(is_last).with_columns(pl.col("shop").replace("a", "A")).write_csv(folder / "3.csv")
    for _ in ("beside the old spelling's file", "without it"):
        with pytest.raises(InputError, match="several ways: 'A', 'a'"):
            build_days(home, days("2023-04-06"))
        (folder / "1.csv").unlink(missing_ok=True)
    rows.filter(is_last).write_csv(folder / "3.csv")
    build_days(home, days("2023-04-06"))
    total = "select value from hierarchy_history where shop is null and time = '2023-04-06'"
    assert sql(home, total).item() == pytest.approx(network.filter(is_last)["units"].item())


@pytest.mark.parametrize(
    ("day", "shops"),
    [
        (date(2099, 1, 5), "abcd"),
        (date(2024, 1, 8), "a"),
        (date(2023, 3, 13), "ab"),
        (date(2023, 3, 11), "d"),
    ],
    ids=["future", "mistyped year", "small series only", "closed day"],
)
def test_stray_rows_make_no_new_day(day, shops, tmp_path):
    rows = daily(70).filter(pl.col("date").dt.weekday() < 6)
    home = init(tmp_path / "home", rows)
    stray = SHOPS.filter(pl.col("shop").is_in(list(shops))).with_columns(date=day, units=1.0)
    pl.concat([rows, stray]).write_parquet(tmp_path / "home.parquet")
    assert open_dataset(Home.at(home)).source.newest_day() == date(2023, 3, 10)


def test_a_series_that_leaves_as_another_comes_is_no_rename(tmp_path):
    build_days(home := init(tmp_path / "home", daily(20)), days("2023-01-20"))
    new = pl.DataFrame({"region": "S", "shop": "z", "date": date(2023, 1, 20), "units": 70.0})
    pl.concat([daily(20).filter(pl.col("shop") != "d"), new]).write_parquet(
        tmp_path / "home.parquet"
    )
    build_days(home, days("2023-01-21"))
    assert set(sql(home, "from history_raw")["shop"]) == set("abcdz")


def test_a_home_keeps_its_shape_and_its_kind_of_data(tmp_path, built):
    build_days(home := init(tmp_path / "home", daily(20)), days("2023-01-10"))
    with pytest.raises(InputError, match="other levels"):
        init(home, daily(20), levels="shop")
    with pytest.raises(InputError, match="other levels, values"):
        init(home, daily(20).with_columns(eur=pl.col("units") * 9), 3, "--value", "eur")
    with pytest.raises(InputError, match="or times"):
        init(home, daily(70), 3, "--sum-by", "week")
    with pytest.raises(InputError, match="holds EIA's data"):
        init(built, tmp_path / "home.parquet")
    with pytest.raises(NotPublishedError, match="2023-01-22 to 2023-01-23"):
        build_days(
            init(home, daily(20).filter(pl.col("date") > date(2023, 1, 4))),
            days("2023-01-21", "2023-01-23"),
        )


GRIDS = {
    "quarter ends": pl.date_range(
        date(2019, 2, 1), date(2024, 1, 1), "3mo", eager=True
    ).dt.month_end(),
    "years": pl.date_range(date(2005, 7, 1), date(2024, 1, 1), "1y", eager=True),
    "weeks": pl.date_range(date(2023, 1, 6), date(2024, 1, 1), "1w", eager=True),
    "fortnights": pl.date_range(date(2023, 1, 6), date(2024, 1, 1), "2w", eager=True),
    "working days": (d := pl.date_range(date(2023, 1, 4), date(2023, 4, 1), eager=True)).filter(
        d.dt.weekday() < 6
    ),
    "opening hours": (
        h := pl.datetime_range(
            datetime(2023, 3, 1, 11), datetime(2023, 4, 9), "1h", time_zone=ZONE, eager=True
        )
    ).filter(h.dt.hour().is_between(9, 17) & (h.dt.weekday() < 7)),
    "from noon": pl.datetime_range(
        datetime(2023, 1, 1, 12, 10), datetime(2023, 1, 30), "30m", eager=True
    ),
}


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.sampled(every=4)
def test_each_grid_has_the_partitions_that_dagster_gives_it(name, tmp_path):
    home = init(tmp_path / "home", simulated(GRIDS[name], 4), 2, "--models", "naive", quick=False)
    dataset = dataset_at(home)
    keys = Location(home).partitions.get_partition_keys()[:9]
    assert keys == [str(dataset.partitions.day(number)) for number in range(3, 12)]
    build_days(home, days(keys[-1]), methods=["bottom_up"])
    newest = sql(
        home,
        "select distinct time from published_forecasts "
        "where origin = (select max(origin) from published_forecasts)",
    )
    held = dataset.partitions.assign(GRIDS[name].to_frame("time"), "time")
    following = held.filter(pl.col("partition_day") > date.fromisoformat(keys[-1]))["time"][:2]
    assert sorted(newest["time"]) == following.to_list()


@given(st.sampled_from(list(GRIDS)), st.integers(-300, 300))
def test_partitions_and_steps_are_numbered_both_ways_alike(name, number):
    grid = _grid_of(GRIDS[name].alias("time"), None)
    partitions = Partitions(grid.frequency, grid.first_day)
    day, steps = partitions.day(number), number * partitions.steps + np.arange(partitions.steps)
    rows = partitions.assign(partitions.frequency.stamps(steps).to_frame("time"), "time")
    assert partitions.number(day) == number and set(rows["partition_day"]) == {day}
    assert (
        rows.select(partitions.frequency.steps(pl.col("time"))).to_series().to_list()
        == steps.tolist()
    )
