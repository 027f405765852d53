"""Faults in EIA's data, followed through the whole pipeline. `tests/sources` has the clients'."""

import logging
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.pipeline.checks import checks_of
from hts_pipeline.settings import remember
from tests.pipeline.conftest import SCORED
from tests.pipeline.support import (
    altered,
    as_source,
    assert_same,
    build,
    days,
    during,
    few,
    snapshot,
    sql,
)
from tests.sources.stub_eia import KEY, StubEia

SPAN, DAY = days("2023-01-02", "2023-02-10"), days("2023-02-05")
HOUR = datetime(2023, 2, 5, 15, tzinfo=UTC)
AT_HOUR = (pl.col("series_id") == "PJM") & (pl.col("hour_ending") == HOUR)


def finding(name, run):
    return next(check for check in checks_of(run.dataset) if check.name == name).inspect(run)


def test_an_absurd_value_is_kept_flagged_and_left_out_of_totals(tmp_path):
    demand = few(SPAN)
    build(tmp_path, as_source(altered(demand, AT_HOUR, 2147480000.0), tmp_path / "s"), DAY)
    at = f"hour_ending = '{HOUR}'"
    assert sql(tmp_path, f"select max(reported_mw) from demand_raw where {at}").item() == 2147480000
    assert (
        sql(tmp_path, f"select series_id from demand_clean where {at} and is_imputed").item()
        == "PJM"
    )
    total = sql(tmp_path, f"select max(demand_mw) from hierarchy_demand where {at}").item()
    truth = demand.filter(pl.col("hour_ending") == HOUR)["reported_mw"].sum()
    assert total == pytest.approx(truth, rel=0.03)
    hours = "select distinct hours from forecast_metrics where series_id in ('PJM', 'US48')"
    assert sql(tmp_path, hours).item() == 23


def test_an_unknown_code_is_kept_named_and_can_be_placed(tmp_path):
    demand = few(SPAN)
    source = tmp_path / "source"
    as_source(demand, source)
    for file in source.iterdir():
        file.write_bytes(file.read_bytes().replace(b"\nPACE,", b"\nNEWBA,"))
    run = build(tmp_path, str(source), DAY)
    assert "NEWBA" in sql(tmp_path, "from demand_raw")["series_id"]
    assert "NEWBA" not in sql(tmp_path, "from hierarchy_demand")["series_id"]
    assert "NEWBA" in finding("known_codes", run).summary
    assert finding("known_codes", run).bad_days == {DAY.first}

    run = build(tmp_path, str(source), DAY, placements={"NEWBA": "nw"})
    assert not finding("known_codes", run).bad_days
    assert "NEWBA" in sql(tmp_path, "from published_forecasts")["series_id"]
    northwest = (
        f"select demand_mw from hierarchy_demand where series_id = 'NW' and hour_ending = '{HOUR}'"
    )
    members = demand.filter(
        pl.col("hour_ending") == HOUR, pl.col("series_id").is_in(["BPAT", "PACE"])
    )
    assert sql(tmp_path, northwest).item() == members["reported_mw"].sum()
    assert not any(
        check.inspect(run).bad_days for check in checks_of(run.dataset) if check.is_blocking
    )


@pytest.mark.parametrize("model", ["ets", "ensemble"])
@pytest.mark.slow
def test_the_swap_of_april_2026(tmp_path, model):
    """Steady loads show any dip or double count. Old and new overlap, as in EIA's files."""
    base = few(days("2026-02-01", "2026-04-06"), ("BPAT", "CISO"))
    wave = base.filter(pl.col("series_id") == "BPAT")

    def share(code, part, when):
        return wave.filter(when).with_columns(
            series_id=pl.lit(code), reported_mw=(pl.col("reported_mw") * part).round(1)
        )

    stamp = pl.col("hour_ending")
    six, seven = (datetime(2026, 4, 1, hour, tzinfo=UTC) for hour in (6, 7))
    demand = pl.concat(
        [
            base,
            share("WACM", 0.6, stamp <= seven),
            share("WAUW", 0.1, stamp <= six),
            share("SWPW", 0.5, stamp >= six),
            share("BHBA", 0.2, stamp >= seven),
        ]
    )
    source = as_source(demand, tmp_path / "s")
    run = build(tmp_path, source, days("2026-03-30", "2026-04-04"), models=[model])

    ratio = sql(
        tmp_path,
        """select max(demand_mw) filter (series_id = 'NW')
            / max(demand_mw) filter (series_id = 'BPAT')
        from hierarchy_demand where hour_ending > '2026-03-30' group by hour_ending""",
    )
    np.testing.assert_allclose(ratio.to_series(), 1.7, rtol=1e-3)
    old = "where series_id in ('WACM', 'WAUW')"
    assert sql(tmp_path, f"select max(hour_ending) from demand_clean {old}").item() == six
    assert (
        sql(tmp_path, f"select max(origin)::date::text from base_forecasts {old}").item()
        == "2026-04-01"
    )
    new = sql(
        tmp_path,
        """select series_id, min(origin)::date::text as first,
            max(abs(forecast_mw / demand_mw - 1)) as off
        from published_forecasts join hierarchy_demand using (series_id, hour_ending)
        where series_id in ('SWPW', 'BHBA') group by all""",
    )
    assert new["first"].to_list() == ["2026-04-02"] * 2
    assert new["off"].max() < 0.3
    assert not any(check.inspect(run).bad_days for check in checks_of(run.dataset))


def test_a_copied_day_is_flagged_and_its_revision_taken(tmp_path):
    demand = few(SPAN)
    copied = altered(demand, during(DAY, "ERCO"), pl.col("reported_mw").shift(24))
    build(tmp_path, as_source(copied, tmp_path / "s"), DAY)
    flagged = "select distinct reason from demand_clean where series_id = 'ERCO' and is_imputed"
    assert sql(tmp_path, flagged).item() == "copied"

    build(tmp_path, as_source(demand, tmp_path / "s"), days("2023-02-08"))
    assert sql(tmp_path, flagged).is_empty()
    hours = (
        f"select distinct hours from forecast_metrics where series_id = 'ERCO' and day = '{DAY}'"
    )
    assert sql(tmp_path, hours).item() == 24


def test_the_api_tops_up_its_fills_are_not_scored_and_its_key_stays_secret(
    tmp_path, httpserver, monkeypatch, capfd, caplog
):
    caplog.set_level(logging.DEBUG)
    eia = StubEia(httpserver)
    eia.publish_files(few(days("2023-01-02", "2023-02-03")))
    eia.publish_api(altered(few(SPAN), AT_HOUR, pl.col("operator_forecast_mw")))
    monkeypatch.setenv("EIA_API_KEY", KEY)
    home = Home.at(tmp_path)
    remember(home, api_url=eia.api_url, workers=1)
    launch(home, DAY, source=eia.files_url, models=["ets"])

    row = sql(tmp_path, f"from demand_clean where series_id = 'PJM' and hour_ending = '{HOUR}'")
    assert row["is_imputed"].item()
    hours = "select distinct hours from forecast_metrics where series_id = 'PJM'"
    assert sql(tmp_path, hours).item() == 23
    ours = [record.getMessage() for record in caplog.records if record.name != "werkzeug"]
    assert KEY not in "".join([*ours, capfd.readouterr().out])
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]


def test_absent_days_are_named_and_nothing_is_stored(home, source):
    before = snapshot(home, without=())
    with pytest.raises(NotPublishedError, match="2023-04-01 to 2023-12-31"):
        build(home, source, days("2023-03-01", "2023-12-31"))
    assert_same(before, snapshot(home, without=()))


def test_days_with_too_little_history_are_refused(source, tmp_path):
    with pytest.raises(InputError, match="first forecastable day is 2023-01-15"):
        build(tmp_path, source, days("2023-01-05", "2023-01-20"))
    assert not Home.at(tmp_path).tables.exists()


def test_a_hole_in_history_is_not_invented(tmp_path):
    hole = days("2023-01-28", "2023-01-30")
    source = as_source(few(SPAN).filter(~during(hole)), tmp_path / "s")
    build(tmp_path, source, DAY)
    assert all(
        rows.is_empty()
        for name, rows in snapshot(tmp_path, hole).items()
        if name != "hierarchy_nodes"
    )
    assert sql(tmp_path, "select max(mase) from forecast_metrics").item() < 10


def test_one_authority_missing_on_the_newest_day_is_imputed_and_flagged(tmp_path):
    newest = days("2023-02-10")
    late = (pl.col("series_id") == "ERCO") & (
        pl.col("hour_ending") > datetime(2023, 2, 10, tzinfo=UTC)
    )
    run = build(tmp_path, as_source(altered(few(SPAN), late, None), tmp_path / "s"), newest)
    assert "ERCO" in snapshot(tmp_path, newest)["published_forecasts"]["series_id"]
    assert finding("share_imputed", run).bad_days == {newest.first}
    assert not finding("completeness", run).bad_days


def test_a_source_with_fewer_authorities_deletes_nothing(home, demand, tmp_path):
    before = snapshot(home, SCORED)
    fewer = demand.filter(pl.col("series_id") != "BANC")
    build(home, as_source(fewer, tmp_path / "fewer"), days("2023-03-16"))
    assert_same(before, snapshot(home, SCORED))


def test_the_longest_horizon_on_the_shortest_broken_history(tmp_path):
    demand = few(days("2023-04-01", "2023-04-15")).filter(~during(days("2023-04-08")))
    build(tmp_path, as_source(demand, tmp_path / "s"), days("2023-04-15"), horizon=168)
    assert sql(tmp_path, "select min(q97_mw - q03_mw) from published_forecasts").item() > 0
