"""A user's scikit-learn regressor, in place of the trees of the pooled model."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from hts_pipeline.forecasting.model import Forecaster
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.pooled.model import Pooled
from hts_pipeline.forecasting.supplied.objects import build, refusal


@dataclass(frozen=True)
class Regressor(Pooled):
    name: str = ""

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        """Across all the series of `history`. A regressor that can fit nothing is refused."""
        regressor = clone(build(self.name, history.frequency.season))
        unseeded = (
            key
            for key, value in regressor.get_params().items()
            if key.endswith("random_state") and value is None
        )
        regressor.set_params(**dict.fromkeys(unseeded, 0))
        with warnings.catch_warnings(action="ignore"):
            try:
                return Pooled(regressor).fit(history, horizon)
            except Exception:
                # Plain data tells wrong arguments from a history that is merely too short so far.
                table = np.random.default_rng(0).normal(size=(500, 10))
                try:
                    regressor.fit(table[:, 1:], table[:, 0])
                except Exception as error:
                    raise refusal(self.name, error) from None
                raise
