"""The models by name. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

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
    "ets": Entry("ets:Ets"),
    "seasonal_naive": Entry("seasonal_naive:SeasonalNaive"),
}


def load_model(name: str) -> "Model":
    return resolve_name(f"{__package__}.{MODELS[name].path}")()
