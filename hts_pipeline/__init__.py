"""Hierarchical forecasts that add up.

Each name is imported when first used, so importing the package costs nothing.
"""
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hts_pipeline.autoforecast import Forecast, forecast
    from hts_pipeline.conditioning import (
        Conditioned,
        ConflictError,
        NegativeBinomial,
        Normal,
        Pmf,
        Poisson,
        Samples,
        condition,
    )
    from hts_pipeline.errors import HtsError, InputError
    from hts_pipeline.forecasting.structural import Form, Posterior, fit_structural
    from hts_pipeline.hierarchy import (
        CrossTemporal,
        Hierarchy,
        from_calendar,
        from_constraints,
        from_edges,
        from_factors,
        from_keys,
        from_summing_matrix,
    )
    from hts_pipeline.hierarchy.grids import Columns
    from hts_pipeline.hierarchy.history import aggregate, incoherent
    from hts_pipeline.orchestration.definitions import build_definitions
    from hts_pipeline.reconciliation import METHODS, TooLittleEvidenceError, fit, fit_grains
    from hts_pipeline.reconciliation.allocation import allocate
    from hts_pipeline.reconciliation.frames import reconcile
    from hts_pipeline.reconciliation.grain_frames import reconcile_grains
    from hts_pipeline.reconciliation.time_allocation import allocate_in_time
    from hts_pipeline.summaries.chances import chance
    from hts_pipeline.summaries.explanations import explain, what_if
    from hts_pipeline.summaries.paths import paths

_EXPORTS = {
    "autoforecast": "Forecast forecast",
    "conditioning": (
        "Conditioned ConflictError NegativeBinomial Normal Pmf Poisson Samples condition"
    ),
    "errors": "HtsError InputError",
    "forecasting.structural": "Form Posterior fit_structural",
    "hierarchy": (
        "CrossTemporal Hierarchy from_calendar from_constraints from_edges from_factors from_keys "
        "from_summing_matrix"
    ),
    "hierarchy.grids": "Columns",
    "hierarchy.history": "aggregate incoherent",
    "orchestration.definitions": "build_definitions",
    "reconciliation": "METHODS TooLittleEvidenceError fit fit_grains",
    "reconciliation.allocation": "allocate",
    "reconciliation.frames": "reconcile",
    "reconciliation.grain_frames": "reconcile_grains",
    "reconciliation.time_allocation": "allocate_in_time",
    "summaries.chances": "chance",
    "summaries.paths": "paths",
    "summaries.explanations": "explain what_if",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
