"""Reading a simulated long table of ids, dates and two values, with every check."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.reconciliation_cases import Problem
from benchmarks.suite import Case, Setup, Work
from hts_pipeline.files import NUMBER, TEXT, TIME, read_table


def _reading(name: str, write: Callable[[pl.DataFrame, Path], object]) -> Case:
    def prepare(setup: Setup) -> Work:
        path = setup.folder / "table"
        write(Problem.tree(1000 * setup.scale, 270, 0).tables()[0], path)
        return partial(read_table, path, {"unique_id": TEXT, "ds": TIME}, others=NUMBER)

    return Case(name, "library", "300,000 rows", prepare, repeats=3)


_EUROPEAN = partial(
    pl.DataFrame.write_csv, separator=";", decimal_comma=True, date_format="%d.%m.%Y"
)
CASES = [
    _reading("CSV", pl.DataFrame.write_csv),
    _reading("CSV with decimal commas", _EUROPEAN),
    _reading("Parquet", pl.DataFrame.write_parquet),
]
