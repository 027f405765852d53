"""A year's `hts backfill` beside an earlier release's, in one run.

    git worktree add FOLDER fcc0d3d
    python -m benchmarks.versus_release --release FOLDER --work NEW_FOLDER

The release runs on this environment's libraries. Each home first gets the day before the year,
untimed, so that it holds the earlier years and their last fit.
"""

from datetime import date
from pathlib import Path

import typer

from benchmarks.measure import Usage, hts, run
from hts_pipeline.days import DAY
from hts_pipeline.home import Home
from hts_pipeline.settings import remember

CHECKOUT = Path(__file__).parents[1]


def backfill(code: Path, home: Path, source: Path, first: date, last: date) -> Usage:
    """What these days take, after the day before them."""

    def once(start: date, end: date) -> Usage:
        words = hts("backfill", "--start", start, "--end", end, "--home", home, "--source", source)
        return run(["env", "-C", str(code), f"PYTHONPATH={code}", *words])

    once(first - DAY, first - DAY)
    return once(first, last)


def main(
    release: Path = typer.Option(help="A checkout of the release."),
    work: Path = typer.Option(help="A folder that does not exist yet."),
    data: Path = Path("../shared"),
    year: int = 2023,
) -> None:
    work.mkdir(parents=True)
    work, source = work.resolve(), data.resolve() / "eia930"
    remember(Home.at(work / "like_for_like"), source=str(source), zones=False, horizon=72)
    codes = {"release": release.resolve(), "like_for_like": CHECKOUT, "defaults": CHECKOUT}
    first, seconds = date(year, 1, 1), {}
    for name, code in codes.items():
        used = backfill(code, work / name, source, first, date(year, 12, 31))
        seconds[name] = used.wall_s
        print(
            f"{name:14} {used.wall_s:.0f} s, {used.cpu_s:.0f} CPU s, {used.peak_mib:.0f} MiB:"
            f" {used.wall_s / seconds['release']:.2f} of the release's time",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
