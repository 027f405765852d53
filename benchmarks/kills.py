"""Kills `hts backfill` at random moments, runs it again, and compares the tables.

    python -m benchmarks.kills [--data ../shared] [--rounds 30] [--seed 0] [--bucket]

Each round starts from an empty home. The rounds take turns, shuffled, over start-up, each
stage, the report and shutdown. SIGKILL falls at a random share of the time that the phase took in
an undisturbed run. Only the command's own process is killed, so its workers have to notice.

With --bucket the tables are in a SeaweedFS server that this starts on loopback.
"""

import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from random import Random
from shutil import rmtree
from tempfile import TemporaryDirectory
from uuid import uuid4

import dagster as dg
import polars as pl
import psutil
import typer

from benchmarks.measure import hts
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.home import Home
from hts_pipeline.pipeline.consistency import out_of_step
from hts_pipeline.settings import remember
from hts_pipeline.sources.eia_balance import AUTHORITY
from tests.warehouse import s3

FILE = "EIA930_BALANCE_2018_Jan_Jun.csv"
AUTHORITIES = ("BANC", "CISO", "ERCO", "BPAT", "PACE", "PJM")
FIRST, LAST = "2018-01-25", "2018-02-05"
MODELS = ["ensemble", "ets", "seasonal_naive"]
_STAGE_END = re.compile(r"(.+): [\d.]+ s\n")
_SECONDS_FOR_WORKERS_TO_EXIT = 30


@dataclass(frozen=True)
class Backfill:
    home: Home
    source: Path
    weather: Path
    tables_url: str = ""

    def afresh(self) -> "Backfill":
        rmtree(self.home.folder, ignore_errors=True)
        return replace(self, tables_url=self.tables_url and f"s3://{s3.BUCKET}/{uuid4().hex}")

    def start(self) -> psutil.Popen:
        remember(self.home, models=MODELS, workers=2, tables_url=self.tables_url)
        options = ["--home", self.home.folder, "--source", self.source, "--weather", self.weather]
        command = hts("backfill", "--start", FIRST, "--end", LAST, *options)
        return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def phases(self, run: psutil.Popen) -> Iterator[str]:
        """Each phase's name as it ends. A stage prints a line then."""
        while not (self.home.folder / "run.lock").exists() and run.poll() is None:
            time.sleep(0.01)
        if (self.home.folder / "run.lock").exists():
            yield "Starting"
            yield from (ended[1] for line in run.stderr if (ended := _STAGE_END.fullmatch(line)))

    def timed(self) -> dict[str, float]:
        """Run undisturbed, and give each phase's seconds."""
        with self.start() as run:
            started = time.perf_counter()
            ends = {phase: time.perf_counter() for phase in self.phases(run)}
            if run.wait():
                raise SystemExit("The undisturbed run failed.")
        ends["Shutting down"] = time.perf_counter()
        stamps = pairwise([started, *ends.values()])
        return {phase: end - start for phase, (start, end) in zip(ends, stamps, strict=True)}

    def killed(self, phase: int, delay: float) -> tuple[int, int] | None:
        """The phase that the kill hit and the workers that outlived it, unless it came too late."""
        with self.start() as run:
            phases = self.phases(run)
            list(islice(phases, phase))
            time.sleep(delay)
            if run.poll() is not None:
                return None
            workers = run.children(recursive=True)
            run.kill()
            survivors = _survivors(workers)
            return phase + len(list(phases)), survivors

    def faults_after_a_rerun(self, expected: dict[str, pl.DataFrame]) -> list[str]:
        with self.start() as run:
            errors = run.communicate()[1]
        if run.returncode:
            return [f"the rerun failed: {errors.splitlines()[-1]}"]
        found = tables(self.home)
        with dg.DagsterInstance.from_config(str(self.home.dagster_home)) as instance:
            unended = [run for run in instance.get_runs() if not run.is_finished]
        return [
            *(f"{name} differs" for name, rows in found.items() if not rows.equals(expected[name])),
            *map(str, out_of_step(open_dataset(self.home))),
            *(f"Dagster shows a run as {run.status.value}" for run in unended),
        ]


def _survivors(workers: list[psutil.Process]) -> int:
    """How many are still running when their time is up. Those are killed."""

    def is_running(worker: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess):
            return worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + _SECONDS_FOR_WORKERS_TO_EXIT
    while (workers := list(filter(is_running, workers))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for worker in workers:
        worker.kill()
    return len(workers)


def tables(home: Home) -> dict[str, pl.DataFrame]:
    """Every column but `issued_at`, the hidden ones included."""
    store = open_dataset(home).store
    return {
        table.name: store.scan(table).sort(table.key).drop("issued_at", strict=False).collect()
        for table in TABLES.all
        if not table.name.startswith("revised_")
    }


def cut_of_the_archive(data: Path, folder: Path) -> tuple[Path, Path]:
    """A source folder and a weather file for a few authorities, their values untouched."""
    source, weather = folder / "source", folder / "weather.parquet"
    source.mkdir()
    rows = pl.read_csv(data / "eia930" / f"{FILE}.gz", infer_schema=False)
    is_kept = pl.col("Data Date").is_between(pl.lit("01/07/2018"), pl.lit("02/28/2018"))
    rows.filter(is_kept, pl.col(AUTHORITY).is_in(AUTHORITIES)).write_csv(source / FILE)
    rows = pl.read_parquet(data / "weather" / "temperature_2016_2018.parquet")
    rows.filter(pl.col("series_id").is_in(AUTHORITIES)).write_parquet(weather)
    return source, weather


def main(
    data: Path = Path("../shared"), rounds: int = 30, seed: int = 0, bucket: bool = False
) -> None:
    random, hit, sound = Random(seed), Counter[str](), 0
    with TemporaryDirectory() as folder, ExitStack() as servers:
        job = Backfill(Home.at(Path(folder, "home")), *cut_of_the_archive(data, Path(folder)))
        if bucket:
            if not s3.WEED:
                raise SystemExit(s3.NO_WEED)
            os.environ.update(servers.enter_context(s3.s3_server()))
            job = replace(job, tables_url=f"s3://{s3.BUCKET}/undisturbed")
        names, seconds = zip(*job.timed().items(), strict=True)
        expected = tables(job.home)
        rows, fits = sum(map(len, expected.values())), len(list(job.home.fits.iterdir()))
        print(f"Undisturbed: {sum(seconds):.1f} s, {rows:,} rows, {fits} fits", flush=True)
        turns = random.sample(range(len(names)), len(names))
        for number in range(rounds):
            phase, outcome = turns[number % len(names)], None
            while outcome is None:
                job = job.afresh()
                delay = random.uniform(0, seconds[phase])
                outcome = job.killed(phase, delay)
            name, survivors = names[outcome[0]], outcome[1]
            faults = job.faults_after_a_rerun(expected)
            faults += [f"{survivors} workers survived"] if survivors else []
            hit[name] += 1
            sound += not faults
            print(f"{number + 1:2}. {name}: {'; '.join(faults) or 'equal'}", flush=True)
    print("Kills:", ", ".join(f"{name} {hit[name]}" for name in names))
    print(f"{sound} of {rounds} reruns left the undisturbed run's tables and nothing else amiss.")
    print(f"It took {sum(os.times()[:4]) / 60:.1f} CPU minutes.")
    raise typer.Exit(sound < rounds)


if __name__ == "__main__":
    typer.run(main)
