"""Replays the real archive through the real schedule, against an EIA and a NOAA that fail.

    python -m benchmarks.soak --home EMPTY_FOLDER [--days 60]

The clock moves an hour at a time. Each hour the schedule and the sensors are evaluated, and the
runs that they ask for are executed, in this process and with the default models. It exits with 1
if a verdict fails.

Delta Lake reads the system's clock, on which the 24 hours' grace for replaced files would never
end. So the grace is set to nothing, and what it would have held back is measured.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from time import process_time
from unittest.mock import patch

import numpy as np
import polars as pl
import time_machine
import typer
from pytest_httpserver import HTTPServer

from benchmarks.soak_scenario import LOOK_FAILED, NO_WEATHER, STALE, Scenario, due_time
from hts_pipeline.console import messages
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import LEAD, TABLES
from hts_pipeline.days import DAY, HOUR, DayRange
from hts_pipeline.home import HOME_VARIABLE, Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.settings import remember
from hts_pipeline.sources import noaa_downloads, web
from hts_pipeline.sources.eia_balance import KEY as HOUR_KEY
from hts_pipeline.sources.eia_balance import HalfYear
from hts_pipeline.warehouse import maintenance
from hts_pipeline.warehouse.place import Disk
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import PARTITION_DAY
from tests.pipeline.daemon import SECRET, Daemon, StubWebhook
from tests.sources.stub_eia import KEY, WEB_PAGE, StubEia, cut_short, eia_files, json_reply
from tests.sources.stub_noaa import StubNoaa

# The replay crosses into a new six-month file, and a quarter's refit.
FIRST_DAY = date(2023, 6, 1)
HISTORY_DAYS = 335
MOST_GROWTH_RATIO = 1.25
# The limit on fitted models, and room for the downloads.
MOST_CACHE_MB = 550
MB = 1e6

Verdict = tuple[bool, str]


@dataclass
class Seen:
    """What was observed along the way."""

    issued: dict[date, list[int]] = field(default_factory=dict)
    first_mae: dict[tuple[date, str], float] = field(default_factory=dict)
    troubles: dict[date, set[str]] = field(default_factory=dict)
    archive_requests: dict[date, int] = field(default_factory=dict)
    slow_hours: int = 0
    runs: Counter[tuple[str, str]] = field(default_factory=Counter)
    posts: list[tuple[datetime, str]] = field(default_factory=list)
    sizes: dict[date, Counter[str]] = field(default_factory=dict)
    vacuumed: dict[date, int] = field(default_factory=lambda: defaultdict(int))


def replay(home: Home, scenario: Scenario, server: HTTPServer) -> Seen:
    eia, hook, seen = StubEia(server), StubWebhook(server), Seen()
    remember(home, source=eia.files_url, api_url=eia.api_url, webhook_url=hook.url, workers=1)
    noaa = StubNoaa(server)
    remember(home, weather="noaa", weather_url=noaa.url)
    now, served, tidy = due_time(scenario.days.first), None, maintenance.tidy

    def measured_tidy(table: Disk) -> None:
        before = _sizes(table.path).total()
        tidy(table)
        seen.vacuumed[now.date()] += max(before - _sizes(table.path).total(), 0)

    with (
        time_machine.travel(now) as clock,
        patch.multiple(maintenance, GRACE_HOURS=0, tidy=measured_tidy),
        patch.object(web, "FIRST_WAIT_SECONDS", 0),
        patch.object(noaa_downloads, "ARCHIVE_PAUSE_SECONDS", 0),
        open_instance(home) as instance,
    ):
        daemon = Daemon(instance)
        while now < due_time(scenario.days.last) + DAY:
            clock.move_to(now)
            troubles, newest = scenario.troubles(now), scenario.newest(now)
            if newest != served:
                _publish(eia, scenario.published(newest), served)
                served = newest
            _misbehave(eia, hook, troubles, newest)
            _upset(noaa, troubles, now)
            runs = [] if "daemon down" in troubles else daemon.tick()
            seen.runs.update((run.job_name, run.status.value.lower()) for run in runs)
            seen.posts += [(now, line) for line in hook.lines[len(seen.posts) :]]
            if runs and _note_new_days(home, seen):
                seen.sizes[newest] = _sizes(home.folder)
                seen.troubles[newest] = troubles
                seen.archive_requests[newest] = len(noaa.archive_log)
                print(f"{now:%Y-%m-%d %H:%M}: forecast up to {newest}", flush=True)
            is_held_up = troubles & {"down", "throttled", "daemon down"}
            seen.slow_hours += newest not in seen.issued and not is_held_up
            now += HOUR
    return seen


def _publish(eia: StubEia, rows: pl.DataFrame, served: date | None) -> None:
    """Only the files that a revision can reach are written again."""
    if served is None:
        eia.publish_files(rows)
        return
    half = HalfYear.of(served - 31 * DAY)
    files = eia_files(rows.filter(pl.col("hour_ending").dt.date() >= half.first_day))
    files.pop(half.previous.file_name, None)
    eia.files |= files


def _misbehave(eia: StubEia, hook: StubWebhook, troubles: set[str], newest: date) -> None:
    for faults in (eia.file_faults, eia.api_faults, hook.faults):
        faults.clear()
    eia.outage = 503 if "down" in troubles else None
    over_limit = {"error": {"code": "OVER_RATE_LIMIT", "message": f"Too many requests by {KEY}"}}
    if "throttled" in troubles:
        eia.api_faults.append(json_reply(over_limit, 429, {"Retry-After": "73591"}))
    if "flaky" in troubles:
        whole = eia.files[HalfYear.of(newest).file_name]
        eia.file_faults += [json_reply({}, 429, {"Retry-After": "1"}), cut_short(whole)]
    if "webhook down" in troubles:
        hook.faults += [503] * 100


def _upset(noaa: StubNoaa, troubles: set[str], now: datetime) -> None:
    noaa.outage = 503 if "NOAA down" in troubles else None
    noaa.rewrite = (lambda _: WEB_PAGE) if "NOAA garbled" in troubles else str
    noaa.has_bulletin = lambda run: "NOAA late" not in troubles or run < now - 8 * HOUR
    noaa.bulletin_faults.clear()
    noaa.archive_faults.clear()
    if "NOAA throttled" in troubles:
        briefly, long = (json_reply({}, 429, {"Retry-After": wait}) for wait in ("1", "3600"))
        noaa.bulletin_faults += [briefly, cut_short(b" " * 1000)]
        noaa.archive_faults += [*[None] * 20, briefly, *[None] * 20, long]


def _note_new_days(home: Home, seen: Seen) -> bool:
    dataset = open_dataset(home)
    store = dataset.store
    new = live_days(dataset) - seen.issued.keys()
    for day in new:
        seen.issued[day] = _fingerprint(store, day)
        seen.first_mae |= _published_mae(store, DayRange(day, day))
    return bool(new)


def _fingerprint(store: Store, day: date) -> list[int]:
    """Every stored value of the day's forecasts, the time of issue included."""
    scans = (store.scan(table, DayRange(day, day)).collect() for table in TABLES.forecasts)
    return [hash(frozenset(rows.hash_rows())) for rows in scans]


def _published_mae(store: Store, days: DayRange) -> dict[tuple[date, str], float]:
    rows = store.scan(TABLES.metrics, days).filter("is_published", lead_day=1).collect()
    return {(day, code): mae for day, code, mae in rows.select("day", "series_id", "mae").rows()}


def _sizes(folder: Path) -> Counter[str]:
    """Without SQLite's write-ahead files, which go when their process ends."""
    sizes: Counter[str] = Counter()
    for file in folder.rglob("*"):
        if file.name.endswith(("-wal", "-shm")) or not file.is_file():
            continue
        parts = file.relative_to(folder).parts
        sizes["Delta logs" if "_delta_log" in parts else parts[0]] += file.stat().st_size
    return sizes


def verdicts_on_tables(home: Home, scenario: Scenario, seen: Seen) -> Iterator[Verdict]:
    store, days = Store(home.tables), scenario.days
    daily = (TABLES.raw, TABLES.clean, TABLES.history, *TABLES.forecasts)
    held = [store.keys(table).keys() for table in (*daily, TABLES.metrics)]
    whole = {day for day in seen.issued if all(day in keys for keys in held)}
    yield whole == set(days), f"{len(whole)} of {len(days)} days are forecast and in every table"
    yield not seen.slow_hours, f"{seen.slow_hours} ticks left an available day for later"
    changed = sum(_fingerprint(store, day) != first for day, first in seen.issued.items())
    yield not changed, f"{changed} days' forecasts changed after they were published"

    truth = scenario.published(days.last)
    cleaned = store.scan(TABLES.clean, days).collect().join(truth, on=HOUR_KEY, suffix="_final")
    wrong = cleaned.filter(pl.col("reported_mw").ne_missing(pl.col("reported_mw_final"))).height
    yield not wrong, f"{wrong} of {cleaned.height:,} cleaned hours lack their final reported value"
    mae, expected = _published_mae(store, days), _recomputed_mae(store, truth)
    revised = scenario.revisions.select("day", "series_id").rows()
    right = sum(np.isclose(mae.get(key, np.nan), expected.get(key, 0)) for key in revised)
    moved = sum(mae.get(key) != seen.first_mae.get(key) for key in revised)
    yield (
        right == len(revised) and moved > 0,
        f"{right} of {len(revised)} revised days' scores equal a recomputation from the archive; "
        f"{moved} had been scored on the first report",
    )


def _recomputed_mae(store: Store, truth: pl.DataFrame) -> dict[tuple[date, str], float]:
    forecasts = query(
        store,
        TABLES.all,
        """select series_id, hour_ending, forecast_mw, origin::date as day
        from published_forecasts join demand_clean using (series_id, hour_ending)
        where hour_ending <= origin + interval 24 hour and not is_imputed""",
    )
    errors = forecasts.join(truth, on=HOUR_KEY).group_by("day", "series_id")
    rows = errors.agg((pl.col("forecast_mw") - pl.col("reported_mw")).abs().mean()).rows()
    return {(day, code): mae for day, code, mae in rows}


def verdicts_on_weather(home: Home, scenario: Scenario, seen: Seen) -> Iterator[Verdict]:
    """The 13:00 run reaches lead 84, the 07:00 run 78, and the day before's 60."""
    store = Store(home.tables)
    reach = dict(
        store.scan(TABLES.covariates).group_by(PARTITION_DAY).agg(LEAD.max()).collect().rows()
    )
    published = store.scan(TABLES.published, scenario.days).filter(series_id="US48")
    labels = dict(published.select(PARTITION_DAY, "weather").unique().collect().rows())
    right = 0
    for day, troubles in seen.troubles.items():
        if troubles & {"NOAA down", "NOAA garbled"}:
            right += labels[day] == "missing" or reach[day] <= 60
        else:
            right += (labels[day], reach[day]) == (
                "forecast",
                78 if "NOAA late" in troubles else 84,
            )
    without = sum(label == "missing" for label in labels.values())
    yield (
        right == len(seen.troubles),
        f"{right} of {len(seen.troubles)} forecasts of the newest day had the newest weather to be "
        f"had; {without} went out marked as without any",
    )
    days = store.keys(TABLES.raw).keys()
    last = max(seen.archive_requests.values())
    done = min(day for day, count in seen.archive_requests.items() if count == last)
    yield (
        days <= reach.keys(),
        f"{len(days & reach.keys())} of {len(days)} days of history have weather; the archive had "
        f"{last} requests, the last for the forecast of {done}",
    )


def verdicts_on_alerts(home: Home, scenario: Scenario, seen: Seen) -> Iterator[Verdict]:
    opened = [(at, line) for at, line in seen.posts if line.startswith("ALERT")]
    expected = [(scenario.span(i), phrase) for i in scenario.incidents for phrase in i.alerts]
    heard = [
        [(at, line) for at, line in opened if phrase in line and start <= at <= end]
        for (start, end), phrase in expected
    ]
    once = sum(len(posts) == 1 for posts in heard)
    yield once == len(expected), f"{once} of {len(expected)} expected alerts arrived, once each"
    # The first thing that a restarted daemon sees may be a stale forecast.
    restarts = {scenario.span(i)[1] for i in scenario.incidents if i.kind == "daemon down"}
    stray = [
        line
        for at, line in set(opened).difference(*heard)
        if "The check" not in line and not (STALE in line and at in restarts)
    ]
    yield not stray, f"{len(stray)} alerts had no cause in the scenario"
    left = [a.text for a in (Alerts.read(home) or Alerts()).open.values()]
    unresolved = [text for text in left if any(x in text for x in (STALE, LOOK_FAILED, NO_WEATHER))]
    busiest = max(Counter(at.date() for at, _ in seen.posts).values(), default=0)
    yield (
        not unresolved,
        f"{len(unresolved)} of them stayed open; {len(seen.posts)} lines were posted, at most "
        f"{busiest} in a day",
    )
    files = (f for f in home.folder.rglob("*") if f.is_file() and f != home.settings_file)
    texts = (repr(seen.posts).encode(), *(f.read_bytes() for f in files if f.suffix != ".parquet"))
    leaks = sum(KEY.encode() in text or SECRET.encode() in text for text in texts)
    yield not leaks, f"{leaks} logs, notes or messages hold the key or the webhook's address"


def verdicts_on_disk(seen: Seen) -> Iterator[Verdict]:
    """Growth is linear if the second half of the days adds little more than the first did.

    The cache is shown, but judged apart: it grows by a step at each refit, up to a limit.
    """
    days = sorted(seen.sizes)
    marks = days[0], days[len(days) // 2], days[-1]
    rates = {
        part: [
            (seen.sizes[b][part] - seen.sizes[a][part]) / (b - a).days / MB
            for a, b in (marks[:2], marks[1:])
        ]
        for part in ("tables", "Delta logs", "dagster", "cache", "notes")
    }
    for part, (early, late) in rates.items():
        size = seen.sizes[days[-1]][part] / MB
        print(f"  {part}: {size:.1f} MB, growing {early:.2f} then {late:.2f} MB a day")
    replaced = list(seen.vacuumed.values())[1:]
    print(f"  replaced files that the grace would hold: up to {max(replaced) / MB:.1f} MB a day")
    early, late = np.sum([rate for part, rate in rates.items() if part != "cache"], axis=0)
    totals = [seen.sizes[day].total() - seen.sizes[day]["cache"] for day in days]
    fit = np.corrcoef([day.toordinal() for day in days], totals)[0, 1] ** 2
    cache = max(sizes["cache"] for sizes in seen.sizes.values()) / MB
    yield cache <= MOST_CACHE_MB, f"the cache reached {cache:.0f} MB"
    yield (
        late <= MOST_GROWTH_RATIO * early,
        f"the rest grew {early:.2f} then {late:.2f} MB a day; a line fits with R² {fit:.3f}",
    )


def main(
    home: Path = typer.Option(help="A folder that does not exist yet."),
    data: Path = Path("../shared"),
    days: int = typer.Option(60, min=5, max=200),
) -> None:
    home.mkdir(parents=True)
    where = Home.at(home)
    os.environ.update({HOME_VARIABLE: str(where.folder), "EIA_API_KEY": KEY})
    messages.quiet = True
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    span = DayRange(FIRST_DAY, FIRST_DAY + (days - 1) * DAY)
    scenario = Scenario(data / "eia930", span, HISTORY_DAYS)
    with HTTPServer("127.0.0.1") as server:
        seen = replay(where, scenario, server)

    for at, line in seen.posts:
        print(f"{at:%Y-%m-%d %H:%M} {line}")
    print("Runs:", ", ".join(f"{n} {job} {end}" for (job, end), n in sorted(seen.runs.items())))
    verdicts = [
        *verdicts_on_tables(where, scenario, seen),
        *verdicts_on_weather(where, scenario, seen),
        *verdicts_on_alerts(where, scenario, seen),
        *verdicts_on_disk(seen),
    ]
    for passed, finding in verdicts:
        print("pass" if passed else "FAIL", finding)
    print(f"{process_time():.0f} CPU s")
    raise typer.Exit(not all(passed for passed, _ in verdicts))


if __name__ == "__main__":
    typer.run(main)
