"""A Bayesian structural model: a level, seasons, responses to covariates and Student-t noise."""

from hts_pipeline.forecasting.structural.form import Form
from hts_pipeline.forecasting.structural.model import Structural
from hts_pipeline.forecasting.structural.posterior import Posterior, Prediction, fit_structural

__all__ = ["Form", "Posterior", "Prediction", "Structural", "fit_structural"]
