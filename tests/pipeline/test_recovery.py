"""A run that stops at any commit loses nothing, and the next one completes its rows."""

import resource
import shutil
from contextlib import contextmanager
from itertools import count

import polars as pl
import pytest

from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.errors import HtsError
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.ets import Ets
from hts_pipeline.home import Home
from hts_pipeline.pipeline.consistency import out_of_step, under_other_settings
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.pipeline.steps import reconcile
from hts_pipeline.warehouse import store as storage
from tests.pipeline import support
from tests.pipeline.support import altered, as_source, assert_same, days, during, few, hts, snapshot

SMALL = {"models": ["ets"], "methods": ["bottom_up"], "workers": 1}
SPAN = days("2023-01-30", "2023-02-01")
EARLIER, LIVE = days("2023-01-29"), days("2023-02-02")
FORECASTS = [table.name for table in TABLES.forecasts]


class Killed(BaseException):
    pass


def build(folder, source, span, **options):
    return support.build(folder, source, span, **SMALL | options)


def stopped(at, *arguments, **options):
    """Whether a run was stopped as it made a commit: its `at`th, or its first to that table."""
    write, commits = storage.write_deltalake, count()

    def write_or_die(table, *rows, **how):
        uri = getattr(table, "table_uri", table).rstrip("/")
        if at in (next(commits), uri.rpartition("/")[2]):
            raise Killed
        write(table, *rows, **how)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "write_deltalake", write_or_die)
        try:
            build(*arguments, **options)
        except Killed:
            return True
    return False


def troubles(folder):
    return {problem: days for problem, days, _ in out_of_step(support.dataset_at(folder))}


@pytest.fixture(scope="module")
def demand():
    return few(days("2023-01-14", "2023-02-03"), ("BANC", "CISO", "ERCO"))


@pytest.fixture(scope="module")
def source(demand, tmp_path_factory):
    return as_source(demand, tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    build(folder, source, SPAN)
    return folder


def test_a_backfill_stopped_at_every_commit_in_turn_equals_an_undisturbed_one(
    built, source, tmp_path
):
    """Each attempt gets one commit further. Publishing needs two, since it repeats its first."""
    attempts = 0
    while stopped(1 + _is_publishing(tmp_path), tmp_path, source, SPAN):
        attempts += 1
        assert attempts < 20
        assert "interrupted" in str(troubles(tmp_path))
    assert attempts >= 10
    assert_same(snapshot(tmp_path), snapshot(built))
    assert not troubles(tmp_path)


def _is_publishing(folder):
    store = storage.Store(folder / "tables")
    return store.keys(TABLES.daily) != store.keys(TABLES.published)


@pytest.mark.slow
def test_a_run_of_other_days_finishes_a_reissue_stopped_at_any_commit(
    home, source, demand, tmp_path
):
    build(home, source, LIVE, live=True)
    original = snapshot(home, LIVE, without=())
    raised = altered(demand, during(LIVE, "ERCO"), (pl.col("reported_mw") * 1.03).round())
    revised = as_source(raised, tmp_path / "revised")
    build(home, revised, LIVE, live=True)
    reissue = {"reissue": True, "methods": ["ols"]}
    undisturbed = shutil.copytree(home, tmp_path / "undisturbed")
    build(undisturbed, revised, LIVE, **reissue)
    expected = snapshot(undisturbed, LIVE)

    for commit in count():
        folder = shutil.copytree(home, tmp_path / str(commit))
        if not stopped(commit, folder, revised, LIVE, **reissue):
            break
        build(folder, revised, days("2023-01-28"))  # Its forecast ends before LIVE begins.
        assert_same(snapshot(folder, LIVE), expected)
        kept = snapshot(folder, LIVE, without=())
        assert all(kept[f"superseded_{name}"].equals(original[name]) for name in FORECASTS)
        assert not troubles(folder)
    assert commit >= 9


def test_a_stopped_live_run_stays_live_when_a_backfill_finishes_it(home, source):
    assert stopped("published_forecasts", home, source, LIVE, live=True)
    run = build(home, source, LIVE, methods=["ols"])
    assert live_days(run.dataset) == set(LIVE)
    assert set(snapshot(home, LIVE)["published_forecasts"]["method"]) == {"bottom_up"}


def test_half_a_change_of_settings_is_undone_whole(built, home, source):
    """The daily rows are the new ones, and the hourly rows look right for the old settings."""
    assert stopped("published_forecasts", home, source, days("2023-01-31"), methods=["ols"])
    build(home, source, SPAN)
    assert_same(snapshot(home, SPAN), snapshot(built, SPAN), FORECASTS)


@pytest.mark.slow
def test_only_the_months_reached_are_completed_and_no_fit_is_made_twice(
    built, source, tmp_path, monkeypatch, caplog
):
    fitted, fit = [], Ets.fit_days
    monkeypatch.setattr(Ets, "fit_days", lambda *a: fitted.append(a[1].days.last) or fit(*a))
    assert stopped(5, tmp_path, source, SPAN)
    assert fitted and max(fitted) < SPAN.last
    run = build(tmp_path, source, EARLIER)
    assert "Run it again for the rest" in caplog.text
    assert max(run.store.keys(TABLES.base)) == max(run.store.keys(TABLES.metrics))
    assert max(run.store.keys(TABLES.metrics)).isoformat() == "2023-01-31"

    build(tmp_path, source, SPAN)
    assert len(fitted) == len(set(fitted))
    assert_same(snapshot(tmp_path, SPAN), snapshot(built, SPAN))


def test_demand_that_was_read_is_cleaned_by_a_run_of_other_days(home, source):
    assert stopped("demand_clean", home, source, LIVE)
    run = build(home, source, EARLIER)
    assert run.store.keys(TABLES.history, LIVE)
    assert not run.store.keys(TABLES.base, LIVE)


def test_a_repair_that_fails_is_reported_and_holds_up_no_run(home, source, monkeypatch, caplog):
    assert stopped("reconciled_forecasts", home, source, LIVE, methods=["ols"])
    usual = reconcile.reconcile
    monkeypatch.setattr(
        reconcile, "reconcile", lambda run, days: 1 / 0 if run.days == LIVE else usual(run, days)
    )
    assert build(home, source, EARLIER).store.keys(TABLES.metrics, EARLIER)
    assert "may disagree on 2023-02-02" in caplog.text
    assert list(troubles(home).values()) == [set(LIVE)]
    build(home, source, LIVE.with_lookback(1))
    assert not troubles(home)


def test_rows_that_do_not_add_up_are_not_published_by_a_repair(home, source, caplog):
    assert stopped("published_daily", home, source, LIVE)
    store = storage.Store(home / "tables")
    rows = store.scan(TABLES.reconciled, LIVE).collect()
    spoilt = altered(rows, pl.col("series_id") == "US48", 1.0, "forecast_mw")
    store.replace_days(TABLES.reconciled, spoilt, list(LIVE))
    build(home, source, EARLIER)
    assert "reconciled_forecasts fails its coherence check" in caplog.text
    assert not store.keys(TABLES.published, LIVE)


def test_the_journal_holds_no_address_and_damage_to_it_is_named(home, source):
    secret = {"webhook_url": "http://127.0.0.1:9/secret"}
    assert stopped("base_forecasts", home, source, LIVE, **secret)
    (entry,) = home.glob("tables/unfinished/*")
    assert "secret" not in entry.read_text()
    entry.write_text("{")
    with pytest.raises(HtsError, match=r"2023-02-02.* is damaged"):
        build(home, source, LIVE)


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (TABLES.history, "hierarchy_demand differs"),
        (TABLES.base, "base_forecasts lacks"),
        (TABLES.reconciled, "not in reconciled_forecasts"),
        (TABLES.published, "published_daily differs"),
        (TABLES.daily, "published_daily differs"),
    ],
)
@pytest.mark.sampled(every=3)
def test_lost_rows_are_listed_and_a_backfill_restores_them(built, home, source, table, problem):
    day = days("2023-01-31")
    storage.Store(home / "tables").replace_days(table, table.schema.to_frame(), list(day))
    ((found, listed),) = troubles(home).items()
    assert problem in found and listed == set(day)
    build(home, source, day)
    assert_same(snapshot(home), snapshot(built))


def test_forecasts_under_other_settings_are_listed(home, source):
    dataset = open_dataset(Home.at(home), **SMALL)
    assert not list(under_other_settings(dataset))
    build(home, source, LIVE, horizon=24)
    assert [days for _, days, _ in under_other_settings(dataset)] == [set(LIVE)]
    assert not troubles(home)


def test_a_reissue_keeps_the_weather_that_the_original_saw(home, source, demand, tmp_path):
    def weather(degrees):
        file = tmp_path / "weather.csv"
        demand.select("series_id", "hour_ending", temperature_c=degrees).write_csv(file)
        return str(file)

    build(home, source, LIVE, live=True, weather=weather(10.0))
    original = snapshot(home, LIVE, without=())
    assert stopped("weather", home, source, LIVE, reissue=True, weather=weather(20.0))
    build(home, source, LIVE, reissue=True, weather=weather(30.0))
    now = snapshot(home, without=())
    assert set(now["weather"]["value"]) == {30.0}
    assert now["superseded_weather"].drop("issued_at").equals(original["weather"])
    issued = set(original["published_forecasts"]["issued_at"])
    assert set(now["superseded_weather"]["issued_at"]) == issued


def test_damaged_fits_are_made_again(built, source, tmp_path):
    fits = shutil.copytree(Home.at(built).fits, Home.at(tmp_path).fits)
    for number, file in enumerate(sorted(fits.iterdir())):
        whole = bytearray(file.read_bytes())
        whole[len(whole) // 2] ^= 0x40
        file.write_bytes(whole if number % 2 else whole[: len(whole) // 2])
    build(tmp_path, source, SPAN)
    assert_same(snapshot(tmp_path), snapshot(built))
    assert all(map(fit_cache.load, fits.iterdir()))


def limit_files(size):
    """Writes past this size fail, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextmanager
def files_limited(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    limit_files(size)
    try:
        yield
    finally:
        limit_files(before)


def test_a_full_disk_is_one_line_and_the_next_run_goes_on(built, source, tmp_path):
    for size in (0, 600, 30_000):
        with pytest.raises(OSError, match="File too large") as caught, files_limited(size):
            build(tmp_path, source, SPAN)
        assert str(caught.value).isprintable()
    build(tmp_path, source, SPAN)
    assert_same(snapshot(tmp_path), snapshot(built))


def test_a_full_disk_under_dagsters_history_is_one_line(home):
    span = ("--start", LIVE.first, "--end", LIVE.last)
    result = hts("backfill", *span, "--home", home, preexec_fn=lambda: limit_files(20_000))
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "Could not record the run" in line
