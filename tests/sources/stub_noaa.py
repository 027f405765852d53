"""A stand-in on loopback for NOAA's bucket of bulletins and for their archive, in real layouts."""

import re
import time
from collections import deque
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from werkzeug import Response

from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.sources import noaa, noaa_downloads, noaa_runs, web

HOUR = timedelta(hours=1)
STATIONS = sorted(set(load_centres()["station"]))
ELEMENTS = ("tmp", "dpt", "sky", "wsp")
# The archive's other columns, which make a reply as large as the real ones.
_OTHERS = (
    "wdr,p06,p12,q06,q12,t06_1,t06_2,t12_1,t12_2,cig,vis,gst,t03,pzr,psn,ppl,pra,s06,slv,i06,lcb,"
    "swh,dur,mht,twd,tws,hid,sol,txn,xnd,tsd,dsd,ssd,gsd,ifc,ifv,wsd"
)
_NO_SUCH_KEY = "<?xml version='1.0'?><Error><Code>NoSuchKey</Code></Error>"


def forecast(station, run, valid):
    """Whole numbers that differ by station, run and hour. Times are hours since 1970."""
    base = sum(station.encode()) % 23 + valid % 24 + run % 17
    return {"tmp": 7 * base % 125 - 15, "dpt": base - 12, "sky": base * 9 % 101, "wsp": base % 19}


def following(demand):
    """A `forecast` whose temperature is made from demand, so that a model finds it worth using."""
    load = pl.col("reported_mw")
    degrees = (60 * load / load.median().over("series_id")).clip(0, 110)
    rows = demand.select("series_id", hour=pl.col("hour_ending").dt.epoch("s") // 3600, tmp=degrees)
    by_code = rows.drop_nulls().sort("hour").partition_by("series_id", as_dict=True)
    centres = load_centres().sort("load_mw").select("station", "series_id").rows()
    by_station = {station: by_code[code,] for station, code in centres if (code,) in by_code}

    def informative(station, run, valid):
        values = forecast(station, run, valid)
        if (own := by_station.get(station)) is not None:
            values["tmp"] = np.interp(valid, own["hour"], own["tmp"]).round().astype(int)
        return values

    return informative


def hours_of(moment):
    return int(moment.timestamp()) // 3600


def ahead_of(run):
    """The forecast hours of a run: 23 multiples of three on the clock, from 4 to 6 hours on."""
    return 6 - run.hour % 3 + 3 * np.arange(23)


def kept_hours(day):
    if day < datetime(2020, 2, 25, tzinfo=UTC):
        return 0, 7, 12, 19
    return (1, 7, 13, 19) if day < datetime(2026, 5, 5, tzinfo=UTC) else (0, 6, 12, 18)


def block(station, run, values):
    model = "NBM " if run >= datetime(2026, 11, 3, tzinfo=UTC) else "NBM V4.1"
    ahead = ahead_of(run)
    rows = {"utc": [f"{hour:02}" for hour in (run.hour + ahead) % 24]}
    rows |= {"fhr": [f"{hour:02}" for hour in ahead], "txn": [""] * 22 + [63], **values}
    lines = [
        f"{station:<7} {model} NBS GUIDANCE   {run.month:2}/{run:%d/%Y  %H}00 UTC",
        f"DT /{run:%b}  {run.day:2}".upper(),
        *(f"{name.upper()} {''.join(f'{x:>3}' for x in row)}" for name, row in rows.items()),
        "VIS " + "100" * 23,
    ]
    return "".join(f" {line}\n" for line in lines) + " " * 50 + "\n"


class StubNoaa:
    """Serves every run of `forecast` that is out by the clock, for `stations`.

    `bulletin_faults` and `archive_faults` hold replies that go out first; None lets one through.
    While `outage` is a status, every request gets it. `rewrite` may change a bulletin's text.
    `has_bulletin` and `has_archived` say which runs exist. `padding` is other stations' blocks.
    The archive answers 429 to requests less than `least_gap` seconds apart.
    """

    def __init__(self, server):
        self.url = server.url_for("/noaa")
        self.forecast, self.stations, self.rewrite = forecast, STATIONS, str
        self.has_bulletin = self.has_archived = lambda run: True
        self.bulletin_faults, self.archive_faults = deque(), deque()
        self.outage, self.padding, self.least_gap = None, 2, 0
        self.bulletin_log, self.archive_log, self.refused = [], [], 0
        self._last_request = -np.inf
        server.expect_request(re.compile("/noaa/blend")).respond_with_handler(self._bulletin)
        server.expect_request("/noaa/cgi-bin/request/mos.py").respond_with_handler(self._archive)

    def _bulletin(self, request):
        pattern = r"/noaa/blend\.(\d{8})/(\d\d)/text/blend_nbstx\.t\2z"
        day, hour = re.fullmatch(pattern, request.path).groups()
        run = datetime.strptime(f"{day}{hour}Z", "%Y%m%d%H%z")
        self.bulletin_log.append(run)
        if fault := self._fault(self.bulletin_faults):
            return fault
        if not (
            _is_out(run) and run >= datetime(2020, 5, 18, tzinfo=UTC) and self.has_bulletin(run)
        ):
            return Response(_NO_SUCH_KEY, 404)
        valid = hours_of(run) + ahead_of(run)
        blocks = [block(s, run, self.forecast(s, hours_of(run), valid)) for s in self.stations]
        other = block("086092", run, {f"x{row:02}": [10] * 23 for row in range(38)})
        return Response(self.rewrite("1\n" + other * self.padding + "".join(blocks)))

    def _archive(self, request):
        query, now = request.args, time.monotonic()
        self.archive_log.append(query)
        is_early, self._last_request = now - self._last_request < self.least_gap, now
        if is_early:
            self.refused += 1
            return Response("Too many requests", 429)
        if fault := self._fault(self.archive_faults):
            return fault
        first, last = (datetime.fromisoformat(query[end]) for end in ("sts", "ets"))
        hours = (first + n * HOUR for n in range((last - first) // HOUR + 1))
        runs = [r for r in hours if r.hour in kept_hours(r) and _is_out(r) and self.has_archived(r)]
        if not runs or query["station"] not in self.stations or query["model"] != "NBS":
            return Response(f"runtime,ftime,model,{','.join(ELEMENTS)},station\n")
        run = np.repeat([hours_of(one) for one in runs], 23)
        valid = run + np.concatenate([ahead_of(one) for one in runs])
        table = pl.DataFrame({"runtime": run, "ftime": valid}).select(
            pl.from_epoch(pl.all() * 3600).dt.strftime("%Y-%m-%d %H:%M:%S"),
            model=pl.lit("NBS"),
            **{
                name: pl.Series(values, dtype=pl.Float64 if name == "dpt" else pl.Int64)
                for name, values in self.forecast(query["station"], run, valid).items()
            },
            station=pl.lit(query["station"]),
            **{name: pl.lit(n % 12) for n, name in enumerate(_OTHERS.split(","))},
        )
        return Response(table.write_csv(), content_type="text/plain")

    def _fault(self, faults):
        if self.outage:
            return Response("Service Unavailable", self.outage)
        return faults.popleft() if faults else None


def quicken(monkeypatch, codes):
    """Leave the client only those authorities' stations, and no pauses. Returns the stations."""
    centres = load_centres().filter(pl.col("series_id").is_in(codes))
    for module in (noaa, noaa_runs):
        monkeypatch.setattr(module, "load_centres", lambda: centres)
    monkeypatch.setattr(noaa_downloads, "ARCHIVE_PAUSE_SECONDS", 0)
    monkeypatch.setattr(web, "FIRST_WAIT_SECONDS", 0)
    return set(centres["station"])


def _is_out(run):
    return run + 1.25 * HOUR <= datetime.now(UTC)
