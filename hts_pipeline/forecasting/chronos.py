"""Chronos-2, Amazon's pretrained model, zero-shot. It needs the `chronos` extra."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.forecasting.hourly import MIN_HISTORY_DAYS, Days, HourlyModel

if TYPE_CHECKING:
    from chronos import Chronos2Pipeline

WEIGHTS = "amazon/chronos-2"


@dataclass(frozen=True)
class Chronos(HourlyModel):
    """All series go in as one multivariate series. It learns nothing, so it is its own forecaster.

    Attributes:
        weights: A name on the Hugging Face hub, or a folder.
        context_days: Just over 2,048 hours. The model takes up to 341 days, at over four times the
            cost and with no clear gain.
    """

    weights: str = WEIGHTS
    context_days: int = 86
    training_days: int = MIN_HISTORY_DAYS

    def fit_days(self, history: Days, horizon: int) -> "Chronos":
        return self

    def forecast(self, recent: Days, horizon: int) -> Floats:
        """(series, horizon) medians."""
        return self.quantiles(recent, horizon, [0.5])[..., 0]

    def quantiles(self, recent: Days, horizon: int, levels: Sequence[float]) -> Floats:
        """(series, horizon, levels). The model gives levels from 0.01 to 0.99."""
        context = recent.values[:, -self.context_days :].reshape(len(recent.series), -1)
        return predict_quantiles(self.weights, [context.astype(np.float32)], horizon, levels)


def predict_quantiles(
    weights: str, inputs: Sequence[Any], horizon: int, levels: Sequence[float]
) -> Floats:
    """(series, horizon, levels) from the model of these `weights`, for its kind of `inputs`."""
    pipeline = _pipeline(weights)
    import torch

    threads = torch.get_num_threads()
    # The number of threads changes how sums are rounded.
    torch.set_num_threads(1)
    try:
        quantiles, _ = pipeline.predict_quantiles(inputs, horizon, list(levels))
    finally:
        torch.set_num_threads(threads)
    return np.concatenate([one.numpy() for one in quantiles]).astype(np.float64)


@cache
def _pipeline(weights: str) -> "Chronos2Pipeline":
    """Loaded once per process, and kept out of the forecaster so that pickles stay small."""
    try:
        from chronos import Chronos2Pipeline
    except ImportError:
        raise InputError(
            "The chronos model needs the `chronos` extra: pip install '.[chronos]'."
        ) from None
    try:
        return Chronos2Pipeline.from_pretrained(weights, device_map="cpu")
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise SourceError(f"Could not load the weights {weights}: {cause}") from error
