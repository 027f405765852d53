"""Which terms the structural model has."""

from dataclasses import dataclass
from typing import Literal

from hts_pipeline.errors import InputError

FormName = Literal["rich", "plain"]


@dataclass(frozen=True)
class Form:
    """The model's terms. Those that the data's frequency or length cannot show are left out.

    Attributes:
        daily_harmonics: The most Fourier pairs in the daily cycle.
        weekly_harmonics: Those in the weekly one.
        yearly_harmonics: Those in the yearly one.
        day_types: Whether Mondays, Fridays, Saturdays, Sundays and holidays have shapes of their
            own.
        bends: The knots of each covariate's spline. With none, its response is quadratic.
        blur_hours: The half-life of a centred average that each covariate also enters by.
        memories_hours: Those of its trailing averages.
        response_harmonics: The Fourier pairs by which a response varies through the day.
        level_hours: The time between the random walk's steps, for periods shorter than a day.
        noise_lags: How many of its last values the noise depends on.
        noise_days: How many days back it also depends on the same time of day.
        logs: Whether components multiply, for a series that stays clear of zero.

    Examples:
        >>> values = np.random.default_rng(0).normal(100, 1, 40)
        >>> posterior = hts.fit_structural(values, np.arange(40), form=hts.Form(logs=False))
        >>> posterior.forecast([40]).multiplies
        False
    """

    daily_harmonics: int = 11
    weekly_harmonics: int = 3
    yearly_harmonics: int = 6
    day_types: bool = True
    bends: int = 6
    blur_hours: float = 3
    memories_hours: tuple[float, ...] = (3, 24)
    response_harmonics: int = 1
    level_hours: float = 72
    noise_lags: int = 2
    noise_days: int = 1
    logs: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if min(value, default=1) <= 0 if isinstance(value, tuple) else value < 0:
                raise InputError(f"The form's {name} cannot be {value}.")

    @staticmethod
    def named(name: str) -> "Form":
        if name not in _FORMS:
            raise InputError(f"Unknown form {name!r}; choose from {', '.join(_FORMS)}.")
        return _FORMS[name]


_FORMS = {
    "rich": Form(),
    "plain": Form(
        daily_harmonics=4,
        day_types=False,
        bends=0,
        blur_hours=0,
        memories_hours=(),
        response_harmonics=0,
        level_hours=0,
        noise_lags=0,
        noise_days=0,
        logs=False,
    ),
}
