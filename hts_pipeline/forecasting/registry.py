"""The models by name. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from hts_pipeline.forecasting.model import Model


class Entry(NamedTuple):
    path: str
    uses_covariates: bool = False
    extra: str | None = None


# Most trusted first: the first one in use is published until another proves better.
MODELS = {
    "ensemble": Entry("ensemble:Ensemble", uses_covariates=True),
    "chronos": Entry("chronos:Chronos", extra="chronos"),
    "structural": Entry("structural:Structural", uses_covariates=True),
    "ets": Entry("ets:Ets"),
    "arima": Entry("arima:Arima"),
    "seasonal_naive": Entry("seasonal_naive:SeasonalNaive"),
}


def model_class(name: str) -> Any:
    """A frozen dataclass, whose fields are the model's options."""
    return resolve_name(f"{__package__}.{MODELS[name].path}")


def load_model(name: str, **options: Any) -> "Model":
    return model_class(name)(**options)
