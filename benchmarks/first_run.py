"""Times a first `hts run`, with the default settings, against stand-ins for EIA and NOAA.

    python -m benchmarks.first_run --home NEW_FOLDER

EIA's stand-in serves the real archive, at the width of today's files. NOAA's serves weather
made from that demand, at the real sizes. Its archive refuses over a request a second. None of the
services states a bandwidth, so every reply is held back to `--megabits` a second. The clock is put
back to the archive's last day, which is the worst case: the last fit is three months old.
It exits with 1 unless the forecast is out, with weather, within ten minutes.
"""

import logging
import os
import subprocess
import sys
import time
from collections import Counter
from datetime import date
from pathlib import Path

import time_machine
import typer
from pytest_httpserver import HTTPServer
from werkzeug import Request, Response

from benchmarks.soak_scenario import due_time
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DayRange
from hts_pipeline.grid.regions import FIRST_DAY
from hts_pipeline.home import Home
from hts_pipeline.settings import remember
from hts_pipeline.sources.eia_balance import HalfYear, read_balance
from hts_pipeline.sources.noaa_downloads import ARCHIVE_PAUSE_SECONDS
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.store import Store
from tests.sources.stub_eia import StubEia, eia_files
from tests.sources.stub_noaa import StubNoaa, following

LAST_DAY = date(2023, 12, 30)
MOST_SECONDS = 600
# Blocks that bring a bulletin to 30 MB.
OTHER_STATIONS = 9200
_HTS_RUN = """
import sys, time_machine
from hts_pipeline.cli.main import main
time_machine.travel(float(sys.argv.pop())).start()
main()
"""


def main(
    home: Path = typer.Option(help="A folder that does not exist yet."),
    data: Path = Path("../shared"),
    megabits: float = 100,
    workers: int = 0,
) -> None:
    home.mkdir(parents=True)
    where, now = Home.at(home), due_time(LAST_DAY)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    sent: Counter[str] = Counter()

    def slowly(request: Request, reply: Response) -> Response:
        services = {".csv": "EIA", ".py": "the archive"}
        sent[services.get(Path(request.path).suffix, "NOAA")] += len(reply.data)
        time.sleep(len(reply.data) * 8 / (megabits * 1e6))
        return reply

    with HTTPServer("127.0.0.1") as server:
        eia, noaa = StubEia(server), StubNoaa(server)
        for handler in server.handlers:
            handler.with_post_hook(slowly)
        noaa.padding, noaa.least_gap = OTHER_STATIONS, 1
        for half in sorted({HalfYear.of(day) for day in DayRange(FIRST_DAY, LAST_DAY)}):
            rows = read_balance(data / "eia930" / f"{half.file_name}.gz", half)
            eia.files[half.file_name] = eia_files(rows, columns=65)[half.file_name]
        noaa.forecast = following(rows)
        # With EIA itself as the source, "auto" would mean the same weather.
        remember(where, source=eia.files_url, weather="noaa", weather_url=noaa.url, workers=workers)

        command = [sys.executable, "-c", _HTS_RUN, "run", "--home", home, str(now.timestamp())]
        started = time.monotonic()
        with time_machine.travel(now):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - started

    store, used = Store(where.tables), os.times()
    newest = "origin = (select max(origin) from published_forecasts)"
    labels = query(store, TABLES.all, f"select weather from published_forecasts where {newest}")
    print(f"{seconds:.0f} s, with {used.children_user + used.children_system:.0f} CPU s")
    pauses = len(noaa.archive_log) * ARCHIVE_PAUSE_SECONDS
    # The archive's replies arrive within its pauses.
    transfers = (sent.total() - sent["the archive"]) * 8 / (megabits * 1e6)
    print(f"{pauses:.0f} s of pauses for the archive, and {transfers:.0f} s of other transfers")
    print(", ".join(f"{size / 1e6:.0f} MB from {name}" for name, size in sent.items()))
    print(
        f"{len(noaa.bulletin_log)} bulletins, {len(noaa.archive_log)} requests to the archive, "
        f"{noaa.refused} refused; {len(store.keys(TABLES.covariates))} days of weather"
    )
    is_whole = set(labels["weather"]) == {"forecast"} and not noaa.refused
    raise typer.Exit(not is_whole or seconds > MOST_SECONDS)


if __name__ == "__main__":
    typer.run(main)
