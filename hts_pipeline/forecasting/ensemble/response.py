"""How each series responds to one covariate: smooth curves that vary with the hour of the day.

The curves are fitted to day-on-day changes, so growth and shifts in level do not disturb them.
Each series' are drawn towards those that fit all series. Temperatures are put on one scale for all,
so a few weeks of spring teach heating from the cold places and cooling from the warm ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hts_pipeline.arrays import Bools, Floats, Ints, Singles
from hts_pipeline.forecasting.ensemble.columns import concat_columns, trailing_mean
from hts_pipeline.forecasting.ensemble.origins import MONTH, WEEK, Origins
from hts_pipeline.forecasting.ensemble.ridge import FOLDS, folds_of

# In standard deviations of the covariate.
_KNOTS = np.array([-1.5, -0.9, -0.3, 0.3, 0.8, 1.3], np.float32)
_LIMIT = 6.0
# Buildings warm up slowly, so the covariate also acts through its averages over these hours.
_SPANS = (1, 4, 12, 36)
_PENALTY, _SHARED_PENALTY = 15.0, 4.0
_LEAST_DAYS = 5
# The centre and the standard deviation of the covariates whose scale is the same everywhere.
_COMMON_SCALES = {"temperature_c": (15.0, 9.0), "dew_point_c": (8.0, 9.0)}
# The errors given to observations that stand in for a forecast, in the covariate's standard
# deviations: fresh at each origin, their growth each day ahead, and shared by all origins.
_ERROR, _ERROR_GROWTH, _LASTING_ERROR = 0.14, 0.03, 0.1
_ERROR_AUTOCORRELATION = 0.95
_ANGLES = np.arange(24)[:, None] * 2 * np.pi / 24 * np.array([1, 2])
_HOURS = concat_columns(np.ones(1), np.sin(_ANGLES) * [1, 0.7], np.cos(_ANGLES) * [1, 0.7])


@dataclass(frozen=True)
class Effects:
    """What a covariate does to each series, in the units of `Origins`.

    Attributes:
        change, change_before: (series, origins, 24). Day-on-day, at the origin and a day earlier.
        anomaly, above_month: (series, origins, 24). As in `Origins`.
        moves: (lead days, series, origins, 24).
        usual_moves: As `moves`, between the same weekdays in the last four weeks.
        known: As `moves`. Where the covariate is given, and the series' response was learnt.
        readings: (1 + lead days, series, origins, 24). Standardised, from the origin's day on.
    """

    change: Singles
    change_before: Singles
    anomaly: Singles
    above_month: Singles
    moves: Singles
    usual_moves: Singles
    known: Bools
    readings: Singles

    def padded(self, origins: int) -> "Effects":
        """With earlier origins, at which nothing is known."""
        earlier = (origins - self.change.shape[1], 0)
        return Effects(
            *(np.pad(x, [*[(0, 0)] * (x.ndim - 2), earlier, (0, 0)]) for x in vars(self).values())
        )


@dataclass(frozen=True)
class Response:
    """Each series' curves, over its own standardised covariate.

    Attributes:
        curves: (series, 1, basis functions, 24).
        learnt: (lead days, series, 1, 1). Whether training held enough examples.
    """

    centre: Floats
    deviation: Floats
    curves: Singles
    learnt: Bools

    def effects(self, covariate: Floats, origins: int) -> Effects:
        # A month before the first origin, and two days to warm up the averages.
        standard = (covariate[:, -origins - MONTH - 2 :] - self.centre) / self.deviation
        views, known = _windows(standard, len(self.learnt))
        return _effects(views, self.curves, known, self.learnt, origins)


def fit_response(
    name: str, covariate: Floats, origins: Origins, unexplained: Singles, lead_days: int, seed: int
) -> tuple[Response, Effects, float]:
    """The fit, its held-out effects at the training origins, and the share that those explain.

    Args:
        covariate: From a week before the first origin.
        unexplained: (series, origins, 24). Day-on-day changes, less what else explains them.
    """
    measured = np.ma.masked_invalid(covariate[..., :24].reshape(len(covariate), -1))
    varies = (measured.max(axis=1) > measured.min(axis=1)).filled(False)
    own_scale = measured.mean(axis=1).filled(0), measured.std(axis=1).filled(1)
    mean, deviation = _COMMON_SCALES.get(name, own_scale)
    centre = np.where(varies, mean, 0)[:, None, None]
    deviation = np.where(varies, deviation, np.inf)[:, None, None]
    standard = ((covariate - centre) / deviation).astype(np.float32)
    readings, known = _windows(_with_simulated_forecasts(standard, seed), lead_days)

    weights = (known[:, :, 2] * origins.panel.trust[:, -known.shape[1] :]).astype(np.float32)
    weights = weights[:, WEEK:] * weights[:, WEEK - 1 : -1]
    folds = folds_of(origins.count)
    equations = [
        _normal_equations(*series, folds)
        for series in zip(readings[:, WEEK:, :3], unexplained, weights, strict=True)
    ]
    curves = _solve_curves(equations)
    examples = (known[:, WEEK:, 3:].any(axis=3) & weights.any(axis=2, keepdims=True)).sum(axis=1)
    learnt = ((examples.T >= _LEAST_DAYS) & varies)[..., None, None]
    held_out = (curves[row, np.pad(folds, (WEEK, 0))] for row in range(len(curves)))
    effects = _effects(readings, held_out, known, learnt, origins.count)
    before, after = (
        np.sum(weights * np.abs(x)) for x in (unexplained, unexplained - effects.change)
    )
    share = float((before - after) / (before + 1e-6))
    return Response(centre, deviation, curves[:, FOLDS:], learnt), effects, share


def _with_simulated_forecasts(standard: Singles, seed: int) -> Singles:
    """At a training origin that had no forecast, what was seen later stands in, with errors added.

    So a history of observations teaches the use of the forecasts that follow it.
    """
    days, horizon = standard.shape[1], standard.shape[2] - 24
    # Observations may run on until the forecast goes out, but not for a whole day.
    absent = np.isnan(standard)
    lacking = absent[..., 23 + min(horizon, 24) :].all(axis=2) & ~absent[..., :24].all(axis=2)
    if not lacking.any():
        return standard
    seen = standard[:, 1:, :24].reshape(len(standard), -1)
    seen = np.pad(seen, ((0, 0), (0, horizon)), constant_values=np.nan)
    later = sliding_window_view(seen, horizon, axis=1)[:, ::24][:, :days][lacking]
    rng, sizes = np.random.default_rng(seed), _ERROR + _ERROR_GROWTH * np.arange(horizon) / 24
    noisy = later + _errors(rng, len(later), horizon) * sizes
    standard[lacking, 24:] = np.where(absent[lacking, 24:], noisy, standard[lacking, 24:])
    # A forecast's source also sees the past less well than these observations do.
    lasting = _LASTING_ERROR * _errors(rng, len(standard), 24 * days + horizon)
    standard[lacking] += sliding_window_view(lasting, 24 + horizon, axis=1)[:, ::24][lacking]
    return standard


def _errors(rng: np.random.Generator, count: int, hours: int) -> Floats:
    """(count, hours) of unit variance, which persist from hour to hour."""
    # Imported here because it takes longer than a day's forecast, which does without it.
    from scipy.signal import lfilter

    shocks = rng.standard_normal((count, hours))
    shocks[:, 1:] *= np.sqrt(1 - _ERROR_AUTOCORRELATION**2)
    return np.asarray(lfilter([1], [1, -_ERROR_AUTOCORRELATION], shocks))


def _windows(standard: NDArray, lead_days: int) -> tuple[Singles, Bools]:
    """Each day's view of the covariate, (series, days, 3 + lead days, 24), and where it is known.

    A view runs from two days back to the last lead day. Gaps take the same hour of a day nearby.
    """
    series, days, hours = standard.shape
    flat = np.full((series, days, (3 + lead_days) * 24), np.nan, np.float32)
    flat[..., 48 : 48 + hours] = np.clip(standard[..., : 24 + 24 * lead_days], -_LIMIT, _LIMIT)
    views = flat.reshape(series, days, -1, 24)
    views[:, 1:, 1], views[:, 2:, 0] = views[:, :-1, 2], views[:, :-2, 2]
    known = ~np.isnan(views)
    known &= known[:, :, 2:3].mean(axis=3, keepdims=True) >= 0.5
    later = [(day, day - 1) for day in range(1, 3 + lead_days)]
    for day, source in later + [(source, day) for day, source in reversed(later)]:
        np.copyto(views[:, :, day], views[:, :, source], where=np.isnan(views[:, :, day]))
    return np.nan_to_num(views, copy=False), known


def _basis(views: Singles) -> Singles:
    """One series' (days, view days, 24) as (days, basis functions, view days - 1, 24)."""
    smooth = (views.reshape(len(views), -1) @ _smoothers(views[0].size)).reshape(
        len(views), len(_SPANS), 1, -1
    )
    bends = np.sqrt((smooth - _KNOTS[:, None]) ** 2 + 0.15) / 2
    return np.concatenate([smooth, bends], axis=2).reshape(len(views), -1, views.shape[1] - 1, 24)


@cache
def _smoothers(hours: int) -> Singles:
    """Exponential averages of each span, for all hours but the first 24, as one matrix."""
    age = np.arange(24, hours) - np.arange(hours)[:, None]
    weights = np.hstack([(age >= 0) * (1 - 1 / span) ** np.abs(age) for span in _SPANS])
    weights[weights < 1e-6] = 0  # Subnormal numbers are slow.
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _normal_equations(views: Singles, targets: Singles, weights: Singles, folds: Ints) -> Singles:
    """(folds + 1, terms, terms + 1), the moments last: with each fold left out, then with none.

    The design is every basis function times every daily harmonic. Its normal equations are built
    from each hour's, which is much cheaper than writing the design out.
    """
    basis = _basis(views)
    rows = np.dstack([(basis[:, :, 1] - basis[:, :, 0]).transpose(2, 0, 1), targets.T])
    rows *= np.sqrt(weights.T)[..., None]
    by_fold = np.stack([(part := rows[:, folds == fold]).mT @ part for fold in range(FOLDS + 1)])
    kept = by_fold.sum(axis=0, dtype=np.float64) - by_fold
    size = basis.shape[1] * _HOURS.shape[1]
    pairs = _HOURS[:, :, None] * _HOURS[:, None]
    gram = np.tensordot(kept[..., :-1, :-1], pairs, (1, 0)).swapaxes(2, 3).reshape(-1, size, size)
    moments = (kept[..., -1, :-1].mT @ _HOURS).reshape(-1, size, 1)
    return np.concatenate([gram, moments], axis=2, dtype=np.float32)


def _solve_curves(equations: list[Singles]) -> Singles:
    """(series, folds + 1, basis functions, 24), from each series' normal equations."""

    def solve(system: NDArray, prior: Floats | float, penalty: float) -> Floats:
        gram = system[..., :-1] + penalty * np.eye(system.shape[1])
        return np.linalg.solve(gram, system[..., -1:] + penalty * prior)

    shared = solve(sum(equations, np.zeros(1)), 0.0, _SHARED_PENALTY * len(equations) ** 0.5)
    solved = np.stack([solve(own, shared, _PENALTY) for own in equations])
    return (solved.reshape(*solved.shape[:2], -1, _HOURS.shape[1]) @ _HOURS.T).astype(np.float32)


def _effects(
    views: Singles, curves: Iterable[Singles], known: Bools, learnt: Bools, origins: int
) -> Effects:
    """`curves` holds each series' (days or 1, basis functions, 24)."""
    levels = np.stack(
        [
            np.einsum("dbvh,dbh->vdh", _basis(view), curve)
            for view, curve in zip(views, curves, strict=True)
        ],
        axis=1,
    )
    changes = (levels[1] - levels[0]) * known[:, :, 2]
    # Summed changes, unlike levels, do not jump from one fold's curves to the next.
    path = np.cumsum(changes, axis=1)
    week = trailing_mean(path, WEEK)
    earlier, weeks = np.pad(path, ((0, 0), (MONTH, 0), (0, 0))), range(WEEK, MONTH + 1, WEEK)

    def weeks_before(day: int) -> Singles:
        starts = (earlier.shape[1] - origins + day - back for back in weeks)
        return np.mean([earlier[:, start : start + origins] for start in starts], axis=0)

    return Effects(
        change=changes[:, -origins:],
        change_before=changes[:, -origins - 1 : -1],
        anomaly=(path - week)[:, -origins:],
        above_month=(week - trailing_mean(path, MONTH))[:, -origins:],
        moves=levels[2:, :, -origins:] - levels[1, :, -origins:],
        usual_moves=np.stack([weeks_before(day + 1) for day in range(len(learnt))])
        - weeks_before(0),
        known=np.moveaxis(known[:, -origins:, 3:], 2, 0) & learnt,
        readings=np.moveaxis(views[:, -origins:, 2:], 2, 0),
    )
