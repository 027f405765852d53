"""The coefficient tables that the SQL models fill gaps with.

They are refitted every `REFIT_DAYS` on dates fixed by the calendar, from the days before. A fit's
id is the number of its first day, counted from 1970.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from hts_pipeline.cleaning.regression import (
    RECENT_HOURS,
    SLOTS,
    Floats,
    Regression,
    profile,
    regress,
    slot_of,
)

REFIT_DAYS = 14
TRAINING_DAYS = 385
_CONTEXT_DAYS = 7
_USUAL_TRAINING_HOURS = 56 * 24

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
    },
}


def fit_tables(
    screened: pl.DataFrame, regions: Mapping[str, str], day_ids: list[int]
) -> dict[str, pl.DataFrame]:
    """The `fill_*` inputs of the SQL models, for the authorities with a gap on these days."""
    series = sorted(regions)
    last_days = {day - day % REFIT_DAYS: day for day in sorted(day_ids)}
    first_hour = (min(last_days) - TRAINING_DAYS) * 24
    logs = _sound_logs(screened, series, range(first_hour, (max(day_ids) + 1) * 24))
    rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    # One thread, because the order of a sum must not depend on the machine's load or settings.
    with threadpool_limits(1, "blas"):
        for fit_id, last_day in last_days.items():
            start, end = fit_id * 24 - first_hour, (last_day + 1) * 24 - first_hour
            past = logs[:, start - TRAINING_DAYS * 24 : start]
            fit = _Fit(dict(zip(series, past, strict=True)), regions, fit_id)
            is_sound = ~np.isnan(logs[:, start:end])
            targets = [
                name
                for name, sound in zip(series, is_sound, strict=True)
                if not sound.all() and (name in fit.sound_hours or sound.any())
            ]
            for table, row in _rows(fit, targets, range(fit_id - _CONTEXT_DAYS, last_day + 1)):
                rows[table].append((fit_id, *row))
    return {
        table: pl.DataFrame(rows[table], schema=schema, orient="row")
        for table, schema in _SCHEMAS.items()
    }


def _sound_logs(screened: pl.DataFrame, series: list[str], hours: range) -> Floats:
    sound = screened.filter(pl.col("reason").is_null(), pl.col("hour_id") >= hours.start)
    sound = sound.filter(pl.col("hour_id") < hours.stop)
    logs = np.full((len(series), len(hours)), np.nan)
    row = sound["series_id"].cast(pl.Enum(series)).to_physical().to_numpy()
    logs[row, sound["hour_id"].to_numpy() - hours.start] = sound["reported_mw"].to_numpy()
    return np.log(logs)


class _Fit:
    """What the training days before one refit say about each authority."""

    def __init__(self, logs: Mapping[str, Floats], regions: Mapping[str, str], day_id: int) -> None:
        hours = np.arange(TRAINING_DAYS * 24)
        self._logs, self._regions = logs, regions
        self._slots = slot_of(hours + day_id * 24 - len(hours))
        self.sound_hours = {
            name: sound for name, row in logs.items() if len(sound := hours[~np.isnan(row)])
        }
        self.typical = {
            name: profile(logs[name][sound[-RECENT_HOURS:]], self._slots[sound[-RECENT_HOURS:]])
            for name, sound in self.sound_hours.items()
        }
        self.donors = [name for name in self.sound_hours if self._is_reporting(name)]
        self._anomalies = np.empty((len(self.donors), len(hours)))
        self._is_sound = np.empty(self._anomalies.shape, bool)
        for row, name in enumerate(self.donors):
            anomaly = logs[name] - self.typical[name][self._slots]
            missing, sound = np.isnan(anomaly), self.sound_hours[name]
            anomaly[missing] = np.interp(hours[missing], sound, anomaly[sound])
            self._anomalies[row], self._is_sound[row] = anomaly, ~missing

    def _is_reporting(self, name: str) -> bool:
        return bool(np.count_nonzero(~np.isnan(self._logs[name][-72:])) >= 24)

    def regression(self, name: str) -> tuple[Regression, list[str]]:
        """An authority's regression, and the donors that it indexes."""
        others = np.flatnonzero([donor != name for donor in self.donors])
        hours = self.sound_hours.get(name, np.empty(0, int))
        seasonal = name not in self.donors and len(hours) > RECENT_HOURS
        if not seasonal:
            hours = hours[-_USUAL_TRAINING_HOURS:]
        others = others[self._is_sound[:, hours][others].sum(axis=1) >= 0.8 * len(hours)]
        donors = [self.donors[row] for row in others]
        prior = self._neighbour_weights(name, donors)
        if len(hours) < 48:
            return self._borrowed_pattern(
                name, donors, prior, self._anomalies[:, hours][others]
            ), donors
        anomalies = self._anomalies[:, hours][others].T
        target = self._logs[name][hours]
        return regress(target, anomalies, self._slots[hours], prior, seasonal=seasonal), donors

    def _neighbour_weights(self, name: str, donors: list[str]) -> Floats:
        """Equal weights on the authority's region, or on everyone if it is alone there."""
        near = np.array([self._regions[donor] == self._regions[name] for donor in donors], float)
        return near / near.sum() if near.any() else np.ones(len(donors)) / max(len(donors), 1)

    def _borrowed_pattern(
        self, name: str, donors: list[str], weights: Floats, anomalies: Floats
    ) -> Regression:
        """A newcomer follows its neighbours, at its own level."""
        baseline = weights @ np.reshape([self.typical[donor] for donor in donors], (-1, SLOTS))
        if name in self.sound_hours:
            hours = self.sound_hours[name]
            own = self._logs[name][hours] - weights @ anomalies - baseline[self._slots[hours]]
            baseline += np.median(own)
        used = np.flatnonzero(weights)
        return Regression(baseline, used, weights[used])


def _rows(fit: _Fit, targets: list[str], days: range) -> Iterator[tuple[str, tuple[Any, ...]]]:
    hours = np.arange(days.start * 24, days.stop * 24)
    for row in zip(hours.tolist(), slot_of(hours).tolist(), strict=True):
        yield "fill_calendar", row
    needed = set(targets)
    for name in targets:
        regression, donors = fit.regression(name)
        has_history = name in fit.sound_hours
        yield "fill_series", (name, has_history, regression.persistence, regression.signal_share)
        for slot, baseline in enumerate(regression.baseline.tolist()):
            yield "fill_baselines", (name, slot, baseline)
        for donor, weight in zip(regression.donors, regression.weights.tolist(), strict=True):
            needed.add(donors[donor])
            yield "fill_donors", (name, donors[donor], weight)
    for name in needed:
        for slot, typical in enumerate(fit.typical.get(name, np.zeros(SLOTS)).tolist()):
            yield "fill_profiles", (name, slot, typical)
