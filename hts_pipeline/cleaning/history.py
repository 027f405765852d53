"""Screens any history and fills its gaps, with the models in `dbt_like_sql/history/`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from hts_pipeline.cleaning.triage import doubtful_days

IS_MARKED = "_is_marked"

_YEAR_DAYS = 365.25
_LOOKBACK_CYCLES, _LEAST_LOOKBACK = 4, 24
_MOVABLE_WEEKS = 3  # Easter falls within this many weeks of its anniversary.
_BATCH_CELLS = 2_000_000
_KEY = ["series", "step"]
_REPORTS = pl.Schema({"series": pl.Int32(), "step": pl.Int64(), "reported": pl.Float64()})
_CLEAN = pl.Schema(
    {**_REPORTS, "value": pl.Float64(), "reason": pl.String(), "is_estimate": pl.Boolean()}
)
_NO_ROWS = pl.DataFrame(schema={"track": pl.Int64, "step": pl.Int64, "reason": pl.String})


@dataclass(frozen=True)
class Rules:
    seasons: tuple[int, ...]
    """Cycle lengths in steps, shortest first."""
    step_days: float
    """NaN for numbered steps."""
    missing: str
    """What an absent row means: "zero", "fill" (unknown) or "auto"."""
    screen: bool = True
    steps_per_partition: int | None = None
    """None makes the whole history one partition."""

    @property
    def lookback(self) -> int:
        """The steps before a partition that its rows depend on."""
        last_year = _yearly_lags(self) if self.step_days >= 1 else {}
        return max(
            _LOOKBACK_CYCLES * max(self.seasons, default=1),
            max(last_year, default=0) + _steps(self, 7, 1),
            _steps(self, 28, _LEAST_LOOKBACK),
        )


def clean_history(reports: pl.DataFrame, rules: Rules, steps: range) -> pl.DataFrame:
    """A finite value for each of `steps` at which a series is a member, by series and step.

    Args:
        reports: `series`, `step`, `reported` (null if empty) and any covariates `x0`, `x1`, ...
            An empty value that `IS_MARKED` is no sign that its series has ended.

    Returns:
        `series`, `step`, `reported`, `value`; `reason`, null where the two are equal; and
        `is_estimate`, true for a guess that must not be scored.
    """
    if reports.is_empty() or not steps:
        return _CLEAN.to_frame()
    reported = pl.col("reported")
    reports = reports.cast(_REPORTS).with_columns(pl.when(reported.is_finite()).then(reported))
    if (size := rules.steps_per_partition) is None:
        end = max(steps[-1], reports.select(pl.max("step")).item())
        whole = reports.with_columns(part=pl.lit(0, pl.Int64), has_all=True)
        batches = [_clean(whole, rules, end + 1)]
    else:
        batches = [_CLEAN.to_frame(), *_by_partition(reports, rules, steps, size)]
    wanted = pl.col("step").is_between(steps[0], steps[-1])
    return pl.concat(batches).filter(wanted).sort("series", "step")


def _by_partition(
    reports: pl.DataFrame, rules: Rules, steps: range, size: int
) -> Iterator[pl.DataFrame]:
    """A track is one series as one partition sees it. `has_all` if none there is spared."""
    part, reach = pl.col("part"), size + rules.lookback
    if size == rules.step_days == 1:
        tracks = doubtful_days(reports, steps, (*rules.seasons, 7)[0])
        plain = reports.join(tracks, left_on=_KEY, right_on=["series", "part"], how="anti")
        yield plain.select(*_REPORTS, value="reported", reason=None, is_estimate=False).cast(_CLEAN)
    else:
        parts = pl.DataFrame({"part": range(steps[0] // size, steps[-1] // size + 1)})
        tracks = reports.select("series", has_all=True).unique().join(parts, how="cross")
    tracks = tracks.sort(part).with_columns(step=(part + 1) * size - 1)
    if rules.screen:
        # With only zeros in sight a series has not launched, and gets no rows.
        active = reports.filter(pl.col("reported") != 0).select(*_KEY, is_seen=True).sort("step")
        tracks = tracks.join_asof(
            active, on="step", by="series", tolerance=reach - 1, check_sortedness=False
        ).filter("is_seen")
    batch = part.rank("min").cast(pl.Int64) * reach // _BATCH_CELLS
    for some in tracks.select("series", part, "has_all", batch=batch).partition_by("batch"):
        yield _clean(_as_seen_by(some, reports, size, rules), rules, size)


def _as_seen_by(
    tracks: pl.DataFrame, reports: pl.DataFrame, size: int, rules: Rules
) -> pl.DataFrame:
    """A copy of each report for each partition that may read it. No model looks across copies."""
    start = pl.col("part") * size
    window = tracks.with_columns(step=pl.int_ranges(start - rules.lookback, start + size))
    return window.explode("step").join(reports, on=_KEY)


def _clean(reports: pl.DataFrame, rules: Rules, size: int) -> pl.DataFrame:
    # Imported here, so that DuckDB loads only when there is something to clean.
    from hts_pipeline.warehouse.sql import SqlModels

    if reports.is_empty():
        return _CLEAN.to_frame()
    part = pl.col("part")
    is_trailing = pl.col("step") > pl.col("step").filter(pl.col("reported").is_not_null()).max()
    marked = (is_trailing & pl.col(IS_MARKED)).sum() if IS_MARKED in reports else pl.lit(0)
    tracks = (
        reports.group_by("part", "series")
        .agg(pl.first("has_all"), first_step=pl.min("step"), marked_steps=marked)
        .with_columns(
            pl.min("first_step").over(part),
            track=pl.int_range(pl.len()),
            first_own_step=part * size,
            last_step=(part + 1) * size - 1,
        )
    )
    reports = reports.join(tracks.select("part", "series", "track"), on=["part", "series"])
    models = SqlModels(
        history_reports=reports.select("track", "step", "reported"),
        history_tracks=tracks,
        history_covariates=_covariates(reports),
        history_rules=_limits(rules),
        history_seasons=pl.DataFrame({"season": rules.seasons}, {"season": pl.Int64}).filter(
            pl.col("season") > 1
        ),
        history_lags=_lags(rules),
    )
    # An empty table stands in for the models that have nothing to find.
    if not rules.screen:
        models.add(history_faults=_NO_ROWS)
    if reports.height == (tracks["last_step"] - tracks["first_step"] + 1).sum():
        models.add(history_absences=_NO_ROWS)
    return models.frame("history_clean").rename({"clean_value": "value"}).cast(_CLEAN)


def _covariates(reports: pl.DataFrame) -> pl.DataFrame:
    """One row per track, step and covariate that varies, scaled from 0 to 1."""
    x = pl.selectors.matches(r"^x\d+$").cast(pl.Float64).fill_nan(None)
    lowest, highest = x.min().over("track"), x.max().over("track")
    return (
        reports.select(
            "track", "step", (x - lowest) / (highest - lowest), none=pl.lit(None, pl.Float64)
        )
        .unpivot(index=["track", "step"], variable_name="covariate", value_name="share_of_range")
        .filter(pl.col("share_of_range").is_finite())
    )


def _steps(rules: Rules, days: float, least: int) -> int:
    return least if math.isnan(rules.step_days) else max(round(days / rules.step_days), least)


def _limits(rules: Rules) -> pl.DataFrame:
    """The lengths that depend on the grid, in steps."""
    is_within_day = rules.step_days < 1
    spike_steps = 12 if is_within_day else 2 if rules.step_days > 31 else 3
    limits = {
        "missing": rules.missing,
        "screen": rules.screen,
        "is_within_day": is_within_day,
        "is_partitioned": rules.steps_per_partition is not None,
        "year_steps": min(
            (lag for lag, movable in _yearly_lags(rules).items() if not movable),
            default=max(rules.seasons, default=0),
        ),
        # The longest spike, and the steps to each side that give the level around it.
        "spike_steps": spike_steps,
        "reach_steps": spike_steps + 3,
        # The longest run of zeros that is an outage: once it is over, and while it lasts.
        "outage_steps": _steps(rules, 7 if is_within_day else 92, 4),
        "open_outage_steps": _steps(rules, 2 if is_within_day else 7, min(spike_steps, 3)),
        # The silence after which a series has ended.
        "patience_steps": _steps(rules, 21, 4 if rules.step_days > 31 else 6),
    }
    return pl.DataFrame([limits])


def _yearly_lags(rules: Rules) -> dict[int, bool]:
    """The steps to the same event next year, each with whether only a movable feast has it."""
    if not rules.step_days < _YEAR_DAYS / 1.5:
        return {}
    if rules.step_days > 7:
        year = round(_YEAR_DAYS / rules.step_days)
        return {year: False} | ({year - 1: True, year + 1: True} if year >= 12 else {})
    week, day = 7 / rules.step_days, 1 / rules.step_days
    if rules.step_days == 1 and rules.seasons in ((5,), (6,)):
        week = rules.seasons[0]  # Business days.
    moved = range(52 - _MOVABLE_WEEKS, 52 + _MOVABLE_WEEKS + 1)
    fixed = (52 * week, 52 * week + day, 52 * week + 2 * day, 53 * week)
    return {round(n * week): True for n in moved} | {round(lag): False for lag in fixed}


def _lags(rules: Rules) -> pl.DataFrame:
    """Where to look for the same event in another cycle, earlier or later."""
    yearly = _yearly_lags(rules)
    rows = [
        (sign * lag, lag in yearly, yearly.get(lag, False))
        for lag in {*rules.seasons, *yearly}
        for sign in (-1, 1)
    ]
    schema = {"lag_steps": pl.Int64, "is_yearly": pl.Boolean, "is_movable": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")
