"""The regressors of the structural model, in blocks that each share a prior scale."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.structural.banded import unfiltered
from hts_pipeline.forecasting.structural.form import Form
from hts_pipeline.forecasting.structural.inputs import YEAR, Inputs

LEVEL, NOISE = "level", "noise"
COMPONENTS = (LEVEL, "daily", "weekly", "yearly", "seasonal", "day_type", "holidays", NOISE)
_MONDAY, _FRIDAY, _SATURDAY, _SUNDAY = 0, 4, 5, 6
_DAY_TYPE_HARMONICS = 9
_YEARLY_SHAPE_HARMONICS = (2, 4)  # Of the year, and of the day whose shape it changes.
_MOST_HARMONICS = 26
LONGEST_LAG = 288  # A day of five-minute periods. Time and memory grow with it.
FEWEST_FOR_CURVES, _FEWEST_DISTINCT = 60, 10

Block = tuple[str, Floats]
"""A component's name, and (terms, periods) regressors."""


@dataclass(frozen=True)
class Curve:
    """A covariate's scaling, and its knots in scaled units. None makes it a straight line."""

    centre: float
    spread: float
    limits: tuple[float, float]
    """The range seen, and as much again on each side. Nothing is known of the response past it."""
    knots: Floats | None

    @classmethod
    def of(cls, values: Floats, bends: int) -> "Curve":
        values = values[np.isfinite(values)]
        centre, spread = float(np.median(values)), float(values.std()) or 1.0
        limits = values.min() - np.ptp(values), values.max() + np.ptp(values)
        low, high = (np.quantile(values, (0.01, 0.99)) - centre) / spread
        enough = len(values) >= FEWEST_FOR_CURVES and len(np.unique(values)) >= _FEWEST_DISTINCT
        knots = np.linspace(low, high, bends + 2) if enough and high > low else None
        return cls(centre, spread, limits, knots)

    def scaled(self, values: Floats) -> Floats:
        return (np.clip(values, *self.limits) - self.centre) / self.spread

    def terms(self, scaled: Floats) -> Floats:
        """A quadratic spline with straight tails. Each term past the first is a change of slope."""
        if self.knots is None:
            return scaled[None]
        if len(self.knots) == 2:
            return np.array([scaled, scaled**2])
        width, knots = self.knots[1] - self.knots[0], self.knots[1:-1, None]
        # Bends open away from the centre, so that the prior is as wide on both sides.
        past = np.where(knots < 0, -1, 1) * (scaled - knots) + width / 2
        inside = np.clip(past, 0, width)
        return np.vstack([scaled, inside * (past - inside / 2) / width])


@dataclass(frozen=True)
class Design:
    """A form applied to one history.

    Attributes:
        days: A period's length in days; NaN for numbered periods.
        per_day: The periods in a day, and at least 1.
        cycles: Each cycle's length on the clock, and its harmonics.
    """

    form: Form
    days: float
    per_day: int
    cycles: Mapping[str, tuple[float, int]]
    curves: Mapping[str, Curve]

    @classmethod
    def of(cls, form: Form, inputs: Inputs, dated: bool, season: int | None) -> "Design":
        step = float(np.median(np.diff(inputs.clock)))
        span = inputs.clock[-1] - inputs.clock[0] + step
        wanted = {"seasonal": (season * step, _MOST_HARMONICS, 2.0)} if season else {}
        if dated:
            wanted = {
                "daily": (1, form.daily_harmonics, 2),
                "weekly": (7, form.weekly_harmonics, 1.5),
                # One year cannot tell a yearly cycle from the level, but shows the day's shapes.
                "yearly": (YEAR, form.yearly_harmonics, 0.99 if step < 1 else 1.9),
            }
        cycles = {
            name: (length, harmonics)
            for name, (length, most, repeats) in wanted.items()
            if span >= repeats * length and (harmonics := min(most, int(length / step / 2 + 0.2)))
        }
        per_day = np.median(np.unique(np.floor(inputs.clock), return_counts=True)[1])
        curves = {name: Curve.of(x, form.bends) for name, x in inputs.covariates.items()}
        return cls(form, step if dated else np.nan, int(per_day) if dated else 1, cycles, curves)

    @property
    def level_step(self) -> int:
        """The periods between the random walk's steps."""
        return max(round(self.per_day * self.form.level_hours / 24), 1) if self.per_day > 1 else 1

    @property
    def noise_lags(self) -> tuple[tuple[int, ...], ...]:
        """The lags of each factor of the noise's autoregression."""
        recent = range(1, min(self.form.noise_lags, LONGEST_LAG) + 1)
        if self.per_day == 1:
            return (tuple(recent[:1]),) if recent else ()
        longest = min(self.per_day * self.form.noise_days, LONGEST_LAG)
        daily = range(self.per_day, longest + 1, self.per_day)
        return tuple(tuple(lags) for lags in (recent, daily) if lags)

    def blocks(self, inputs: Inputs) -> list[Block]:
        return [(name, terms) for name, terms in self._blocks(inputs) if len(terms)]

    def _blocks(self, inputs: Inputs) -> Iterator[Block]:
        clock = inputs.clock
        waves = {name: _waves(clock / length, k) for name, (length, k) in self.cycles.items()}
        yield from waves.items()
        daily = waves.get("daily", np.empty((0, len(clock))))
        if "yearly" in waves and len(daily) and self.form.day_types:
            of_year, of_day = _YEARLY_SHAPE_HARMONICS
            yield "yearly", _products(waves["yearly"][: 2 * of_year], daily[: 2 * of_day])
        weekday = (np.floor(clock) + 3) % 7
        weekday[inputs.holidays[:1].any(axis=0)] = _SUNDAY
        if self._has_day_types:
            yield from _day_types(weekday, inputs.holidays, daily)
        else:
            yield "holidays", inputs.holidays
        weekend = (weekday >= _SATURDAY) - 2 / 7
        for name, curve in self.curves.items():
            versions = self._versions(curve, inputs.covariates[name])
            yield from ((name, terms) for terms in self._response(curve, versions, daily, weekend))

    def held_response(self, name: str, values: Floats) -> Floats:
        """(terms, values): the covariate's regressors had it stayed at each value, over a week."""
        curve = self.curves[name]
        held = [curve.scaled(values)] * len(self._versions(curve, values))
        daily = np.zeros((2 * self.cycles.get("daily", (1, 0))[1], len(values)))
        return np.vstack(list(self._response(curve, held, daily, np.zeros(len(values)))))

    @property
    def _has_day_types(self) -> bool:
        return self.form.day_types and "weekly" in self.cycles

    @property
    def _sharp(self) -> int:
        """How many versions of a covariate keep its timing: itself, and any centred average."""
        return 2 if self.form.blur_hours and self.per_day > 1 else 1

    def _versions(self, curve: Curve, values: Floats) -> list[Floats]:
        """The scaled covariate, its centred average, and then its trailing ones."""
        scaled, hours = curve.scaled(_bridged(values, curve.centre)), 24 * self.days
        if curve.knots is None:
            return [scaled]
        versions = [scaled]
        if self._sharp == 2:
            # The last day is repeated, so that the last hours have something ahead of them.
            half_life = self.form.blur_hours / hours
            forward = _trailing(np.append(scaled, scaled[-self.per_day :]), half_life)
            versions.append(_trailing(forward[::-1], half_life)[::-1][: len(scaled)])
        memories = [memory / hours for memory in self.form.memories_hours if memory >= hours]
        return versions + [_trailing(scaled, half_life) for half_life in memories]

    def _response(
        self, curve: Curve, versions: list[Floats], daily: Floats, weekend: Floats
    ) -> Iterator[Floats]:
        for number, version in enumerate(versions):
            terms = curve.terms(version)
            yield from (terms[:1], terms[1:])
            if number < self._sharp:
                yield _products(terms, daily[: 2 * self.form.response_harmonics])
            if number == self._sharp - 1 and self._has_day_types:
                yield terms * weekend


def _trailing(values: Floats, half_life: float) -> Floats:
    kept = 0.5 ** (1 / half_life)
    return values[0] + (1 - kept) * unfiltered(np.array([1, -kept]), values - values[0])


def _waves(phase: Floats, harmonics: int) -> Floats:
    """Sines and cosines by harmonic. Higher ones are smaller, and so shrunk more."""
    turns = np.cumprod(np.broadcast_to(np.exp(2j * np.pi * phase), (harmonics, len(phase))), axis=0)
    turns /= np.arange(1, harmonics + 1)[:, None]
    return np.stack([turns.imag, turns.real], axis=1).reshape(-1, len(phase))


def _products(left: Floats, right: Floats) -> Floats:
    return (left[:, None] * right).reshape(-1, left.shape[1])


def _day_types(weekday: Floats, holidays: Floats, daily: Floats) -> Iterator[Block]:
    shape = np.vstack([np.ones(len(weekday)), daily[: 2 * _DAY_TYPE_HARMONICS]])
    yield "day_type", shape * (weekday >= _SATURDAY)
    yield "day_type", shape * (weekday == _SUNDAY)
    yield "day_type", _products(weekday == [[_MONDAY], [_FRIDAY]], shape[:7])
    yield "day_type", _products(holidays, shape[:5])


def _bridged(values: Floats, otherwise: float) -> Floats:
    """Straight lines across gaps, so that moving averages can run through them."""
    known = np.flatnonzero(np.isfinite(values))
    if not known.size:
        return np.full(len(values), otherwise)
    return np.interp(np.arange(len(values)), known, values[known])
