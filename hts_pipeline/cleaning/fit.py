"""What the days before one refit say about each authority."""

from collections.abc import Mapping

import numpy as np

from hts_pipeline.cleaning.regression import (
    SLOTS,
    WEEK,
    Floats,
    Integers,
    Regression,
    profile,
    regress,
    slot_of,
)

_YEAR = 52 * WEEK
_STRAY_LOG_RATIO = np.log(6)
_LEAST_HOURS = 48
# More than the US has authorities. Beyond it, the regressions' cost would grow with the cube.
_MOST_CANDIDATES = 64


class Fit:
    """Each authority's typical day, and its regression on those that are reporting.

    `logs` holds log demand for the hours `hour_ids`, with NaN where there is no sound value.
    """

    def __init__(
        self, logs: Mapping[str, Floats], hour_ids: Integers, regions: Mapping[str, str]
    ) -> None:
        self._logs, self._regions = logs, regions
        self._slots = slot_of(hour_ids)
        self._hours = {
            name: _training_hours(row) for name, row in logs.items() if not np.isnan(row).all()
        }
        self.typical = {
            name: profile(logs[name][hours[-2 * WEEK :]], self._slots[hours[-2 * WEEK :]])
            for name, hours in self._hours.items()
        }
        self._reporting = [
            name for name, hours in self._hours.items() if np.sum(hours >= len(hour_ids) - 72) >= 24
        ]
        self._anomalies = np.empty((len(hour_ids), len(self._reporting)), order="F")
        self._is_sound = np.zeros(self._anomalies.shape, bool, order="F")
        for column, name in enumerate(self._reporting):
            hours = self._hours[name]
            anomaly = logs[name][hours] - self.typical[name][self._slots[hours]]
            self._anomalies[:, column] = np.interp(np.arange(len(hour_ids)), hours, anomaly)
            self._is_sound[hours, column] = True

    def regression(self, name: str) -> tuple[Regression, list[str]]:
        """An authority's regression, and the name of the donor behind each of its weights."""
        hours = self._hours.get(name, np.empty(0, int))
        is_long_gap = len(hours) > 2 * WEEK and hours[-2 * WEEK] < len(self._slots) - 4 * WEEK
        if not is_long_gap:
            hours = hours[-20 * WEEK :]
        is_other = np.array([other != name for other in self._reporting], bool)
        columns = np.flatnonzero(is_other & (self._is_sound[hours].sum(axis=0) >= 0.8 * len(hours)))
        if len(columns) > _MOST_CANDIDATES and len(hours) >= _LEAST_HOURS:
            columns = self._most_alike(name, hours[-4 * WEEK :], columns)
        candidates = [self._reporting[column] for column in columns]
        prior = self._neighbour_weights(name, candidates)
        target, slots = self._logs[name][hours], self._slots[hours]
        anomalies = self._anomalies[np.ix_(hours, columns)]
        if len(hours) < _LEAST_HOURS:
            # A newcomer follows its neighbours, at its own level.
            shape = prior @ np.reshape([self.typical[other] for other in candidates], (-1, SLOTS))
            level = np.median(target - anomalies @ prior - shape[slots]) if len(hours) else 0
            regression = Regression(shape + level, np.flatnonzero(prior), prior[prior > 0])
        else:
            ages = len(self._slots) - hours
            regression = regress(
                target, anomalies, slots, prior, _relevance(ages, is_long_gap), is_long_gap
            )
        return regression, [candidates[column] for column in regression.donors]

    def _most_alike(self, name: str, hours: Integers, columns: Integers) -> Integers:
        """The donors whose anomalies have the highest correlation with the authority's."""
        own = self._logs[name][hours] - self.typical[name][self._slots[hours]]
        theirs = self._anomalies[hours]
        likeness = (own - own.mean()) @ theirs / (theirs.std(axis=0) + 1e-9)
        return np.sort(columns[np.argsort(-likeness[columns], kind="stable")[:_MOST_CANDIDATES]])

    def _neighbour_weights(self, name: str, donors: list[str]) -> Floats:
        """Equal weights on the authority's region, or on everyone if it is alone there."""
        near = np.array([self._regions[donor] == self._regions[name] for donor in donors], float)
        return near / near.sum() if near.any() else np.ones(len(donors)) / max(len(donors), 1)


def _training_hours(logs: Floats) -> Integers:
    """The sound hours, less any far from the rest: screening cannot judge those after a gap."""
    hours = np.flatnonzero(~np.isnan(logs))
    middle = np.partition(logs[hours], (len(hours) - 1) // 2)[(len(hours) - 1) // 2]
    return hours[np.abs(logs[hours] - middle) < _STRAY_LOG_RATIO]


def _relevance(ages: Integers, is_long_gap: bool) -> Floats:
    """The weight of each training hour: recent ones count most, and so does this time last year."""
    distance = np.minimum(ages, np.abs(ages + WEEK - _YEAR)) if is_long_gap else ages
    return 0.5 ** ((distance - distance.min()) / (4 * WEEK)) + 0.02
