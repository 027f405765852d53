"""Make whole distributions add up, by conditioning the joint base forecast on coherence."""

from hts_pipeline.conditioning.api import condition
from hts_pipeline.conditioning.distributions import NegativeBinomial, Normal, Pmf, Poisson, Samples
from hts_pipeline.conditioning.errors import ConflictError, TooLargeError
from hts_pipeline.conditioning.methods import METHODS
from hts_pipeline.conditioning.result import Conditioned

__all__ = [
    "METHODS",
    "Conditioned",
    "ConflictError",
    "NegativeBinomial",
    "Normal",
    "Pmf",
    "Poisson",
    "Samples",
    "TooLargeError",
    "condition",
]
