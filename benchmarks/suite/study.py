"""The method study of 2023, on the real archive."""

import shutil
from functools import partial

from benchmarks.suite import Case, Setup, Work
from hts_pipeline.home import Home

YEAR = 2023


def study(setup: Setup) -> Work:
    from benchmarks.study_speed import study_command

    shutil.rmtree(setup.folder / "home", ignore_errors=True)
    return study_command(setup.folder / "home", setup.data, YEAR)


def recipe(setup: Setup) -> Work:
    from benchmarks.pipeline_speed import calendar_year, recipe_timing
    from benchmarks.study_speed import RECIPE_FITS

    home = Home.at(setup.folder / "home").study
    return partial(recipe_timing, home, calendar_year(YEAR), RECIPE_FITS)


CASES = [
    Case("study", "CLI", "365 days, 3 models, 10 methods", study, recipe, grows=False, target_s=720)
]
