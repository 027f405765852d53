"""Every method by name. A new one is a line here."""

from dataclasses import replace

from hts_pipeline.errors import InputError
from hts_pipeline.reconciliation.covariance import (
    residual_variances,
    sample_covariance,
    shrunk_covariance,
)
from hts_pipeline.reconciliation.erm import Erm, RidgeErm
from hts_pipeline.reconciliation.least_squares import EstimatedWeights, FixedWeights, GivenWeights
from hts_pipeline.reconciliation.method import Method, Requirement
from hts_pipeline.reconciliation.single_level import BottomUp, TopDown

METHODS: dict[str, Method] = {
    "bottom_up": BottomUp(),
    "top_down": TopDown("forecast"),
    "top_down_avg_prop": TopDown("avg_prop"),
    "top_down_prop_avg": TopDown("prop_avg"),
    "middle_out": TopDown("forecast", middle=True),
    "middle_out_avg_prop": TopDown("avg_prop", middle=True),
    "middle_out_prop_avg": TopDown("prop_avg", middle=True),
    "ols": FixedWeights(structural=False),
    "wls_struct": FixedWeights(structural=True),
    "wls_var": EstimatedWeights(residual_variances),
    "mint_sample": EstimatedWeights(sample_covariance),
    "mint_shrink": EstimatedWeights(shrunk_covariance),
    "mint_custom": GivenWeights(),
    "erm": Erm(),
    "erm_ridge": RidgeErm(),
}


def get_method(name: str, *, middle_level: str | int | None = None) -> Method:
    """A method by name, with middle-out's level: its name, its depth or one of its nodes."""
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}; choose from {', '.join(METHODS)}")
    method = METHODS[name]
    if isinstance(method, TopDown):
        return replace(method, level=middle_level)
    return method


def methods_without(*needs: Requirement) -> list[str]:
    return [name for name, method in METHODS.items() if method.needs.isdisjoint(needs)]
