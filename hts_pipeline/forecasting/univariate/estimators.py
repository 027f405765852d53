"""Simple models of an adjusted series. Each is fitted alone, and many run on together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.arrays import Floats, Ints

_WIDEST_DEVIATION = 3


class Estimator(Protocol):
    """A model that has seen the start of a series. A fit also gives its one-step forecasts."""

    @classmethod
    def run(cls, fits: Sequence[Self], later: Floats, origins: Ints, steps: int) -> Floats:
        """(series, origins, steps) forecasts, each from that many of the `later` values."""
        ...


@dataclass(frozen=True)
class Repeat:
    """The value one cycle earlier."""

    cycle: Floats

    @classmethod
    def fit(cls, y: Floats, season: int) -> tuple["Repeat", Floats]:
        return cls(y[-season:]), np.append(np.full(season, np.nan), y)[: len(y)]

    @classmethod
    def run(cls, fits: Sequence[Self], later: Floats, origins: Ints, steps: int) -> Floats:
        return np.array(
            [
                np.append(fit.cycle, y)[origins[:, None] + np.arange(steps) % len(fit.cycle)]
                for fit, y in zip(fits, later, strict=True)
            ]
        )


@dataclass(frozen=True)
class Autoregression:
    """Ridge regression on the last few values and on those around one cycle ago."""

    mean: float
    lags: Ints
    weights: Floats
    recent: Floats

    @classmethod
    def fit(cls, y: Floats, seasons: tuple[int, ...]) -> tuple["Autoregression", Floats]:
        lags = np.unique([1, 2, 3, *(season + k for season in seasons for k in (-1, 0, 1))])
        lags = lags[(lags > 0) & (lags <= len(y) // 4)]
        calm, longest = _without_old_spikes(y, lags[-1]), lags[-1]
        mean = calm.mean()
        rows = sliding_window_view(np.pad(calm - mean, longest), longest + 1)[:, ::-1]
        inputs = rows[:, lags]
        # A late burst can pass for growth. Zeros after the end, as in Yule-Walker, prevent that.
        for used in (slice(longest, len(y)), slice(longest, None)):
            gram = inputs[used].T @ inputs[used]
            ridge = 1e-4 * gram[0, 0] * np.eye(len(lags))
            weights = np.linalg.solve(gram + ridge, inputs[used].T @ rows[used, 0])
            if _is_stationary(lags, weights):
                break
        return cls(mean, lags, weights, y[-longest:] - mean), mean + inputs[: len(y)] @ weights

    @classmethod
    def run(cls, fits: Sequence[Self], later: Floats, origins: Ints, steps: int) -> Floats:
        # A shorter series has the first few of a longer one's lags.
        lags = max((fit.lags for fit in fits), key=len)
        means, longest = np.array([fit.mean for fit in fits])[:, None], lags[-1]
        weights = np.zeros((len(lags), 1, len(fits)))
        known = np.pad(later - means, ((0, 0), (longest, 0)))
        for row, fit in enumerate(fits):
            weights[: len(fit.lags), 0, row] = fit.weights
            known[row, longest - len(fit.recent) : longest] = fit.recent
        paths = np.empty((longest + steps, len(origins), len(fits)))
        paths[:longest] = known.T[np.arange(longest)[:, None] + origins]
        for step in range(longest, len(paths)):
            paths[step] = sum(weights * paths[step - lags])
        return means[..., None] + paths[longest:].T


def _without_old_spikes(y: Floats, recent: int) -> Floats:
    """One would set the mean to which forecasts return. A `recent` one may be a new level."""
    deviations = abs(y - (middle := np.median(y)))
    if not (usual := np.quantile(deviations, 0.95)):
        return y
    limit = max(_WIDEST_DEVIATION * usual, deviations[-recent:].max())
    return y.clip(middle - limit, middle + limit)


def _is_stationary(lags: Ints, weights: Floats) -> bool:
    """The lag polynomial's phase turns once for each of its roots inside the unit circle."""
    polynomial = np.zeros(32 * lags[-1])
    polynomial[0], polynomial[lags] = 1, -weights
    phase = np.unwrap(np.angle(np.fft.rfft(polynomial)))
    return bool(abs(phase[[0, -1]]).max() < 1)


@dataclass(frozen=True)
class Stock:
    """A model of statsforecast, by its method that forecasts from a given history."""

    forward: Callable[..., dict[str, Floats]]
    y: Floats

    @classmethod
    def fit(cls, y: Floats, name: str, season: int) -> tuple["Stock", Floats]:
        from statsforecast import models  # Takes seconds, and the default models need none of it.

        if name == "croston":
            forward = models.CrostonSBA().forecast
        else:
            arima = models.AutoARIMA(season_length=season, approximation=True)
            forward = (arima if name == "arima" else models.AutoETS(season)).fit(y).forward
        return cls(forward, y), forward(y=y, h=1, fitted=True)["fitted"]

    @classmethod
    def run(cls, fits: Sequence[Self], later: Floats, origins: Ints, steps: int) -> Floats:
        return np.array(
            [
                [fit._after(y[:at], steps) for at in origins]
                for fit, y in zip(fits, later, strict=True)
            ]
        )

    def _after(self, later: Floats, steps: int) -> Floats:
        try:
            return self.forward(y=np.append(self.y, later), h=steps)["mean"]
        except Exception:  # statsforecast raises anything, the bare Exception included.
            return np.full(steps, np.nan)
