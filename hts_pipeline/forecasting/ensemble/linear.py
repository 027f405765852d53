"""The linear forecast of one or more lead days from demand and the calendar alone."""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.arrays import Singles
from hts_pipeline.forecasting.ensemble.columns import concat_columns
from hts_pipeline.forecasting.ensemble.features import Features
from hts_pipeline.forecasting.ensemble.origins import Origins
from hts_pipeline.forecasting.ensemble.ridge import Ridges, fit_ridges

# Of the shared ridge and of each series' own, for the first lead day and for the later ones.
_FIRST_PENALTIES, _LATER_PENALTIES = (12.0, 35.0), (12.0, 50.0)
# The baseline: the share of the anomaly that goes each day, and the weight of the usual move.
_DAILY_MEAN_REVERSION, _USUAL_MOVE_WEIGHT = 0.4, 0.25
# The weight of the last hour's unexplained change at the first lead, and its decay by the hour.
_SURPRISE_WEIGHT, _SURPRISE_DECAY = 0.65, 0.98


@dataclass(frozen=True)
class Linear:
    """One set of ridges serves these lead days. Moves are (lead days, series, origins, 24)."""

    lead_days: range
    ridges: Ridges

    def predict(self, features: Features) -> Singles:
        steps = self.ridges.predict(features.own(*self.lead_days), features.elsewhere())
        return _moves(features.origins, self.lead_days, steps)


def fit_linear(features: Features, lead_days: int) -> tuple[tuple[Linear, ...], Singles]:
    """The fits, and their held-out forecasts from the training origins.

    Lead days that share a fit cost little more than one. Only the first is clearly better alone.
    """
    groups = filter(None, (range(1, 2), range(2, lead_days + 1)))
    fits, held_out = zip(*(_fit(features, group) for group in groups), strict=True)
    return fits, np.concatenate(held_out)


def _fit(features: Features, lead_days: range) -> tuple[Linear, Singles]:
    origins = features.origins
    moves, trust = zip(*map(origins.outcome, lead_days), strict=True)
    targets = (
        move - baseline_move(origins, day) for move, day in zip(moves, lead_days, strict=True)
    )
    ridges, steps = fit_ridges(
        features.own(*lead_days),
        features.elsewhere(),
        concat_columns(*targets),
        concat_columns(*trust),
        _FIRST_PENALTIES if 1 in lead_days else _LATER_PENALTIES,
    )
    return Linear(lead_days, ridges), _moves(origins, lead_days, steps)


def _moves(origins: Origins, lead_days: range, steps: Singles) -> Singles:
    by_day = zip(lead_days, np.split(steps, len(lead_days), axis=-1), strict=True)
    return np.stack([baseline_move(origins, day) + step for day, step in by_day])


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
