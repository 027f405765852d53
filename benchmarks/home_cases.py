"""The suite's cases that any home serves, and a Dask cluster to run a case on."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import hts_pipeline
from benchmarks.measure import hts, timed
from benchmarks.suite import Case, Prepare, Setup, Timing, Work
from hts_pipeline.days import DayRange
from hts_pipeline.home import Home


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def home_of(setup: Setup) -> Path:
    """Where an area's backfill leaves its home. A case that writes takes a copy."""
    return setup.folder / f"home_{setup.scale}"


def command(*arguments: object, home: Callable[[Setup], Path] = home_of) -> Prepare:
    return lambda setup: hts(*arguments, "--home", home(setup))


def call(
    name: str, *arguments: object, home: Callable[[Setup], Path] = home_of, **options: object
) -> Prepare:
    """Of the library's function, which is imported only when its case runs."""
    return lambda setup: partial(
        getattr(hts_pipeline, name), *arguments, home=home(setup), **options
    )


def on_dask(work: Callable[[str], Work]) -> Work:
    """Work for a scheduler's address, on two fresh workers on loopback whose start is not timed."""
    from tests.deployment.test_workers import Cluster

    def once() -> Timing:
        with ExitStack() as stack:
            cluster = Cluster(stack)
            cluster.add_workers(2)
            made = work(cluster.address)
            return timed(made if callable(made) else partial(subprocess.run, made, check=True))

    return once


@dataclass(frozen=True)
class HomeCases:
    size: str
    source: Callable[[Setup], Path]
    """A local one, which holds `today` as well."""
    today: date
    """The day after the last that was backfilled."""
    series: str

    def copy(self, setup: Setup, **settings: object) -> Home:
        from hts_pipeline.settings import remember

        def place(file: str, target: str) -> None:
            # A table's files are never changed in place, and are most of a home.
            (os.link if file.endswith(".parquet") else shutil.copy2)(file, target)

        folder = emptied(setup.folder / "copy")
        home = Home.at(shutil.copytree(home_of(setup), folder, copy_function=place))
        remember(home, source=str(self.source(setup)), **settings)
        return home

    def daily_run(self, setup: Setup) -> Work:
        return hts("run", "--home", self.copy(setup).folder, "--source", self.source(setup))

    def daily_job(self, setup: Setup) -> Work:
        from hts_pipeline.orchestration.launch import launch

        return partial(launch, self.copy(setup), DayRange(self.today, self.today), live=True)

    def adjust(self, setup: Setup) -> Work:
        change = (self.series, "--scale", 1.05, "--reason", "A simulated event")
        return hts("adjust", *change, "--home", self.copy(setup).folder)

    def deliver(self, setup: Setup) -> Work:
        home = self.copy(setup, destinations={"desk": "out/forecast.csv"})
        return hts("deliver", "--home", home.folder)

    def repair(self, setup: Setup) -> Work:
        return hts("repair", "--home", self.copy(setup).folder)

    def cases(self) -> Iterator[Case]:
        case, series = partial(Case, size=self.size), self.series
        yield case("run", "CLI", ours=self.daily_run, target_s=15)
        yield case("run", "Dagster job", ours=self.daily_job, target_s=15)
        yield case("adjust", "CLI", ours=self.adjust)
        yield case("deliver to a file", "CLI", ours=self.deliver)
        yield case("repair a sound home", "CLI", ours=self.repair)
        yield case("show", "CLI", ours=command("show", series), repeats=3, target_s=2)
        yield case("report", "CLI", ours=command("report"), repeats=3, target_s=5)
        for name in ("paths", "explain"):
            yield case(name, "CLI", ours=command(name, series))
            yield case(name, "library", ours=call(name, series), repeats=2)
