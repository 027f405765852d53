"""Covariates and holidays as terms on a common scale, so that series can share their effects."""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import AnyFloats, Bools, Ints
from hts_pipeline.forecasting.covariates import informative, trusted_range
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.pooled.family import Family
from hts_pipeline.forecasting.pooled.windows import filled, known_mean, shifted, trailing_mean
from hts_pipeline.forecasting.univariate.calendar_terms import calendar_terms

_SERIES_FOR_A_RANGE = 200
# With this few covariates, the parents' count too: a rival's price moves a series' sales.
_FEW_COVARIATES = 4
_TREND_STEPS = 13
_MOST_CELLS_FOR_EACH_HOLIDAY = 3_000_000
SPREAD = np.array([0.3, 0.03])


@dataclass(frozen=True)
class Drivers:
    """A covariate that is always positive, such as a price, is taken in logs of its own mean.

    Attributes:
        names: The covariates that vary.
        is_logged: For each of them.
        means: (covariates, series).
        limits: (covariates, levels, 2): the range that the history of a level's series supports.
        sizes: (covariates, levels): the usual distance from the mean.
        holidays: The names of the holidays' terms that have a past.
    """

    names: tuple[str, ...]
    is_logged: Bools
    means: AnyFloats
    limits: AnyFloats
    sizes: AnyFloats
    holidays: tuple[str, ...]

    @classmethod
    def of(cls, history: Panel, family: Family) -> "Drivers":
        """The scales of the covariates and holidays in `history`, by the levels of `family`."""
        steps, levels = history.values.shape[1], family.level.max() + 1
        names = list(history.covariates)
        shares = np.reshape([np.nansum(x[:, :steps]) for x in history.covariates.values()], (-1, 1))
        used = (names[place] for place in informative(names, shares)[0])
        given = {name: history.covariates[name][:, :steps] for name in used}
        given = {
            name: x
            for name, x in given.items()
            if (np.fmax.reduce(x, axis=1) > np.fmin.reduce(x, axis=1)).any()
        }
        is_logged = np.array([not (x <= 0).any() for x in given.values()], bool)
        means = np.reshape([known_mean(x) for x in given.values()], (-1, len(history.values)))
        limits, sizes = np.ones((len(given), levels, 2)), np.ones((len(given), levels))
        for place, x in enumerate(given.values()):
            for level in np.unique(family.level):
                rows = some_of(np.flatnonzero(family.level == level))
                past, mean = x[rows], means[place, rows, None]
                if is_logged[place]:
                    past, mean = past / np.where(mean > 0, mean, 1), np.ones(1)
                limits[place, level] = trusted_range(past)
                sizes[place, level] = np.sqrt(known_mean(np.square(past - mean).ravel())) or 1
        terms = calendar_terms(history.holidays, history.frequency, history.start, history.stop)[0]
        holidays = tuple(name for name, x in terms.items() if np.ptp(x))
        if history.values.size > _MOST_CELLS_FOR_EACH_HOLIDAY:
            holidays = holidays[:3]  # Those of any holiday.
        return cls(tuple(given), is_logged, means, limits, sizes, holidays)

    def terms(self, panel: Panel, rows: Ints, family: Family, width: int) -> AnyFloats:
        """(rows, terms, steps) for the first `width` steps of `panel`, zero where unknown.

        `family` is that of the rows. Their own covariates come first.
        """
        own = np.zeros((len(self.names), len(rows), width), np.float32)
        for place, name in enumerate(self.names):
            x, mean = panel.covariates[name][rows, :width], self.means[place, rows, None]
            low, high = self.limits[place, family.level].T[..., None]
            if self.is_logged[place]:
                x = np.log((x / np.where(mean > 0, mean, np.nan)).clip(low, high).clip(0.05))
            else:
                x = x.clip(low, high) - mean
            own[place, :, : x.shape[1]] = filled(x) / self.sizes[place, family.level, None]
        terms = list(own)
        if len(own) <= _FEW_COVARIATES:
            for parents in family.parents.T:
                terms += [x[parents] - x for x in own]
            # Buyers who stocked up in a promotion stay away after it.
            terms += [filled(shifted(x, 1)) for x in own]
        days = calendar_terms(panel.holidays, panel.frequency, panel.start, panel.start + width)[0]
        blank = np.zeros((len(rows), width), np.float32)
        terms += [blank + np.float32(days.get(name, 0)) for name in self.holidays]
        return np.stack(terms, axis=1) if terms else blank[:, None][:, :0]


def some_of(rows: Ints) -> Ints:
    """Enough of these `rows`, evenly spread, to show the range of them all."""
    return rows[:: -(-len(rows) // _SERIES_FOR_A_RANGE)]


def anomalies(values: AnyFloats, terms: AnyFloats, season: int) -> tuple[AnyFloats, AnyFloats]:
    """`terms` and the logs of `values`, each less its local mean and its `season`'s shape."""
    length = season * -(-_TREND_STEPS // season) if season < 2 * _TREND_STEPS else _TREND_STEPS

    def local(x: AnyFloats) -> AnyFloats:
        mean = trailing_mean(x, length)
        return filled(shifted(mean, -(length // 2)), mean[:, -1:])

    def unseasoned(x: AnyFloats) -> AnyFloats:
        if 1 < 3 * season <= x.shape[1]:
            padded = np.pad(x, ((0, 0), (0, -x.shape[1] % season)), constant_values=np.nan)
            shape = known_mean(padded.reshape(len(x), -1, season).mT)
            return x - shape[:, np.arange(x.shape[1]) % season]
        return x

    level = local(values)
    ratios = values / np.where(level > 0, level, np.nan)
    logs = np.log(np.maximum(values, 0.05 * level) + 1e-9) + 0 * ratios
    # Zeros have no log. To the first order, a ratio less one is the same.
    is_sparse = (values == 0).sum(axis=1) > 0.05 * np.isfinite(values).sum(axis=1)
    target = unseasoned(np.where(is_sparse[:, None], ratios - 1, logs - local(logs)))
    flat = (terms + 0 * values[:, None]).reshape(-1, values.shape[1])
    return filled(unseasoned(flat - local(flat))).reshape(terms.shape), target
