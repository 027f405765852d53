"""The weights of an ensemble's models in a home, from a backtest that its calendar fixes."""

from collections.abc import Callable
from datetime import date
from functools import cache

from hts_pipeline.evaluation.combination import Evidence, weighed_at, weighing_origin
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.rolling import Weights
from hts_pipeline.pipeline.run import Run


def model_weights(run: Run, panel: Panel) -> Callable[[str, date], Weights]:
    """The weights for a value of the `model` column and a day, given all that the models read.

    Stored forecasts are no evidence here: which of them exist depends on when a home began.
    """

    @cache
    def evidence(model: str, stop: int) -> Evidence:
        return weighed_at(run.recipes[model], run.models, panel, stop, run.settings.horizon)

    def weights(model: str, day: date) -> Weights:
        origin = run.partitions.origin(day)
        return evidence(model, weighing_origin(panel.frequency, origin)).weights(origin)

    return weights
