"""The default model: ridge regressions for each series, blended with networks that all share."""

from hts_pipeline.forecasting.ensemble.model import Ensemble

__all__ = ["Ensemble"]
