"""The coefficient tables that the SQL models fill gaps with.

They are refitted every `REFIT_DAYS` on dates fixed by the calendar, from the days before. A fit's
id is the number of its first day, counted from 1970.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.cleaning.fit import Fit
from hts_pipeline.cleaning.regression import SLOTS, Floats, slot_of
from hts_pipeline.threads import one_thread

REFIT_DAYS = 14
TRAINING_DAYS = 385
_CONTEXT_DAYS = 7
# A final verdict reads 420 days, so the lookback covers it only for these last days of training.
_JUDGED_DAYS = 26

_KEY = {"fit_id": pl.Int32, "series_id": pl.String}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "fill_calendar": {"fit_id": pl.Int32, "hour_id": pl.Int32, "slot": pl.Int32},
    "fill_profiles": {**_KEY, "slot": pl.Int32, "typical": pl.Float64},
    "fill_baselines": {**_KEY, "slot": pl.Int32, "baseline": pl.Float64},
    "fill_donors": {**_KEY, "donor_id": pl.String, "weight": pl.Float64},
    "fill_series": {
        **_KEY,
        "has_history": pl.Boolean,
        "persistence": pl.Float64,
        "signal_share": pl.Float64,
        "baseline_days": pl.Float64,
    },
}


def fit_tables(
    screened: pl.DataFrame, regions: Mapping[str, str], day_ids: list[int]
) -> dict[str, pl.DataFrame]:
    """The `fill_*` inputs of the SQL models, for the authorities with a gap on these days."""
    series = sorted(regions)
    last_days = {day - day % REFIT_DAYS: day for day in sorted(day_ids)}
    first_hour = (min(last_days) - TRAINING_DAYS) * 24
    hours = range(first_hour, (max(day_ids) + 1) * 24)
    logs = _log_demand(screened.filter("is_trainable"), series, hours)
    sound_logs = _log_demand(screened.filter(pl.col("reason").is_null()), series, hours)
    is_sound = ~np.isnan(sound_logs)
    rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    # One thread, because the order of a sum must not depend on the machine's settings.
    with one_thread():
        for fit_id, last_day in last_days.items():
            start, end = fit_id * 24 - first_hour, (last_day + 1) * 24 - first_hour
            first, judged = start - TRAINING_DAYS * 24, start - _JUDGED_DAYS * 24
            past = np.hstack([logs[:, first:judged], sound_logs[:, judged:start]])
            fit = Fit(dict(zip(series, past, strict=True)), np.array(hours[first:start]), regions)
            targets = [
                name
                for name, sound in zip(series, is_sound[:, start:end], strict=True)
                if not sound.all() and (name in fit.typical or sound.any())
            ]
            for table, row in _rows(fit, targets, range(fit_id - _CONTEXT_DAYS, last_day + 1)):
                rows[table].append((fit_id, *row))
    return {
        table: pl.DataFrame(rows[table], schema=schema, orient="row")
        for table, schema in _SCHEMAS.items()
    }


def _log_demand(rows: pl.DataFrame, series: list[str], hours: range) -> Floats:
    rows = rows.filter(pl.col("hour_id").is_between(hours.start, hours.stop, "left"))
    demand = np.full((len(series), len(hours)), np.nan)
    row = rows["series_id"].cast(pl.Enum(series)).to_physical().to_numpy()
    demand[row, rows["hour_id"].to_numpy() - hours.start] = rows["reported_mw"].to_numpy()
    return np.log(demand)


def _rows(fit: Fit, targets: list[str], days: range) -> Iterator[tuple[str, tuple[Any, ...]]]:
    hours = np.arange(days.start * 24, days.stop * 24)
    for row in zip(hours.tolist(), slot_of(hours).tolist(), strict=True):
        yield "fill_calendar", row
    needed = set(targets)
    for name in targets:
        regression, donors = fit.regression(name)
        needed.update(donors)
        memory = regression.persistence, regression.signal_share, regression.baseline_days
        yield "fill_series", (name, name in fit.typical, *memory)
        for slot, baseline in enumerate(regression.baseline.tolist()):
            yield "fill_baselines", (name, slot, baseline)
        for donor, weight in zip(donors, regression.weights.tolist(), strict=True):
            yield "fill_donors", (name, donor, weight)
    for name in needed:
        for slot, typical in enumerate(fit.typical.get(name, np.zeros(SLOTS)).tolist()):
            yield "fill_profiles", (name, slot, typical)
