"""Make forecasts add up. This is the interface on arrays; `frames` is the one on tables."""

from hts_pipeline.errors import TooLittleEvidenceError
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.cross_temporal import GrainReconciler, fit_grains
from hts_pipeline.reconciliation.method import Evidence, Method, Requirement
from hts_pipeline.reconciliation.reconciler import Reconciler, fit
from hts_pipeline.reconciliation.registry import METHODS, get_method

__all__ = [
    "METHODS",
    "Covariance",
    "Evidence",
    "GrainReconciler",
    "Method",
    "Reconciler",
    "Requirement",
    "TooLittleEvidenceError",
    "fit",
    "fit_grains",
    "get_method",
]
