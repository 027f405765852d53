"""The method study of 2023, on the real archive."""

from functools import partial

from benchmarks.home_cases import emptied
from benchmarks.suite import Case, Setup, Work
from hts_pipeline.home import Home

YEAR = 2023
# Each takes about eight seconds. `benchmarks.study_speed` times more of them.
_ARIMA_FITS = 10


def study(setup: Setup) -> Work:
    from benchmarks.study_speed import study_command

    return study_command(emptied(setup.folder / "home"), setup.data, YEAR)


def recipe(setup: Setup) -> Work:
    from benchmarks.pipeline_speed import calendar_year, recipe_timing
    from benchmarks.study_speed import RECIPE_FITS

    home = Home.at(setup.folder / "home").study
    return partial(recipe_timing, home, calendar_year(YEAR), RECIPE_FITS | {"arima": _ARIMA_FITS})


CASES = [
    Case("study", "CLI", "365 days, 3 models, 10 methods", study, recipe, grows=False, target_s=720)
]
