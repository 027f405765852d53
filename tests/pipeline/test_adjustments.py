"""`hts adjust`: what is shown, what is kept on record, and what is scored."""

import io
import shutil
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
import time_machine
from numpy.testing import assert_allclose

from hts_pipeline import InputError
from hts_pipeline.datasets import open_dataset
from hts_pipeline.errors import HtsError, PathsError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.adjustments.effects import Adjustment, effects
from hts_pipeline.pipeline.adjustments.time_spans import format_times, span_of
from hts_pipeline.pipeline.steps import adjust as step
from hts_pipeline.pipeline.steps.blend import blend_shift
from tests.pipeline import own
from tests.pipeline.support import assert_same, build, build_days, dataset_at, days, snapshot, sql

SALES = own.simulated(own.monthly(30)["date"].unique().sort(), 12, own.SHOPS[:3])
A = "region=N/shop=a"


def hts(home, line):
    return pl.read_csv(io.StringIO(own.command(*line.split(), "--home", home).stdout))


def adjust(home, line):
    return hts(home, f"adjust {line} --reason why --by Kim")


def months(home, first, last=None):
    build_days(home, days(f"2022-{first:02}-01", f"2022-{last or first:02}-01"))


@pytest.fixture(scope="module")
def january(tmp_path_factory):
    """The shops' home, with its forecast for February to April 2022."""
    home = tmp_path_factory.mktemp("adjusted") / "home"
    own.init(home, SALES, 3, "--models", "seasonal_naive", "--methods", "bottom_up", quick=False)
    months(home, 1)
    return home


@pytest.fixture
def shops(january, tmp_path):
    return shutil.copytree(january, tmp_path / "home")


def test_demand_moves_on_the_local_clock_and_adds_up(home, monkeypatch):
    before = snapshot(home)
    adjust(home, "CISO --start 2023-03-17 --end 2023-03-17 --add 1000")
    moved = sql(
        home,
        "select series_id, count(*), min(hour_ending), avg(a.forecast_mw - p.forecast_mw), "
        "avg(a.q10_mw - p.q10_mw) from adjusted_forecasts a join published_forecasts p "
        "using (origin, series_id, hour_ending) where a.forecast_mw != p.forecast_mw "
        "or a.q90_mw != p.q90_mw group by all order by all",
    )
    first, by = datetime(2023, 3, 17, 8, tzinfo=UTC), pytest.approx(1000)
    assert moved.rows() == [(code, 24, first, by, by) for code in ("CAL", "CISO", "US48")]
    daily = hts(home, "show CISO --daily").filter(local_day="2023-03-17")
    published = before["published_daily"].filter(series_id="CISO", local_day=date(2023, 3, 17))[-1]
    assert daily["peak_q90_mw"][0] == pytest.approx(published["peak_q90_mw"][0] + 1000)
    assert_same(before, snapshot(home), ["published_forecasts", "published_daily"])

    def no_paths(*_):
        raise PathsError("gone")

    monkeypatch.setattr(step, "paths_of", no_paths)
    adjust(home, "CISO --start 2023-03-17 --end 2023-03-17 --add 1")
    again = hts(home, "show CISO --daily").filter(local_day="2023-03-17")
    assert again["energy_q10_mwh"][0] == pytest.approx(daily["energy_q10_mwh"][0] + 24)


def test_scores_count_only_what_stood_before_a_value_was_known(shops):
    adjust(shops, "a --start 2021-01 --add 10")
    months(shops, 2)
    record = snapshot(shops)
    hts(shops, "adjust --revoke 1")
    assert "untouched_forecast" not in hts(shops, "show a")
    assert sql(shops, "from superseded_adjusted_forecasts").height == 6 * 3
    months(shops, 1, 3)
    months_on = snapshot(shops)
    first = record["adjusted_forecasts"].filter(origin=date(2022, 1, 1))
    assert months_on["adjusted_forecasts"].equals(first)

    scores = months_on["forecast_metrics"].drop_nulls("adjusted_mae")
    assert set(scores["series_id"]) == {A, "region=N", "total"}
    scores = scores.filter(series_id=A)
    assert scores["period", "lead"].rows() == [(date(2022, 2, 1), 1), (date(2022, 3, 1), 2)]
    errors = (
        first.filter(series_id=A)["untouched_forecast"][:2] - SALES["units"][25:27]
    ).to_numpy()
    assert_allclose(
        scores["adjusted_mae", "untouched_mae"].to_numpy().T, np.abs([errors + 10, errors])
    )
    listed = hts(shops, "adjust --list").row(0, named=True)
    assert (listed["steps"], listed["made_by"], listed["is_replay"]) == (2, "Kim", True)
    assert listed["mae"] == pytest.approx(abs(errors + 10).mean())


def test_an_adjustment_is_named_only_for_the_series_that_it_moves(shops):
    adjust(shops, "a --add 10")
    for series, is_named in {"a": True, "total": True, "b": False}.items():
        assert ("ADJUSTED" in own.command("show", series, "--home", shops).stderr) == is_named


def test_what_has_passed_by_the_clock_is_shown_but_not_scored(shops):
    untouched = hts(shops, "show a")["forecast"].to_numpy()
    with time_machine.travel(datetime(2022, 3, 5, tzinfo=UTC)):
        adjust(shops, "a --scale 2")
        assert_allclose(hts(shops, "show a")["forecast"], 2 * untouched)
    with time_machine.travel(datetime(2022, 4, 5, tzinfo=UTC)):
        hts(shops, "adjust --revoke 1")
    assert_allclose(hts(shops, "show a")["forecast"], untouched)
    rows = sql(shops, f"from adjusted_forecasts where series_id = '{A}' order by time")
    assert_allclose(rows["scored_forecast"], untouched * [1, 2, 1])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("a --end 2021-12 --add 1", "That is history"),
        ("a --start soon --add 1", "--start must be like"),
        ("a --start 2022-04 --end 2022-03 --add 1", "No period"),
        ("a --add 1 --set 2", "Give one of --add, --set"),
        ("a --set -1", "never negative"),
        ("a --add nan", "must be a number"),
        ("a --bad", "--bad needs --start and --end"),
    ],
)
def test_a_mistake_is_named_and_not_kept(january, line, said):
    with pytest.raises(InputError, match=said):
        adjust(january, line)
    assert sql(january, "from adjustments").is_empty()


def test_a_contradiction_beyond_the_horizon_is_refused(shops):
    adjust(shops, "total --start 2023-06 --end 2023-06 --set 50")
    with pytest.raises(InputError, match=f"at 2023-06-01: #1, set 50 at total; #2, set 60 at {A}"):
        adjust(shops, "a --start 2023-01 --set 60")


def test_repair_rebuilds_the_adjusted_forecast_but_never_drops_an_entry(shops):
    adjust(shops, "N --set 100")
    before = snapshot(shops)
    next((shops / "tables/adjusted_forecasts").glob("*/*.parquet")).write_bytes(b"")
    own.command("repair", "--home", shops)
    assert_same(before, snapshot(shops))
    next((shops / "tables/adjustments").glob("*.parquet")).write_bytes(b"")
    with pytest.raises(HtsError, match="cannot be made again as they were: adjustments\\."):
        own.command("repair", "--home", shops)


def test_marked_history_is_imputed_until_the_mark_is_revoked(shops):
    before = snapshot(shops)
    adjust(shops, "N --start 2021-05 --end 2022-01 --bad")  # Long enough to pass for their end.
    months(shops, 1)
    marked = sql(shops, "from history_clean where reason = 'marked_bad'")
    assert marked["shop"].sort().to_list() == ["a"] * 9 + ["b"] * 9
    assert marked["is_imputed"].all()
    assert ((marked["value"] / marked["reported"] - 1).abs().is_between(1e-9, 0.9)).all()
    hts(shops, "adjust --revoke 1")
    months(shops, 1)
    assert_same(before, snapshot(shops), ["history_clean", "hierarchy_history"])


@pytest.mark.slow
def test_an_outside_forecast_earns_its_weight_from_what_each_origin_had(shops, tmp_path):
    truth = SALES.filter(shop="a").select("region", "shop", "date", forecast="units")
    truth.write_csv(tmp_path / "vendor.csv")
    hts(shops, f"adjust --forecast {tmp_path / 'vendor.csv'}")
    alone = shutil.copytree(shops, tmp_path / "alone")
    months(shops, 2, 5)
    rows = sql(
        shops,
        f"select origin, b.forecast as blend, n.forecast as naive, time from base_forecasts b join "
        f"base_forecasts n using (origin, series_id, time) where series_id = '{A}' and "
        "b.model = 'outside_blend' and n.model != b.model and time = origin + interval 1 month "
        "and origin >= '2022-01-01' order by origin",
    ).join(truth, left_on="time", right_on="date", maintain_order="left")
    weights = (rows["blend"] - rows["naive"]) / (rows["forecast"] - rows["naive"])
    assert weights[:2].to_list() == [0, 0]  # The first forecast to have it is February's.
    assert 0 < weights[2] <= 1 / 3 + 1e-9 < weights[4] <= 3 / 5 + 1e-9
    scores = sql(shops, "select period, lead, outside_mae from forecast_metrics order by all")
    assert scores.drop_nulls().row(0) == (date(2022, 3, 1), 1, 0)
    assert hts(shops, "adjust --list")["steps", "mae"].row(0) == (6, 0)
    assert own.command("explain", "a", "--home", shops).stdout.count("outside forecast") == 2
    months(alone, 5)
    may = days("2022-05-01")
    assert_same(snapshot(shops, may), snapshot(alone, may), ["published_forecasts"])


def test_the_pull_is_least_squares_shrunk_and_no_slip_gets_through():
    gaps = np.tile([[[2.0], [-4.0]]], (3, 1, 1))
    errors = gaps * [[[0.5]], [[-1]], [[1]]]
    assert_allclose(blend_shift(np.array([[4.0], [4], [4000]]), gaps, errors)[:, 0], [1, 0, 4])


def test_a_fading_change_gives_way_as_the_model_sees_it(built):
    dataset, made = dataset_at(built), date(2023, 3, 1)
    start = dataset.partitions.origin(made) + 24
    lasting = [Adjustment(1, "PJM", "add", 900, start, 10**9, 3, made, None, 0, 10**9)]
    found = (effects(dataset, lasting, date(2023, 3, day), 96) for day in range(1, 6))
    assert_allclose([sum(one.amount for one in some) for some in found], [900, 900, 600, 300, 0])


@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        ("2023-03-12", "2023-03-12", "2023-03-12 01:00 CST", "2023-03-13 00:00 CDT"),
        ("2023-07-01 14:00", "2023-07-01 18:00", "2023-07-01 15:00 CDT", "2023-07-01 18:00 CDT"),
        ("2023-11-05 01:00", "2023-11-05 01:30", "2023-11-05 01:00 CST", "2023-11-05 02:00 CST"),
        ("2023-07-01T19:00Z", "2023-07", "2023-07-01 15:00 CDT", "2023-08-01 00:00 CDT"),
    ],
)
def test_times_are_on_the_series_clock(built, start, end, first, last):
    dataset = open_dataset(Home.at(built))
    stamps = dataset.partitions.frequency.stamps(span_of(dataset, start, end, "America/Chicago"))
    assert format_times(dataset, stamps, "America/Chicago").to_list() == [first, last]


@pytest.mark.slow
def test_marked_demand_is_imputed_and_left_out_of_the_scores(home, source):
    adjust(home, "PJM --start 2023-03-14 --end 2023-03-14 --bad")
    build(home, source, days("2023-03-15"))
    marked = sql(home, "from demand_clean where reason = 'marked_bad' and is_imputed")
    assert marked.height == 24
    assert_allclose(marked["demand_mw"], marked["reported_mw"], rtol=0.2)
    scored = (
        "select max(hours) from forecast_metrics where series_id = 'PJM' and day = '2023-03-14'"
    )
    assert sql(home, scored).item() == 4
