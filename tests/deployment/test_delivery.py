"""Delivery to files, databases and an endpoint: each forecast once, whatever goes wrong."""

import json
import logging
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import date

import dagster as dg
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from werkzeug import Response

from hts_pipeline import build_definitions
from hts_pipeline.datasets import open_dataset
from hts_pipeline.delivery import dispatch
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.deliver_now import deliver_now
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.settings import load_settings, remember, shareable_settings
from tests.deployment.postgres import PASSWORD, SECRET, restartable_postgres
from tests.deployment.support import eventually, free_port
from tests.pipeline import own
from tests.pipeline.support import HTS, build_days, days, hts, sql

FORMULA, INJECTION = '=HYPERLINK("x")', "'); drop table forecasts; --"
KEY = "shop: 100%s"
NEWEST, NEXT = date(2023, 1, 20), date(2023, 1, 21)
ROWS = 3 * 2  # Series times steps.


def history(until=NEWEST, factor=1.0):
    keys = pl.DataFrame({KEY: [FORMULA, INJECTION]})
    rows = own.simulated(pl.date_range(date(2023, 1, 2), date(2023, 2, 1), eager=True), 7, keys)
    return rows.filter(pl.col("date") <= until).with_columns(pl.col("units") * factor)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Three backfilled forecasts, and none that is live."""
    options = ("--models", "seasonal_naive", "--methods", "bottom_up", "--no-screen")
    home = tmp_path_factory.mktemp("delivery") / "home"
    own.init(home, history(), 2, *options, levels=KEY, quick=False)
    build_days(home, days("2023-01-18", str(NEWEST)))
    return home


@pytest.fixture
def home(built, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "WAIT_SECONDS", 0)
    home = Home.at(shutil.copytree(built, tmp_path / "home"))
    remember(home, source=str(tmp_path / "source.parquet"))
    history().write_parquet(tmp_path / "source.parquet")
    return home


class Endpoint:
    """It takes each key once, and answers with `statuses` before it takes any."""

    def __init__(self, server):
        self.url, self.requests, self.taken = server.url_for(f"/in/{SECRET}"), [], {}
        self.statuses, self.after_taking = [], lambda: None
        server.expect_request(f"/in/{SECRET}", method="POST").respond_with_handler(self._handle)

    def _handle(self, request):
        self.requests.append(request.headers)
        if self.statuses:
            return Response(SECRET, self.statuses.pop(0))
        body = json.loads(request.data)
        assert self.taken.setdefault(request.headers["Idempotency-Key"], body) == body
        self.after_taking()
        return Response(status=201)

    @property
    def versions(self):
        return [(body["day"][-2:], body["revision"]) for body in self.taken.values()]


@pytest.fixture
def endpoint(httpserver):
    return Endpoint(httpserver)


def deliver(home, **options):
    return {one.name: one for one in deliver_now(open_dataset(home), **options)}


def issue(home, until, factor=1.0, **options):
    history(until, factor).write_parquet(load_settings(home).source)
    build_days(home.folder, days(str(until)), live=True, **options)


def published(home, day):
    where = f"where origin = '{day}' order by series_id, time"
    return sql(home.folder, f"select * from published_forecasts {where}")


def query(home, text):
    with closing(sqlite3.connect(home.folder / "desk.db")) as database, database:
        return database.execute(text).fetchall()


def test_every_kind_gets_the_newest_forecast_once_with_text_as_text(home, endpoint, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    files = {kind: f"out/forecast.{kind}" for kind in ("csv", "parquet", "xlsx")}
    web = {"to": endpoint.url, "headers": {"Authorization": "Bearer ${TOKEN}"}}
    remember(home, destinations=files | {"db": "sqlite:///desk.db", "web": web})
    assert [one.sent for one in deliver(home).values()] == [[NEWEST]] * 5
    assert [one.sent for one in deliver(home).values()] == [[]] * 5

    expected, out = published(home, NEWEST), home.folder / "out"
    assert_frame_equal(pl.read_parquet(out / "forecast.parquet")[expected.columns], expected)
    assert set(pl.read_csv(out / "forecast.csv")[KEY]) == {None, f"'{FORMULA}", INJECTION}
    assert set(pl.read_excel(out / "forecast.xlsx")[KEY]) == {None, FORMULA, INJECTION}
    stored = query(home, f'select "{KEY}", forecast from forecasts order by series_id, time')
    assert stored == expected.select(KEY, "forecast").rows()
    ((headers,), (body,)) = endpoint.requests, endpoint.taken.values()
    assert [(row[KEY], row["forecast"]) for row in body["rows"]] == stored
    assert headers["Authorization"] == f"Bearer {SECRET}"
    assert SECRET not in str(shareable_settings(home)) + repr(load_settings(home))


def test_an_outage_is_alerted_and_caught_up_and_a_correction_replaces(home, endpoint, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "werkzeug")
    remember(home, destinations={"web": endpoint.url, "db": "sqlite:///desk.db", "one": "f.csv"})
    endpoint.statuses = [503] * dispatch.ATTEMPTS
    outcomes = deliver(home)
    assert (outcomes["web"].waiting, outcomes["db"].sent) == ([NEWEST], [NEWEST])
    assert "HTTP 503" in Alerts.read(home).open["delivery to web"].text
    assert len({headers["Idempotency-Key"] for headers in endpoint.requests}) == 1

    issue(home, NEXT)
    endpoint.statuses = [429]
    assert deliver(home)["web"].sent == [NEWEST, NEXT]
    assert not Alerts.read(home).open
    # The first numbers come back, and the receiver must not take them for a repeat.
    for factor in (2.0, 1.0):
        issue(home, NEXT, factor, reissue=True)
        deliver(home)
    assert endpoint.versions == [("20", 1), ("21", 1), ("21", 2), ("21", 3)]
    counts = "select origin, revision, count(*) from forecasts group by 1, 2"
    assert query(home, counts) == [(str(NEWEST), 1, ROWS), (str(NEXT), 3, ROWS)]
    assert set(pl.read_csv(home.folder / "f.csv")["origin"]) == {str(NEXT)}
    assert SECRET not in caplog.text


def test_an_adjustment_and_its_withdrawal_are_each_a_replacement(home, endpoint):
    remember(home, destinations={"web": {"to": endpoint.url, "series": ["total"]}})
    deliver(home)
    for change in (("total", "--add", 50, "--reason", "A fair"), ("--revoke", 1)):
        own.command("adjust", *change, "--home", home.folder)
        said = own.command("explain", "total", "--home", home.folder).stderr
        assert ("without the adjustments" in said) == ("--add" in change)
        deliver(home)
    assert endpoint.versions == [("20", 1), ("20", 2), ("20", 3)]
    rows = [body["rows"][0] for body in endpoint.taken.values()]
    assert [row["is_adjusted"] for row in rows] == [False, True, False]
    assert [row["forecast"] - rows[0]["forecast"] for row in rows] == pytest.approx([0, 50, 0])


def test_older_forecasts_go_only_on_request_and_a_refused_one_blocks_no_newer(home, endpoint):
    archive = {"to": "all/{day}.csv", "backfills": True, "series": ["total"]}
    remember(home, destinations={"web": endpoint.url, "archive": archive})
    endpoint.statuses = [400]
    with pytest.raises(HtsError, match=r"web failed, and 2023-01-18 to 2023-01-19 .* HTTP 400"):
        own.command(
            "deliver", "--start", "2023-01-18", "--end", "2023-01-19", "--home", home.folder
        )
    assert (endpoint.versions, len(endpoint.requests)) == ([("20", 1)], 2)
    every = sql(home.folder, "select * from published_forecasts where series_id = 'total'")
    assert pl.read_csv(home.folder / "all" / "*.csv").height == every.height
    assert (
        "web: sent 2023-01-18 to"
        in own.command("deliver", "--to", "web", "--home", home.folder).stderr
    )

    (home.tables / "deliveries" / "web.json").write_text("{")
    assert deliver(home)["web"].sent == [NEWEST]
    assert len(endpoint.taken) == 3


@pytest.mark.parametrize(
    ("destination", "cause"),
    [
        ("no/such/folder.csv", "No such file"),
        ("../source.parquet", "among the home's tables or inputs"),
        ("${NOT_SET}", "NOT_SET is not set"),
        ("sqlite:///desk.db", "lacks these columns: origin, series_id"),
        (f"nodatabase://hts:{SECRET}@127.0.0.1/hts", "nodatabase"),
        (f"http://hts:{SECRET}@127.0.0.1:PORT/{SECRET}", "could not be reached"),
        ({"to": "f.csv", "series": ["nobody"]}, "Unknown series"),
        ({"to": "f.csv", "daily": True}, "EIA's hourly demand"),
    ],
)
def test_a_bad_destination_names_its_cause_and_no_secret(home, destination, cause):
    query(home, "create table forecasts as select 'mine' as note")
    if isinstance(destination, str):
        destination = destination.replace("PORT", str(free_port()))
    remember(home, destinations={"bad": destination, "good": "good.csv"})
    bad, good = map(deliver(home).get, ["bad", "good"])
    assert cause in bad.cause
    assert SECRET not in bad.cause
    assert good.sent == [NEWEST]
    assert query(home, "select * from forecasts") == [("mine",)]
    remember(home, destinations={"good": "good.csv"})
    deliver(home)
    assert not Alerts.read(home).open


def test_a_mistake_in_the_settings_is_named(home):
    remember(home, destinations={"desk": f"{SECRET}.txt"})
    with pytest.raises(InputError, match=r"destinations\.desk\.to in .*: must be a \.csv") as error:
        load_settings(home)
    assert SECRET not in str(error.value)


def test_the_asset_fails_only_its_check_and_the_sensor_tries_again(home, endpoint, caplog):
    remember(home, destinations={"web": endpoint.url})
    history(NEXT).write_parquet(load_settings(home).source)
    scored, endpoint.statuses = "select max(period) from forecast_metrics", [401]
    launch(home, days(str(NEXT)), live=True)
    assert sql(home.folder, scored).item() == NEXT
    assert "Delivery to web failed, and 2023-01-21 will follow. It answered HTTP 401" in caplog.text

    definitions = build_definitions(home.folder, prefix="shop")
    sensor = definitions.resolve_sensor_def("shop_retry_deliveries")
    with dg.instance_for_test() as instance:
        context = dg.build_sensor_context(instance, definitions=definitions)
        (request,) = sensor.evaluate_tick(context).run_requests
        result = definitions.resolve_job_def("shop_deliver_forecasts").execute_in_process(
            request.run_config, instance=instance, partition_key=request.partition_key
        )
        assert [check.passed for check in result.get_asset_check_evaluations()] == [True]
        assert sensor.evaluate_tick(context).skip_message == "No forecast is waiting."
    assert endpoint.versions == [("21", 1)]


@pytest.mark.slow
def test_postgres_and_an_endpoint_get_each_forecast_once_through_kills_and_an_outage(
    home, endpoint, monkeypatch
):
    psycopg2 = pytest.importorskip("psycopg2", reason="needs the postgres extra")
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    command, said = [*HTS, "run", "--home", home.folder], []

    def run(until):
        history(date(2023, 1, until)).write_parquet(load_settings(home).source)
        return subprocess.Popen(
            command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
        )

    def ended(process):
        said.append(process.communicate()[1])
        return process.returncode

    with restartable_postgres() as (port, start, stop):

        def connect():
            place = {"host": "127.0.0.1", "port": port, "dbname": "postgres"}
            database = psycopg2.connect(user="hts", password=PASSWORD, **place)
            database.autocommit = True
            return closing(database)

        def ask(text):
            with connect() as database, database.cursor() as cursor:
                cursor.execute(text)
                return cursor.fetchall() if cursor.description else None

        url = f"postgresql://hts:${{DB_PASSWORD}}@127.0.0.1:{port}/postgres"
        remember(home, destinations={"db": url, "web": endpoint.url})

        # Killed after the endpoint has taken a forecast, and before it says so.
        process = run(20)
        endpoint.after_taking = process.kill
        assert ended(process) == -9
        endpoint.after_taking = lambda: None

        # Killed in the database's transaction, with the rows written and not committed.
        ask(
            "create function halt() returns trigger language plpgsql as "
            "'begin perform pg_advisory_xact_lock(1); return null; end'; "
            "create trigger halt after insert on forecasts execute function halt()"
        )
        with connect() as holder:
            holder.cursor().execute("select pg_advisory_lock(1)")
            process = run(21)
            waits = "select 1 from pg_locks where not granted"
            eventually(lambda: ask(waits) or process.poll() is not None)
            process.kill()
            assert ended(process) == -9
        assert ask("select count(*) from forecasts") == [(ROWS,)]

        # Both are down for two days' forecasts, which are published and scored all the same.
        stop()
        endpoint.statuses = [503] * 99
        assert ended(run(23)) == 0
        assert sql(home.folder, "select max(period) from forecast_metrics").item().day == 23
        assert set(Alerts.read(home).open) >= {"delivery to db", "delivery to web"}
        start()
        endpoint.statuses = []
        caught_up = hts("deliver", "--home", home.folder)
        assert caught_up.returncode == 0, caught_up.stderr

        columns = "origin, series_id, time, forecast, q97"
        issued = f"select {columns} from published_forecasts where origin >= '{NEWEST}'"
        expected = sorted(sql(home.folder, issued).rows())
        assert len(expected) == 4 * ROWS
        assert sorted(ask(f"select {columns} from forecasts")) == expected
    assert endpoint.versions == [(str(day), 1) for day in range(20, 24)]
    posted = [row["forecast"] for body in endpoint.taken.values() for row in body["rows"]]
    assert posted == [row[3] for row in expected]
    assert not any(topic.startswith("delivery") for topic in Alerts.read(home).open)
    assert SECRET not in "".join(said) + caught_up.stderr
    holding = [
        f for f in home.folder.rglob("*") if f.is_file() and SECRET.encode() in f.read_bytes()
    ]
    assert holding == [home.settings_file]
