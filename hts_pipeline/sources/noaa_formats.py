"""The two layouts of NBS, the short-range station forecasts of NOAA's National Blend of Models.

Both become one row per station, run and valid time, in metric units. A bad value becomes null.
"""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl

from hts_pipeline.days import HOUR
from hts_pipeline.errors import SourceError
from hts_pipeline.grid.authorities import STAMP
from hts_pipeline.sources.weather_files import TEMPERATURE

STEP_HOURS = 3


class _Element(NamedTuple):
    """`least` and `most` are in NOAA's unit, and shut out its codes for missing, -99 and 999."""

    code: str
    least: float
    most: float
    zero: float = 0
    scale: float = 1


COVARIATES = {
    TEMPERATURE: _Element("tmp", -80, 135, zero=32, scale=5 / 9),
    "dew_point_c": _Element("dpt", -80, 100, zero=32, scale=5 / 9),
    "cloud_cover_pct": _Element("sky", 0, 100),
    "wind_ms": _Element("wsp", 0, 200, scale=1852 / 3600),  # From knots.
}
_KEY = pl.Schema({"station": pl.String(), "run": STAMP, "valid": STAMP})
RUNS_SCHEMA = pl.Schema(_KEY | dict.fromkeys(COVARIATES, pl.Float32()))

_CODES = [element.code for element in COVARIATES.values()]
# What comes before this, the model's name and version, has had three forms.
_HEADING = re.compile(r"NBS GUIDANCE +(\d+)/ ?(\d+)/(\d{4}) +(\d\d)00 UTC")
_CELL_WIDTH = 3


class FormatError(SourceError):
    """A reply that arrived whole, but is not what the service is known to send."""


def read_bulletin(body: bytes, stations: Collection[str], run: datetime) -> pl.DataFrame:
    """Those stations' blocks. Any that is of another run is left out."""
    text, rows = body.decode("latin-1"), list[dict[str, Any]]()
    headings = list(_HEADING.finditer(text))
    for heading, after in zip(headings, [*headings[1:], None], strict=False):
        words = text[text.rfind("\n", 0, heading.start()) + 1 : heading.start()].split()
        is_of_run = tuple(map(int, heading.groups())) == (run.month, run.day, run.year, run.hour)
        if words and words[0] in stations and is_of_run:
            block = text[heading.end() : after.start() if after else None]
            rows += (
                {"station": words[0], "run": run, "valid": run + ahead * HOUR, **cells}
                for ahead, cells in _columns(block).items()
            )
    found = _in_metric(pl.DataFrame(rows, _KEY | dict.fromkeys(_CODES, pl.String())))
    if found.is_empty():
        raise FormatError("it is not a bulletin of that run's temperatures in a known layout")
    return found


def read_archive(body: bytes, station: str) -> pl.DataFrame:
    """The archive's CSV, which leaves out any column that is empty throughout."""
    try:
        table = pl.read_csv(body, infer_schema=False)
        run, valid = pl.col("runtime"), pl.col("ftime")
        rows = table.select(
            *(pl.col(code) if code in table else pl.lit(None).alias(code) for code in _CODES),
            station=pl.lit(station),
            run=run.str.to_datetime("%Y-%m-%d %H:%M:%S", time_zone=str(UTC)),
            valid=valid.str.to_datetime("%Y-%m-%d %H:%M:%S", time_zone=str(UTC)),
        )
    except pl.exceptions.PolarsError:
        raise FormatError("the reply is not a table of runs in a known layout") from None
    return _in_metric(rows)


def _columns(block: str) -> dict[int, dict[str, str]]:
    """Each forecast hour's cells. Cells can touch, so they are cut where its number ends."""
    lines = {line.lstrip()[:3].lower(): line for line in reversed(block.splitlines())}
    return {
        int(hour[0]): {
            code: lines.get(code, "")[hour.end() - _CELL_WIDTH : hour.end()] for code in _CODES
        }
        for hour in re.finditer(r"\b[0-9]{1,3}\b", lines.get("fhr", ""))
    }


def _in_metric(rows: pl.DataFrame) -> pl.DataFrame:
    def converted(element: _Element) -> pl.Expr:
        value = pl.col(element.code).cast(pl.String).str.strip_chars()
        value = value.cast(pl.Float64, strict=False)
        is_plausible = value.is_between(element.least, element.most)
        return pl.when(is_plausible).then((value - element.zero) * element.scale)

    valid = pl.col("valid")
    return (
        rows.select(*_KEY, **{name: converted(one) for name, one in COVARIATES.items()})
        .filter(valid == valid.dt.truncate(f"{STEP_HOURS}h"), valid > pl.col("run"))
        .drop_nulls(TEMPERATURE)
        .unique(list(_KEY), keep="last", maintain_order=True)
        .cast(RUNS_SCHEMA)
    )
