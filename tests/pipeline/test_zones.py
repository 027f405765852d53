"""Zones: they add up, see only what has arrived, and change nothing above them."""

import shutil
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.datasets.eia.zones import forecasts, steps
from hts_pipeline.datasets.eia.zones.checks import check_coherence, overdue, zone_status
from hts_pipeline.days import end_of
from hts_pipeline.errors import HtsError
from hts_pipeline.grid.zones import PARENT
from hts_pipeline.home import Home
from hts_pipeline.orchestration.deliver_now import deliver_now
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.pipeline.issued_paths import issued_paths
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.pipeline.ownership import write_lease
from hts_pipeline.pipeline.recovery import Recovery
from hts_pipeline.pipeline.repair import repair_tables
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import quantiles_of
from hts_pipeline.settings import remember
from hts_pipeline.summaries import latest
from tests.pipeline import own, support
from tests.pipeline.support import altered, assert_same, dataset_at, days, during, snapshot, sql
from tests.sources.stub_eia import write_files
from tests.sources.zones import SHARES, subregion_files, zones_of

SMALL = {"models": ["seasonal_naive"], "methods": ["bottom_up"], "workers": 1}
SPAN, LAST, NEXT = days("2023-02-05", "2023-02-08"), days("2023-02-08"), days("2023-02-09")
LOWER = [table.name for table in TABLES.lower]
HOUR, GAP = pl.col("hour_ending"), during(days("2023-02-06"), "ERCO.NRTH")


@pytest.fixture(scope="module")
def demand():
    return support.few(days("2023-01-12", "2023-02-11"), ("BANC", "ERCO", "PNM"))


@pytest.fixture(scope="module")
def zones(demand):
    absurd = (end_of(SPAN.first) == HOUR) & (pl.col("series_id") == "PNM.PNM")
    return altered(zones_of(demand), absurd, 2e9).filter(~GAP)


def publish(folder, demand, zones):
    source = folder / "source"
    support.as_source(demand, source)
    write_files(subregion_files(zones), source)
    remember(Home.at(folder), source=str(source), **SMALL)
    return folder


def take_zones(run):
    with run.dataset.home.locked(), write_lease(run.dataset):
        for step in (steps.ingest, steps.clean, steps.forecast, steps.score):
            step(run, set(run.days))
    return run


def build(folder, span, **options):
    return take_zones(support.build_days(folder, span, **options))


@pytest.fixture(scope="module")
def built(demand, zones, tmp_path_factory):
    folder = publish(tmp_path_factory.mktemp("zones"), demand, zones)
    assert not build(folder, SPAN).dataset.zone_troubles
    return folder


def only_zones(folder, span, **settings):
    return take_zones(Run(open_dataset(Home.at(folder), **settings), span))


def test_zones_are_series_of_the_usual_tables_and_add_up(built):
    for table, value, keys in (
        ("hierarchy_demand", "demand_mw", "hour_ending"),
        ("published_forecasts", "forecast_mw", "origin, hour_ending, model, method"),
        ("published_daily", "energy_mwh", "origin, local_day"),
    ):
        gaps = f"""select series_id, max(abs(total / {value} - 1)) from {table} join (
            select parent_id as series_id, {keys}, sum({value}) as total
            from {table} join hierarchy_nodes n using (series_id)
            where n.level = 'zone' group by all
        ) using (series_id, {keys}) group by all"""
        found = dict(sql(built, gaps).rows())
        assert found.keys() == {"ERCO", "PNM"} and max(found.values()) < 1e-12
    scored = sql(built, "select distinct series_id from forecast_metrics where level = 'zone'")
    assert set(scored["series_id"]) == {*SHARES, "ERCO.other", "PNM.other"}
    assert (
        sql(
            built, "select avg(forecast_mw) from zone_forecasts where series_id = 'ERCO.other'"
        ).item()
        < 0
    )
    assert not check_coherence(Run(dataset_at(built), SPAN)).bad_days


def test_faults_are_filled_and_never_scored(built, demand):
    rows = sql(built, "from zone_demand where reason is not null")
    filled = rows.join(zones_of(demand), on=["series_id", "hour_ending"])
    assert set(filled["reason"]) == {"missing", "absurd"} and filled.height == 25
    np.testing.assert_allclose(filled["demand_mw"], filled["reported_mw_right"], rtol=0.08)
    expected = """select avg(abs(reported_mw - forecast_mw)), count(*),
            avg((reported_mw between q10_mw and q90_mw)::int)
        from zone_forecasts join zone_raw using (series_id, hour_ending)
        where series_id = 'PNM.PNM' and origin = '2023-02-05' and reported_mw < 1e9
            and hour_ending <= '2023-02-06'"""
    stored = """select mae, hours, coverage_80 from forecast_metrics
        where series_id = 'PNM.PNM' and day = '2023-02-05' and lead_day = 1"""
    assert sql(built, stored).row(0) == pytest.approx(sql(built, expected).row(0))


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        *((name, "ERCO.COAS") for name in ("ERCOT Coast", "erco.coas", "coast", "ERCO COAS")),
        *((name, "ERCO.NRTH") for name in ("ERCOT North", "ERCO North")),
        ("North Central", "ERCO.NCEN"),
        ("ERCOT", "ERCO"),
        ("PNM", "PNM"),
        ("pnm.pnm", "PNM.PNM"),
    ],
)
def test_names(built, asked, found):
    node = latest.find_series(dataset := dataset_at(built), asked)
    assert node["series_id"] == found
    assert latest.series_forecast(dataset, node, LAST.last).height == 96


def test_paths_add_up_and_give_the_published_quantiles(built):
    dataset = dataset_at(built)
    paths = dataset.with_lower_level(issued_paths(dataset, LAST.last))
    assert abs(paths.hierarchy.gaps(paths.values)).max() < 1e-6
    assert paths.hierarchy.ids[paths.hierarchy.parents[-1]] == "PNM"
    rows = hts.paths("ERCOT Coast", home=built).sort("hour_ending", "path")
    drawn = quantiles_of(rows["demand_mw"].to_numpy().reshape(96, -1))
    stored = latest.series_forecast(dataset, latest.find_series(dataset, "ERCO.COAS"), LAST.last)
    for name, values in drawn.items():
        np.testing.assert_allclose(values, stored[f"{name}_mw"], rtol=1e-12)


def test_a_zone_is_explained_as_its_share_of_its_authority(built):
    zone, whole = (hts.explain(name, built) for name in ("ERCOT Coast", "ERCO"))
    tomorrow = "hour_ending > '2023-02-10 06:00:00+00' and hour_ending <= '2023-02-11 06:00:00+00'"
    rows = f"from published_forecasts where series_id = 'ERCO.COAS' and {tomorrow}"
    means = sql(built, f"select avg(forecast_mw) as mw {rows} group by origin order by origin")
    previous = zone.filter(against="previous")
    assert previous.select("reference", "forecast").row(0) == pytest.approx(tuple(means["mw"][-2:]))
    assert previous["amount"].sum() == pytest.approx(means["mw"].diff()[-1])
    assert previous["driver"].to_list() == ["recent level", "share of ERCO"]
    past = "select avg(demand_mw) from hierarchy_demand where series_id = 'ERCO.COAS'"
    assert zone["reference"][0] == pytest.approx(sql(built, past).item(), rel=0.01)
    share = zone["reference"][0] / whole["reference"][0]
    assert zone["amount"][1] == pytest.approx(share * whole["amount"][1], rel=0.2)


def test_only_a_destination_that_asks_for_zones_gets_them(built, tmp_path):
    home = Home.at(shutil.copytree(built, tmp_path / "home"))
    lacking = {"to": "c.csv", "series": ["ERCOT Coast"]}
    remember(home, destinations={"a": "a.csv", "b": {"to": "b.csv", "zones": True}, "c": lacking})
    causes = {outcome.name: outcome.cause for outcome in deliver_now(open_dataset(home))}
    upper, every = (set(pl.read_csv(home.folder / f"{name}.csv")["series_id"]) for name in "ab")
    assert upper == {name for name in every if "." not in name}
    assert "ERCO.COAS" in every
    assert "needs `zones = true`" in causes["c"]


def test_a_day_alone_equals_it_in_a_range_and_nothing_above_changes(built, demand, zones, tmp_path):
    """Its own day is as late as the next for a backtest, and the paths are drawn again."""
    unseen = altered(
        zones, end_of(LAST.last - timedelta(days=1)) < HOUR, pl.col("reported_mw") * 1.1
    )
    build(publish(tmp_path, demand, unseen), LAST, zones=False)
    without = snapshot(tmp_path, without=())
    assert not any(without[name].height for name in LOWER)
    only_zones(tmp_path, LAST)
    assert_same(without, snapshot(tmp_path, without=()), without.keys() - LOWER)
    alone = snapshot(tmp_path, LAST)
    assert_same(
        alone, snapshot(built, LAST), alone.keys() - LOWER | {"zone_forecasts", "zone_daily"}
    )
    assert alone["zone_forecasts"].height == 7 * 96


def test_a_live_run_uses_what_has_arrived_and_stays_as_issued(built, demand, zones, tmp_path):
    home, origin = shutil.copytree(built, tmp_path / "home"), end_of(NEXT.last)
    behind = {"ERCO": origin - timedelta(hours=18), "PNM": origin - timedelta(days=1)}
    arrived = zones.filter(PARENT.replace_strict(behind) >= HOUR)
    build(publish(home, demand, arrived), NEXT, live=True)
    issued = snapshot(home, NEXT, without=())
    assert dict(issued["zone_forecasts"].select(PARENT, "data_through").rows()) == behind
    assert next(zone_status(dataset_at(home))) == "5 forecast in ERCO, PNM, with data 1 day late"

    only_zones(publish(home, demand, zones), NEXT, zone_delay_days=0)
    later = snapshot(home, NEXT, without=())
    assert_same(issued, later, ["zone_forecasts", "zone_daily"])
    assert (set(issued["zone_metrics"]["hours"]), set(later["zone_metrics"]["hours"])) == (
        {6},
        {24},
    )


def test_a_broken_file_or_step_is_told_and_loses_nothing(built, tmp_path, caplog, monkeypatch):
    home = shutil.copytree(built, tmp_path / "home")
    (file,) = (home / "source").glob("*SUBREGION*")
    file.write_bytes(file.read_bytes()[:-40])
    monkeypatch.setattr(forecasts, "split_total", lambda *_: 1 / 0)
    run = only_zones(home, SPAN, source=str(file.parent), zone_delay_days=3)
    assert file.name in run.dataset.zone_troubles[0] and "division by zero" in caplog.text
    assert_same(snapshot(built), snapshot(home))


@pytest.mark.slow
def test_zones_come_and_go_and_may_be_30_days_late(tmp_path):
    demand = support.few(days("2023-05-01", "2023-07-12"), ("ERCO", "PNM"))
    zones, code = zones_of(demand, SHARES | {"ERCO.NEW": 0.03}), pl.col("series_id")
    zones = zones.filter(
        (code != "ERCO.NEW") | (end_of(days("2023-07-06").last) < HOUR),
        (code != "ERCO.NRTH") | (end_of(days("2023-06-03").last) >= HOUR),
        (PARENT != "PNM") | (end_of(days("2023-06-10").last) >= HOUR),
    )
    span, last = days("2023-06-29", "2023-07-10"), days("2023-07-10")
    run = build(publish(tmp_path / "range", demand, zones), span)
    assert not run.dataset.zone_troubles and not check_coherence(run).bad_days
    spans = """select series_id, min(origin)::date::text, max(origin)::date::text
        from zone_forecasts group by all"""
    spans = {code: span for code, *span in sql(tmp_path / "range", spans).rows()}
    assert spans["ERCO.NEW"] == ["2023-07-09", "2023-07-11"]
    assert (spans["ERCO.NRTH"][1], spans["PNM.PNM"][1]) == ("2023-07-10", "2023-07-11")
    assert "2 forecast in PNM, with data 30 days late" in zone_status(run.dataset)
    assert not overdue(run.dataset, last.last)
    gone = sql(tmp_path / "range", "select series_id from zone_nodes where valid_to is not null")
    assert gone.item() == "ERCO.NRTH"
    build(publish(tmp_path / "alone", demand, zones), last)
    alone, whole = (snapshot(tmp_path / name, last) for name in ("alone", "range"))
    assert_same(alone, whole, LOWER)
    (trouble,) = build(tmp_path / "alone", days("2023-07-11"), live=True).dataset.zone_troubles
    assert "PNM are over 30 days late" in trouble


@pytest.mark.slow
def test_an_earlier_live_forecast_gains_no_zones_until_it_is_reissued(demand, zones, tmp_path):
    home = publish(tmp_path, demand, zones)
    build(home, LAST, live=True, zones=False)
    for span in (LAST, NEXT):
        build(home, span, live=span == NEXT)
    assert snapshot(home, LAST)["zone_forecasts"].is_empty()
    first = snapshot(home, NEXT)["zone_forecasts"]
    original = hts.paths("ERCO.COAS", home=home)

    # The reissue stops before its zones, and the next run completes them.
    publish(home, altered(demand, during(NEXT, "ERCO"), pl.col("reported_mw") * 1.01), zones)
    both = days("2023-02-08", "2023-02-09")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recovery, "end", lambda *_, **__: None)
        support.build_days(home, both, reissue=True)
    assert "none forecast in ERCO, PNM from 2023-02-09" in zone_status(dataset_at(home))
    run = support.build_days(home, days("2023-02-10"))
    assert not check_coherence(Run(run.dataset, both)).bad_days
    after = snapshot(home, both)
    assert after["zone_forecasts"]["origin"].n_unique() == 2
    assert after["superseded_zone_forecasts"].equals(first)
    assert hts.paths("ERCO.COAS", day=NEXT.last, original=True, home=home).equals(original)


@pytest.mark.slow
def test_repair_rebuilds_all_but_the_forecasts(built, tmp_path):
    home = shutil.copytree(built, tmp_path / "home")

    def repaired(*names):
        for name in names:
            max((home / "tables" / name).rglob("*.parquet")).write_bytes(b"")
        dataset = open_dataset(Home.at(home))
        return list(repair_tables(dataset, tmp_path / "aside", accept_loss=False))

    assert len(repaired("zone_raw", "zone_nodes", "zone_demand", "zone_metrics")) == 4
    assert_same(snapshot(built), snapshot(home))
    with pytest.raises(HtsError, match="cannot be made again as they were: zone_forecasts"):
        repaired("zone_forecasts")


@pytest.mark.slow
def test_a_live_run_alerts_on_a_broken_file_and_still_forecasts(built, demand, zones, tmp_path):
    home = publish(shutil.copytree(built, tmp_path / "home"), demand, zones)
    (file,) = (home / "source").glob("*SUBREGION*")
    file.write_text("<html>Not found</html>")
    launch(Home.at(home), NEXT, live=True)
    assert file.name in Alerts.read(Home.at(home)).open["trouble with zones"].text
    assert snapshot(home, NEXT)["zone_forecasts"].height == 7 * 96
    launch(Home.at(publish(home, demand, zones)), days("2023-02-10"), live=True)
    assert "trouble with zones" not in Alerts.read(Home.at(home)).open


def test_a_zone_can_be_adjusted_and_every_level_is_scored(built, tmp_path):
    home = shutil.copytree(built, tmp_path / "home")
    own.command("adjust", "ERCO.COAS", "--scale", 1.1, "--reason", "heat", "--home", home)
    build(home, NEXT)
    moves = sql(
        home,
        "select series_id, sum(forecast_mw - untouched_forecast_mw) from adjusted_forecasts "
        "where forecast_mw != untouched_forecast_mw group by all order by all",
    )
    assert moves["series_id"].to_list() == ["ERCO", "ERCO.COAS", "TEX", "US48"]
    coast = (
        "select sum(untouched_forecast_mw) from adjusted_forecasts where series_id = 'ERCO.COAS'"
    )
    np.testing.assert_allclose(moves[:, 1], 0.1 * sql(home, coast).item())
    scored = sql(
        home, "select series_id from forecast_metrics where adjusted_hours = 24 order by 1"
    )
    assert scored["series_id"].equals(moves["series_id"])
