"""`hts paths`, `hts chance` and their alerts, on homes."""

from datetime import date
from io import StringIO

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import HOUR
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration import alerts
from hts_pipeline.orchestration.chance_alerts import review_chances
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.pipeline.revisions import keep_replaced
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import remember
from hts_pipeline.summaries.chances import monthly_peak_chances
from tests.pipeline import own
from tests.pipeline.daemon import StubWebhook
from tests.pipeline.support import QUICK, build_days, dataset_at, days, sql
from tests.pipeline.support import hts as run_hts

# Texas moves its clocks on the 12th.
DAY = date(2023, 3, 10)
LOCAL_DAY = (pl.col("hour_ending").dt.convert_time_zone("America/Chicago") - HOUR).dt.date()


def printed(*arguments):
    return pl.read_csv(StringIO(own.command(*arguments).stdout), try_parse_dates=True)


def test_the_chance_is_that_of_the_exported_paths_and_the_known_hours_by_local_day(built):
    paths = printed("paths", "ERCOT", "--day", DAY, "--home", built)
    known = sql(built, "select * from hierarchy_demand where series_id = 'ERCO'").filter(
        pl.col("hour_ending") <= paths["origin"][0], date(2023, 3, 1) <= LOCAL_DAY, imputed_share=0
    )
    hours = pl.concat(
        [paths, known.join(paths.select("path").unique(), how="cross")], how="diagonal_relaxed"
    )
    peaks = hours.group_by("path", day=LOCAL_DAY).agg(pl.max("demand_mw")).sort("day")
    is_record = pl.col("demand_mw") == pl.col("demand_mw").cum_max().over("path")
    shares = dict(peaks.group_by("day").agg(pl.col("demand_mw").gt(45_000).mean()).rows())
    records = dict(peaks.with_columns(x=is_record).group_by("day").agg(pl.mean("x")).rows())

    asked = ("chance", "ERCOT", "--day", DAY, "--home", built)
    above = printed(*asked, "--above", 45_000)
    top = printed(*asked, "--top", 1, "--since", "2023-03-01")
    assert top["day"].to_list() == list(days("2023-03-10", "2023-03-13"))
    for found, expected in (above, shares), (top, records):
        wanted = [expected[day] for day in found["day"]]
        np.testing.assert_allclose(found["chance"], wanted, atol=0.501 / paths["path"].max())
    assert top["chance"].is_between(0.02, 0.98).any()

    daily = sql(built, "select * from published_daily where series_id = 'ERCO' order by local_day")
    daily = daily.filter(origin=paths["origin"][0])
    np.testing.assert_allclose(top["peak"][1:], daily["peak_mw"])
    local = daily["peak_hour"].dt.convert_time_zone("America/Chicago").dt.strftime("%H:%M %Z")
    assert top["likely_hour"][1:].to_list() == local.to_list()
    for_report = monthly_peak_chances(dataset_at(built), DAY, ["ERCO", "nowhere"])
    np.testing.assert_allclose(for_report["chance"], top["chance"])
    assert monthly_peak_chances(dataset_at(built), date(2020, 1, 1), ["ERCO"]).is_empty()


def test_rejected_values_set_no_record_and_do_not_stand_for_a_day(home, caplog):
    dataset, span = dataset_at(home), days("2023-03-09", "2023-03-10")
    asked = {"top": 1, "since": "month", "day": DAY, "home": home}
    before = hts.chance("PJM", **asked)
    rows = dataset.store.scan(dataset.tables.history, span).collect()
    filled = rows.with_columns(demand_mw=pl.lit(9e9), imputed_share=pl.lit(1.0))
    keep_replaced(Run(dataset, span), dataset.tables.history, filled, list(span))
    dataset.store.replace_days(dataset.tables.history, filled, list(span))
    after = hts.chance("PJM", **asked)
    assert after["day"].equals(before["day"][1:])
    assert (after["level"] <= before["level"][1:]).all()
    assert "48 of PJM's" in caplog.text


def test_adjustments_are_included_and_named_unless_left_out(home, source):
    remember(Home.at(home), source=source, **QUICK)
    before = hts.paths("PJM", home=home)
    level = before["demand_mw"].max()
    own.command("adjust", "PJM", "--add", level, "--reason", "A smelter", "--home", home)
    after = hts.paths("PJM", home=home)
    np.testing.assert_allclose(after["demand_mw"].max(), 2 * level)
    assert after["is_adjusted"].all()
    assert hts.paths("PJM", adjusted=False, home=home).equals(before)
    asked = ("chance", "PJM", "--above", level, "--home", home)
    assert "A smelter" in own.command(*asked).stderr
    assert printed(*asked)["chance"][-1] > 0.98
    assert printed(*asked, "--unadjusted")["chance"][-1] < 0.02


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["paths"], "--all"),
        (["paths", "ERCO", "--day", "2020-01-01"], "no forecast from the end of 2020-01-01"),
        (["chance", "ERCO", "--top", "1"], "--since"),
        (["chance", "ERCO", "--top", "1", "--since", "2030-01-01"], "ends before 2030-01-01"),
        (["chance", "ERCOTT", "--above", "1"], "Did you mean ERCO"),
    ],
)
def test_a_mistake_is_named(built, arguments, cause):
    with pytest.raises(InputError, match=cause):
        own.command(*arguments, "--home", built)


def test_a_likely_day_is_alerted_once_and_a_mistake_stops_nothing(home, source, httpserver):
    hook, where = StubWebhook(httpserver), Home.at(home)
    rules = [
        {"series": "ERCOT", "above": 1, "chance": 0.2},
        {"series": "ERCOT", "above": 1e6, "chance": 0.2},
        {"series": "PJM", "above": 1, "chance": 0.2, "months": [7]},
    ]

    def posted(rules):
        remember(where, chance_alerts=rules)
        before = len(hook.lines)
        review_chances(open_dataset(where))
        alerts.post_due(where)
        return hook.lines[before:]

    remember(where, source=source, webhook_url=hook.url)
    lines = posted(rules)
    # The origin's own day, the 15th, is over before the issue.
    assert [line.split(". ")[0] for line in lines] == [
        f"ALERT: ERCO has a 99% chance of being above 1 on 2023-03-{day}" for day in (16, 17, 18)
    ]
    assert "most likely in the hour ending" in lines[0]
    assert posted(rules) == []
    (line,) = posted([*rules, {"series": "Atlantis", "above": 1, "chance": 0.5}])
    assert "Atlantis was not checked" in line
    assert [line[:9] for line in posted([])] == ["RESOLVED:"] * 4
    with pytest.raises(InputError, match=r"chance_alerts .*both `top` and `since`"):
        posted([{"series": "PJM", "top": 5, "chance": 0.2}])


@pytest.mark.slow
def test_only_a_live_run_raises_the_alert(home, source):
    where = Home.at(home)
    rule = {"series": "PJM", "above": 1, "chance": 0.2}
    remember(where, source=source, chance_alerts=[rule], **QUICK)
    for live in False, True:
        launch(where, days("2023-03-16"), live=live)
        assert ("PJM has a 99% chance" in run_hts("status", "--home", home).stdout) == live


def test_counts_by_the_day(tmp_path):
    home, last = own.init(tmp_path / "home", own.daily(30)), days("2023-01-31")
    build_days(home, last, models=["seasonal_naive"], methods=["bottom_up"])
    paths = hts.paths(home=home)
    assert paths.columns[:7] == ["origin", "series_id", "region", "shop", "time", "path", "value"]
    sums = paths.drop_nulls("shop").group_by("time", "path").agg(pl.sum("value"))
    total = paths.filter(series_id="total").sort("time", "path")
    np.testing.assert_allclose(sums.sort("time", "path")["value"], total["value"], atol=1e-9)

    found = hts.chance("total", above=4, home=home)
    shares = total.group_by("time").agg(pl.col("value").round().gt(4).mean()).sort("time")
    assert found["day"].to_list() == list(days("2023-02-01", "2023-02-03"))
    np.testing.assert_allclose(found["chance"], shares["value"], atol=0.01)
    assert "likely_hour" not in found.columns
    assert hts.chance("total", top=1, since="month", home=home)["chance"][0] == 1
