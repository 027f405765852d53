"""The linear forecast of one lead day from demand and the calendar alone."""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Singles
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.origins import Origins
from hts_pipeline.forecasting.ensemble.ridge import Ridges, fit_ridges

_PENALTIES = (12.0, 35.0)  # Of the shared ridge, and of each series' own.
# The baseline: the share of the anomaly that goes each day, and the weight of the usual move.
_DAILY_MEAN_REVERSION, _USUAL_MOVE_WEIGHT = 0.4, 0.25
# The weight of the last hour's unexplained change at the first lead, and its decay by the hour.
_SURPRISE_WEIGHT, _SURPRISE_DECAY = 0.65, 0.98


@dataclass(frozen=True)
class Linear:
    lead_day: int
    ridges: Ridges

    def predict(self, features: Features) -> Singles:
        step = self.ridges.predict(features.own(self.lead_day), features.elsewhere())
        return baseline_move(features.origins, self.lead_day) + step


def fit_linear(features: Features, lead_day: int) -> tuple[Linear, Singles]:
    """The fit, and its held-out forecasts from the training origins."""
    move, trust = features.origins.outcome(lead_day)
    guess = baseline_move(features.origins, lead_day)
    ridges, step = fit_ridges(
        features.own(lead_day), features.elsewhere(), move - guess, trust, _PENALTIES
    )
    return Linear(lead_day, ridges), guess + step


def baseline_move(origins: Origins, lead_day: int) -> Singles:
    """A fixed rule whose errors the ridges learn. With little history, it is most of the forecast.

    Part of the usual move, part of the way back to the week's mean, and the part of the last hour's
    change that this return does not explain, fading.
    """
    leads = np.arange(24, dtype=np.float32) + 24 * (lead_day - 1)
    back = 1 - (1 - _DAILY_MEAN_REVERSION) ** lead_day
    fading = _SURPRISE_WEIGHT * _SURPRISE_DECAY**leads
    move = _USUAL_MOVE_WEIGHT * origins.usual_move(lead_day) - back * origins.anomaly
    surprise = (
        origins.change[..., -1:] + _DAILY_MEAN_REVERSION * (origins.lag(1) - origins.week)[..., -1:]
    )
    return move + fading * surprise
