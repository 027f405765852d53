"""Tomorrow's scores, against SQL on the forecasts themselves."""

import re
import sys
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal
from pytest import approx

from benchmarks import accuracy
from hts_pipeline.cli.pipeline_output import emit_scores
from hts_pipeline.days import start_of
from hts_pipeline.summaries.scores import read_scores
from hts_pipeline.summaries.tomorrow import OperatorComparison, daily_metadata
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import build, dataset_at, days, sql


def tomorrows(home, span=SCORED, delay="975 minute", hour=0):
    """Each scored hour, from the forecast that went out on the local day before it."""
    return sql(
        home,
        f"""select
            series_id, n.level, hour_ending, demand_mw, q03_mw, q97_mw,
            (hour_ending - interval {hour + 1} hour)::date as day,
            abs(forecast_mw - demand_mw) as error, error / demand_mw as ours,
            abs(operator_forecast_mw / demand_mw - 1) as theirs
        from published_forecasts
        join hierarchy_demand using (series_id, hour_ending)
        join hierarchy_nodes n using (series_id)
        left join demand_raw using (series_id, hour_ending)
        where imputed_share < 0.1 and day between '{span.first}' and '{span.last}'
        and timezone(time_zone, hour_ending - interval 1 hour)::date
            = timezone(time_zone, origin + interval {delay})::date + 1""",
    )


def assert_tomorrow_is_scored(home, hours):
    keys = ["day", "series_id"]
    stored = sql(
        home,
        """select day, series_id, sum(tomorrow_hours)::int as hours,
        sum(tomorrow_mape * tomorrow_hours) / sum(tomorrow_hours) as mape
        from forecast_metrics where tomorrow_hours > 0 group by all""",
    )
    expected = hours.group_by(keys).agg(hours=pl.len(), mape=pl.mean("ours"))
    assert expected.height > 10
    assert_frame_equal(stored.sort(keys), expected.sort(keys), check_dtypes=False, rel_tol=1e-9)


def test_every_hour_is_scored_once_across_the_clock_change(built):
    hours = tomorrows(built)
    assert_tomorrow_is_scored(built, hours)
    first_lead = "select sum(hours) from forecast_metrics where is_published and lead_day = 1"
    assert hours.height == sql(built, first_lead).item()


def test_an_issue_in_the_night_gives_each_coast_its_own_tomorrow(source, tmp_path):
    span = days("2023-03-12", "2023-03-13")
    build(tmp_path, source, span, issue_time="06:30", models=["seasonal_naive"])
    assert_tomorrow_is_scored(tmp_path, tomorrows(tmp_path, span, "390 minute"))
    ends = "select series_id, lead_day from forecast_metrics where tomorrow_peak_error != 0"
    ends = dict(sql(tmp_path, ends).rows())
    assert (ends["CISO"], ends["PJM"]) == (2, 3)


def test_a_forecast_that_ends_during_tomorrow_has_no_such_score(source, tmp_path, capsys):
    day = days("2023-03-15")
    run = build(tmp_path, source, day, horizon=48, models=["seasonal_naive"])
    assert sql(tmp_path, "from forecast_metrics where tomorrow_hours > 0").is_empty()
    emit_scores(run.dataset, day)
    out, said = capsys.readouterr()
    assert "tomorrow" not in out and "has no scores" in said


def test_the_printed_headline_and_the_uis(built, capsys, monkeypatch):
    hours, dataset = tomorrows(built), dataset_at(built)
    series = hours.group_by("level", "series_id").agg(pl.mean("ours"))
    compared = hours.drop_nulls("theirs").group_by("series_id").agg(pl.mean("ours", "theirs"))
    ratios = compared["ours"] / compared["theirs"]
    peaks = sql(
        built,
        """select avg(abs(peak_mw / actual - 1)) from published_daily join (
            select timezone('America/New_York', hour_ending - interval 1 hour)::date as local_day,
            max(demand_mw) as actual from hierarchy_demand where series_id = 'US48' group by all
            having max(imputed_share) < 0.1
        ) using (local_day)
        where series_id = 'US48' and local_day = origin::date + 1
        and local_day between '2023-03-04' and '2023-03-14'""",
    )

    emit_scores(dataset, SCORED)
    out, said = capsys.readouterr()
    printed = pl.read_csv(out.encode())
    assert printed.columns == ["model", "method", "national", "region", "authority", "hours"]
    rows = {row["method"].removeprefix("tomorrow: "): row for row in printed.rows(named=True)}
    assert next(iter(rows)) == "tomorrow" and rows["MAPE %"]["hours"] == hours.height
    for level, mape in series.group_by("level").agg(pl.mean("ours")).rows():
        assert rows["MAPE %"][level] == approx(100 * mape)
    assert rows["peak error %"]["national"] == approx(100 * peaks.item())
    ratio = ratios.product() ** (1 / len(ratios))
    assert rows["ratio to operators"]["authority"] == approx(ratio)
    assert f"{ratio:.2f} times" in said and f"{(ratios < 1).sum()} of 6 beaten" in said
    manual = (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8")
    query = re.search(r"select geomean[^`]+", manual)[0]
    assert sql(built, query).row(0) == (approx(ratio), (ratios < 1).sum(), 6)

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    emit_scores(dataset, SCORED)
    assert capsys.readouterr().out.splitlines()[1].startswith("MAPE %")

    shown = daily_metadata(read_scores(dataset, SCORED).filter("is_published").collect())
    nation = hours.filter(series_id="US48", day=SCORED.last)["ours"].mean()
    assert shown[SCORED.last]["national_tomorrow_mape_pct"] == approx(100 * nation)
    count = hours.filter(day=SCORED.last).drop_nulls("theirs")["series_id"].n_unique()
    assert f"of {count} beaten" in shown[SCORED.last]["accuracy_tomorrow"]


def test_operators_with_few_hours_or_no_error_are_not_compared():
    scores = pl.DataFrame(
        {
            "series_id": ["A", "A", "B", "copies", "brief", "unscored"],
            "tomorrow_operator_hours": [19, 5, 24, 24, 5, None],
            "tomorrow_mape_on_operator_hours": [0.01, 0.058, 0.08, 0.02, 0.01, None],
            "tomorrow_operator_mape": [0.04, 0.04, 0.01, 0.0, 0.09, None],
        }
    )
    versus = OperatorComparison.of(scores)
    assert (versus.ratio, versus.beaten, versus.compared) == (approx(2), 1, 2)
    assert OperatorComparison.of(scores.tail(1)) is None


def test_the_benchmark_reads_the_same_hours(built, capsys):
    keys = ["series_id", "hour_ending"]
    expected = tomorrows(built).select(
        *keys,
        "error",
        above_q97=pl.col("demand_mw") > pl.col("q97_mw"),
        below_q03=pl.col("demand_mw") < pl.col("q03_mw"),
    )
    found = accuracy.tomorrows_hours(dataset_at(built), SCORED)
    assert_frame_equal(found.select(expected.columns).sort(keys), expected.sort(keys))
    assert set(found["season"]) == {"Mar-May"}
    with pl.Config():
        accuracy.main(built, 2023, start_of(SCORED.first), start_of(SCORED.last), against=built)
    above = 100 * found.filter(level="authority")["above_q97"].mean()
    assert re.search(rf"above_q97 .*Mar-May.* {above:.3f} ", capsys.readouterr().out)
