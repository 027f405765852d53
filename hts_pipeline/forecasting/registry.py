"""The models by name. Each is imported only when it is used."""

from collections.abc import Mapping
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.supplied.names import HOW_TO_NAME, SKLEARN, Given, is_supplied, parse
from hts_pipeline.forecasting.supplied.objects import build

if TYPE_CHECKING:
    from hts_pipeline.forecasting.model import Model
    from hts_pipeline.forecasting.panel import Frequency
    from hts_pipeline.hierarchy import Hierarchy

ENSEMBLE, BASELINE, MEAN = "ensemble", "seasonal_naive", "mean_ensemble"

Recipe = Mapping[str, tuple[str, ...]]
"""A candidate forecast: for each level, the models whose weighted mean it takes."""


class Entry(NamedTuple):
    """`is_hourly` models need a tree of positive, hourly series. The others suit any panel.

    An `is_pooled` model sees all series at once.
    """

    path: str
    arguments: Mapping[str, Any] = {}
    is_hourly: bool = False
    uses_covariates: bool = True
    is_slow: bool = False
    extra: str | None = None
    uses_guidance: bool = False
    is_pooled: bool = False


def _univariate(method: str, is_slow: bool = False) -> Entry:
    return Entry("univariate.adjusted:Adjusted", {"method": method}, is_slow=is_slow)


def _hourly(path: str, uses_covariates: bool = False, extra: str | None = None) -> Entry:
    return Entry(path, is_hourly=True, uses_covariates=uses_covariates, extra=extra)


class _Entries(dict[str, Entry]):
    """Ours are listed. One that a user supplies is known by its name alone."""

    def __missing__(self, name: str) -> Entry:
        if not is_supplied(name):
            raise KeyError(name)
        if name.startswith(SKLEARN):
            return Entry("supplied.regressor:Regressor", {"name": name}, is_pooled=True)
        return Entry("supplied.stock:Stock", {"name": name}, is_slow=True)


# Most trusted first: the first one in use is published until another proves better.
_OURS = {
    "hourly_ensemble": Entry("ensemble:Ensemble", is_hourly=True, uses_guidance=True),
    MEAN: Entry(""),
    "hourly_chronos": _hourly("chronos:Chronos", extra="chronos"),
    "general_chronos": Entry("general_chronos:GeneralChronos", extra="chronos"),
    "hourly_structural": _hourly("structural:Structural", uses_covariates=True),
    "structural_rich": Entry("univariate.structural:Structural", {"form": "rich"}),
    "structural_plain": Entry("univariate.structural:Structural", {"form": "plain"}),
    "pooled": Entry("pooled.model:Pooled", is_pooled=True),
    "hourly_ets": _hourly("ets:Ets"),
    "adjusted_ets": _univariate("ets"),
    "theta": _univariate("theta"),
    "autoregression": _univariate("autoregression"),
    "auto_ets": _univariate("auto_ets", is_slow=True),
    "hourly_arima": _hourly("arima:Arima"),
    "auto_arima": _univariate("arima", is_slow=True),
    "croston": _univariate("croston"),
    "previous_day": _hourly("hourly:PreviousDay"),
    "previous_season": _univariate("seasonal_naive"),
    "naive": _univariate("naive"),
}
MODELS = _Entries(_OURS)
# What a short name means for hourly electricity demand, and for any other data.
SHORT_NAMES = {
    ENSEMBLE: ("hourly_ensemble", MEAN),
    "chronos": ("hourly_chronos", "general_chronos"),
    "structural": ("hourly_structural", "structural_rich"),
    "ets": ("hourly_ets", "adjusted_ets"),
    "arima": ("hourly_arima", "auto_arima"),
    BASELINE: ("previous_day", "previous_season"),
}
NAMES = (*SHORT_NAMES, *MODELS)


def checked_name(name: str) -> str:
    """The one spelling of a model's `name`, be it ours or one that a user supplies."""
    if is_supplied(name):
        return name if isinstance(name, Given) else str(parse(name))
    if (known := name.strip().lower()) not in NAMES:
        raise InputError(
            f"Unknown model {name!r}; choose from {', '.join(NAMES)}, or name {HOW_TO_NAME}."
        )
    if (extra := MODELS[full_name(known)].extra) and not find_spec(extra):
        raise InputError(f"{known} needs an extra. In the checkout, run: pip install '.[{extra}]'")
    return known


def trust_order(name: str) -> int:
    """The place of a full `name`, most trusted first. A supplied model follows the ensembles."""
    return list(MODELS).index(name if name in MODELS else "structural_rich")


def full_name(name: str, is_demand: bool = False) -> str:
    return SHORT_NAMES[name][not is_demand] if name in SHORT_NAMES else name


def short_name(name: str) -> str:
    """What a model of any data is usually called."""
    return next((short for short, (_, full) in SHORT_NAMES.items() if full == name), name)


def default_models(frequency: "Frequency") -> tuple[str, ...]:
    """The ensemble, the models that it averages, and the baseline."""
    return (
        ENSEMBLE,
        "pooled",
        "ets",
        "theta",
        *["autoregression"] * (frequency.days <= 1),
        BASELINE,
    )


def parts(name: str, frequency: "Frequency") -> tuple[str, ...]:
    """The models to fit for a full name. Its forecast is their weighted mean."""
    return tuple(map(full_name, default_models(frequency)[1:-1])) if name == MEAN else (name,)


def recipe_of(models: Mapping[str, str], hierarchy: "Hierarchy", frequency: "Frequency") -> Recipe:
    """From a model's name for each level. One that does not suit the data is refused."""
    for name in map(full_name, models.values()):
        if is_supplied(name):
            build(name, frequency.season)  # Refuses an unknown class or argument.
        if MODELS[name].is_hourly and (frequency.name != "hourly" or hierarchy.parents is None):
            raise InputError(f"The model {name} needs hourly data, and levels that do not cross.")
    return {level: parts(full_name(name), frequency) for level, name in models.items()}


def contenders(recipes: Mapping[str, Recipe]) -> list[str]:
    """The `recipes` that may be chosen. A part of an ensemble that beats it has mostly had luck."""

    def is_part(part: Recipe, whole: Recipe) -> bool:
        return part != whole and all(set(part[level]) <= set(whole[level]) for level in part)

    return [
        name
        for name, own in recipes.items()
        if not any(is_part(own, other) for other in recipes.values())
    ]


def model_class(name: str) -> Any:
    """A frozen dataclass. Its fields, but for the entry's arguments, are the model's options."""
    return resolve_name(f"{__package__}.{MODELS[name].path}")


def load_model(name: str, **options: Any) -> "Model":
    return model_class(name)(**MODELS[name].arguments, **options)
