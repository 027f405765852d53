"""A home's report in a browser, against its tables as SQL reads them."""

import re
import shutil
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

from hts_pipeline.home import Home
from hts_pipeline.settings import remember
from hts_pipeline.summaries.report import write_report
from hts_pipeline.summaries.study import comparison
from tests.pipeline.support import as_source, build, dataset_at, days, few, sql
from tests.pipeline.test_tomorrow import tomorrows
from tests.report.support import (
    SCORED,
    drawn_charts,
    fits_the_screen,
    number,
    opened,
    points,
    rows,
    sections,
    traces,
)

CHARTS = [
    *("glance-chart", "fan-chart", "method-chart-0", "method-chart-1", "method-chart-2"),
    *("time-chart", "rival-chart", "lead-chart", "coverage-chart", "flag-chart", "episode-chart"),
]
PACIFIC = "America/Los_Angeles"


def local(folder, column, table, where, zone=PACIFIC):
    hour = f"strftime(timezone('{zone}', hour_ending), '%Y-%m-%d %H:%M')"
    query = f"select {hour}, {column} from {table} where {where} order by hour_ending"
    return dict(sql(folder, query).rows())


def test_the_forecasts_drawn_are_those_stored(page, report, built):
    with opened(page, report):
        assert drawn_charts(page) == CHARTS
        peaks = dict(
            sql(
                built,
                "select name, peak_mw / 1000 from published_daily join hierarchy_nodes using "
                "(series_id) where origin = '2023-03-16' and local_day = '2023-03-17' "
                "and level != 'authority'",
            ).rows()
        )
        national = peaks.pop("United States Lower 48")
        assert number(page.inner_text("#glance .figure")) == approx(national, abs=0.05)
        assert {row[0]: number(row[1]) for row in rows(page, "#glance")} == approx(peaks, abs=0.05)
        curve = traces(page, "glance-chart")
        hours = curve["Forecast"]["x"]
        assert (hours[0], hours[-1]) == ("2023-03-17 01:00 EDT", "2023-03-18 00:00 EDT")
        # The clocks changed in between, so the same local hours are 167 hours back.
        friday = "hour_ending > '2023-03-10 05:00' and hour_ending <= '2023-03-11 05:00'"
        before = local(built, "demand_mw", "hierarchy_demand", f"series_id = 'US48' and {friday}")
        assert curve["The Friday before"]["y"][:19] == approx(list(before.values())[:19])
        energy = number(page.locator("#glance .figure").last.inner_text())
        assert energy == approx(sum(curve["Forecast"]["y"]) / 1000, abs=1)
        assert "BANC 14% imputed" in page.inner_text("#warnings")

        page.click("#parts >> text=CAL")
        page.click("#parts >> text=BANC")
        assert page.locator("#trail button").all_inner_texts() == ["US48", "CAL", "BANC"]
        # Five origins back, the horizon spans the gap and the change of clocks.
        page.fill("#fan-origin", "4")
        fan, of = traces(page, "fan-chart"), "series_id = 'BANC' and origin = '2023-03-11'"
        stored = local(built, "forecast_mw", "published_forecasts", of)
        assert points(fan["Forecast"]) == approx(stored) and "2023-03-12 02:00" not in stored
        for label, columns in {"50% interval": "25 75", "94% interval": "03 97"}.items():
            lower, upper = (
                list(local(built, f"q{level}_mw", "published_forecasts", of).values())
                for level in columns.split()
            )
            assert fan[label]["y"][:-1] == approx(lower + upper[::-1])
        shown = "series_id = 'BANC' and hour_ending > '2023-03-06' and hour_ending <= '2023-03-15'"
        for label, flag in {"Observed": "not is_imputed", "Imputed": "is_imputed"}.items():
            expected = local(built, "demand_mw", "demand_clean", f"{shown} and {flag}")
            assert points(fan[label]) == approx(expected)
        day_ahead = f"{shown} and hour_ending <= origin + interval 1 day"
        day_ahead += " and origin between '2023-03-07' and '2023-03-10'"
        expected = local(built, "forecast_mw", "published_forecasts", day_ahead)
        assert points(fan["Earlier forecasts"]) == approx(expected)

        page.click("#glance >> text=Texas")
        assert page.inner_text("#fan-chart h3") == "TEX · Texas"
        page.select_option("#fan-series", index=0)
        assert page.inner_text("#trail") == "US48"

        titles = page.locator(".trio h3").all_inner_texts()
        assert [title.split()[0] for title in titles] == ["US48", "CAL", "BANC"]
        page.select_option("#method-model", "ets")
        of = "series_id = 'CAL' and origin = '2023-03-13' and model = 'ets'"
        of += " and hour_ending <= origin + interval 72 hour"
        lines = traces(page, "method-chart-1")
        base = local(built, "forecast_mw", "base_forecasts", of)
        assert points(lines["base"]) == approx(base)
        for method in ("bottom_up", "wls_var", "mint_shrink"):
            where = f"{of} and method = '{method}'"
            expected = local(built, "forecast_mw", "reconciled_forecasts", where)
            assert points(lines[method]) == approx(expected)
        page.click("#method-view >> text=Errors")
        actual = local(built, "demand_mw", "hierarchy_demand", "series_id = 'CAL'")
        errors = {hour: value - actual[hour] for hour, value in base.items()}
        assert points(traces(page, "method-chart-1")["base"]) == approx(errors, abs=0.01)
        page.click("#method-legend >> text=wls_var")
        assert traces(page, "method-chart-2")["wls_var"]["visible"] is False
        page.select_option("#method-series", label=page.inner_text("#method-series >> text=ERCO"))
        assert page.inner_text("#method-chart-1 h3") == "TEX · Texas"


def test_the_scores_and_flags_drawn_are_those_stored(page, report, built):
    with opened(page, report):
        page.click("#level >> text=Authorities")
        level = "forecast_metrics where level = 'authority'"
        board = sql(
            built,
            "select name, avg(relative), sum(hours)::int from (select model || ' · ' || method as "
            "name, sum(mae * hours) / sum(naive_mae * hours) as relative, sum(hours) as hours "
            f"from {level} and lead_day = 1 group by name, series_id) group by name",
        )
        table = rows(page, ".leaderboard")
        shown = {" ".join(row[0].split()[:3]): (number(row[2]), number(row[6])) for row in table}
        assert shown == {name: (approx(score, abs=6e-4), n) for name, score, n in board.rows()}
        tested = comparison(dataset_at(built), SCORED).filter(level="authority")
        assert ["among the best" in row[0] for row in table] == tested["among_best"].to_list()
        assert ["*" in row[4] for row in table] == (tested["p_base"].fill_null(1) < 0.05).to_list()

        def error_by(key, where):
            return sql(
                built,
                f"select {key} as x, 100 * sum(abs(forecast_mw - demand_mw)) / sum(demand_mw) as y,"
                " count(*) as hours from published_forecasts join demand_clean using (series_id, "
                "hour_ending) where not is_imputed and origin >= '2023-02-24' and "
                f"{where} group by x order by x",
            )

        lead = "date_diff('hour', origin, hour_ending)"
        hours = tomorrows(built, SCORED).filter(level="authority")
        by_series = hours.group_by("day", "series_id").agg(pl.mean("ours"), pl.len())
        curves = {
            "time-chart": by_series.group_by(x=pl.col("day").cast(pl.String))
            .agg(y=100 * pl.mean("ours"), hours=pl.sum("len"))
            .sort("x"),
            "lead-chart": error_by(lead, "true"),
        }
        for chart, expected in curves.items():
            line = traces(page, chart)["Published"]
            assert points(line) == approx(dict(expected["x", "y"].rows()))
            assert line["customdata"] == expected["hours"].to_list()

        share = "100 * sum(coverage_{} * hours) / sum(hours)".format
        *shares, count = sql(
            built,
            f"select {share(50)}, {share(80)}, {share(94)}, sum(hours)::int "
            f"from {level} and is_published and lead_day = 2",
        ).row(0)
        assert traces(page, "coverage-chart")[f"Lead day 2 ({count:,} hours)"]["y"] == approx(
            shares
        )

        page.click("summary")
        compared = (
            hours.drop_nulls("theirs")
            .group_by("series_id")
            .agg(pl.mean("ours") / pl.mean("theirs"), pl.len())
        )
        cloud = {
            code.split()[0]: (ours / theirs, count)
            for cloud in traces(page, "rival-chart").values()
            for code, theirs, ours, count in zip(
                cloud["text"], cloud["x"], cloud["y"], cloud["customdata"], strict=True
            )
        }
        assert cloud == {code: (approx(ratio), count) for code, ratio, count in compared.rows()}
        assert len(rows(page, "details")) == compared.height == 4
        ratio = f"{compared['ours'].product() ** (1 / 4):.2f}"
        mape = hours.group_by("series_id").agg(pl.mean("ours"))["ours"].mean()
        tiles = page.locator("#accuracy .figure:visible").all_inner_texts()
        assert (tiles[0].strip(), tiles[2].split()[0]) == (f"{mape:.2%}", ratio)
        assert f"{ratio} times the error" in page.inner_text("#glance header")

        flags = sql(built, "select reason, count(*) from demand_clean where is_imputed group by 1")
        bars = traces(page, "flag-chart")
        assert {reason: sum(bar["y"]) for reason, bar in bars.items()} == dict(flags.rows())
        page.select_option("#episode", label=page.inner_text("#episode >> text=CISO"))
        episode = traces(page, "episode-chart")
        rejected = episode["Reported and rejected"]
        assert (rejected["x"], rejected["customdata"]) == (["2023-03-02 12:00 PST"], [2e9])
        assert rejected["y"][0] < 1e5
        filled = local(built, "demand_mw", "demand_clean", "series_id = 'CISO' and is_imputed")
        assert points(episode["Imputed"]) == approx(filled)


def test_a_phone_shows_it_all_and_its_clock_decides_what_is_stale(page, report):
    page.set_viewport_size({"width": 390, "height": 800})
    page.clock.set_fixed_time(datetime(2023, 3, 16, 17, tzinfo=UTC))
    with opened(page, report):
        assert drawn_charts(page) == CHARTS and fits_the_screen(page)
        assert page.is_hidden("#stale") and not page.locator(".label").count()
        page.clock.set_fixed_time(datetime(2023, 3, 19, 17, tzinfo=UTC))
        page.reload()
        assert "2023-03-16 at 00:00 UTC, 3 days ago" in page.inner_text("#stale")


def test_one_simulated_day_with_a_horizon_of_a_day(page, source, tmp_path):
    build(tmp_path, source, days("2023-03-02"), horizon=24)
    remember(Home.at(tmp_path), simulated=True)
    with opened(page, write_report(Home.at(tmp_path))):
        assert drawn_charts(page) == [chart for chart in CHARTS if chart != "rival-chart"]
        assert "Tomorrow has no scores" in page.inner_text("#accuracy header")
        assert page.inner_text("#glance h2") == "The next 24 hours at a glance"
        newest = "published_forecasts where series_id = 'US48' and origin = '2023-03-03'"
        highest = sql(tmp_path, f"select max(forecast_mw) / 1000 from {newest}").item()
        assert number(page.inner_text("#glance .figure")) == approx(highest, abs=0.05)
        assert "too few days" in page.inner_text(".leaderboard")
        assert page.locator(".annotation-text").all_text_contents() == ["Simulated data"] * 10
        assert "simulated" in page.title() and "Energy Information" not in page.inner_text("footer")


@pytest.mark.slow
def test_weather_is_labelled_and_its_response_recovered(page, tmp_path):
    """Demand is made to rise by 2% for each degree."""
    demand = few(days("2023-01-02", "2023-03-02"), ("BANC", "CISO"))
    degrees = pl.Series(np.random.default_rng(0).uniform(10, 30, 366))
    day = (pl.col("hour_ending") - pl.duration(hours=1)).dt.ordinal_day()
    demand = demand.with_columns(temperature_c=pl.lit(degrees).gather(day))
    weather = tmp_path / "weather.csv"
    demand.select("series_id", "hour_ending", "temperature_c").write_csv(weather)
    warmed = pl.col("reported_mw") * (0.02 * (pl.col("temperature_c") - 20)).exp()
    source = as_source(demand.with_columns(warmed.round()).drop("temperature_c"), tmp_path / "eia")
    settings = {"models": ["ensemble"], "methods": ["bottom_up"], "horizon": 56}
    build(tmp_path, source, days("2023-02-28"), weather=str(weather), **settings)
    with opened(page, write_report(Home.at(tmp_path))):
        labelled = sections(page, "section:has(.label)")
        assert labelled == ["glance", "fans", "peaks", "drivers", "methods", "accuracy"]
        assert "which flatters us" in page.inner_text("#accuracy")
        page.select_option("#response", "CAL · California")
        chart = traces(page, "response-chart")
        monday = sql(
            tmp_path,
            "select avg(demand_mw) from hierarchy_demand where series_id = 'CAL' "
            "and hour_ending > '2023-02-27' and hour_ending <= '2023-02-28'",
        ).item()
        drawn = list(points(chart["Weekdays"]).items())
        assert drawn[-2] == approx((degrees[58], monday))
        fit = chart["Fitted response"]
        assert np.polyfit(fit["x"], np.log(fit["y"]), 1)[0] == approx(0.02, abs=0.004)
        assert "response-chart" in drawn_charts(page) and "94% band" in chart


def test_an_earlier_report_knows_nothing_of_later_days(built, source, tmp_path):
    def data(file):
        parts = 'type="application/json">.*?</script>|<section id="peaks".*?</section>'
        peaks, charts = re.findall(parts, file.read_text("utf-8"), re.DOTALL)
        return peaks, charts

    shorter = tmp_path / "shorter"
    build(shorter, source, days("2023-02-24", "2023-02-27"))
    until = date(2023, 2, 27)
    then, since = (
        write_report(Home.at(folder), tmp_path / f"{folder.name}.html", days=3, until=until)
        for folder in (shorter, built)
    )
    assert data(then) == data(since)


def test_forecasts_without_scores_or_cleaned_demand_still_show(page, built, tmp_path):
    home = Home.at(shutil.copytree(built, tmp_path / "home"))
    for table in ("forecast_metrics", "demand_clean", "published_daily"):
        shutil.rmtree(home.tables / table)
        (home.tables / "_manifests" / f"{table}.json").unlink()
    with opened(page, write_report(home)):
        assert drawn_charts(page) == CHARTS[:5]
        assert "No forecast has been scored" in page.inner_text("#accuracy")
