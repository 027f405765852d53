"""Why a published forecast is what it is, and what it would be under other covariates."""

from hts_pipeline.explaining.decomposition import PREVIOUS, TYPICAL, drivers, explained
from hts_pipeline.explaining.what_if import shifted

__all__ = ["PREVIOUS", "TYPICAL", "drivers", "explained", "shifted"]
