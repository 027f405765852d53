"""The linear forecast of one lead day: a ridge shared by all series, then one for each."""

from dataclasses import dataclass

import numpy as np

from hts_pipeline.forecasting.ensemble.columns import Singles, side_by_side
from hts_pipeline.forecasting.ensemble.features import Origins
from hts_pipeline.forecasting.ensemble.ridge import Ridge, fit_ridge, folds_of


@dataclass(frozen=True)
class Linear:
    lead_day: int
    shared: Ridge
    by_series: tuple[Ridge, ...]

    def predict(self, origins: Origins) -> Singles:
        features = side_by_side(origins.own, origins.ahead(self.lead_day))
        return _rule_of_thumb(origins, self.lead_day) + np.stack(
            [
                self.shared.predict(own) + ridge.predict(side_by_side(own, origins.neighbours))
                for own, ridge in zip(features, self.by_series, strict=True)
            ]
        )


def fit_linear(origins: Origins, lead_day: int) -> tuple[Linear, Singles]:
    """The fit, and its held-out forecasts of the training origins."""
    features = side_by_side(origins.own, origins.ahead(lead_day))
    move, trust = origins.outcome(lead_day)
    folds = folds_of(len(origins.days))
    forecast = _rule_of_thumb(origins, lead_day)
    shared, step = fit_ridge(
        features.reshape(-1, features.shape[-1]),
        (move - forecast).reshape(-1, 24),
        trust.reshape(-1, 24),
        np.tile(folds, len(features)),
        100.0,
    )
    forecast += step.reshape(forecast.shape)
    by_series = []
    for row, own in enumerate(features):
        ridge, step = fit_ridge(
            side_by_side(own, origins.neighbours),
            move[row] - forecast[row],
            trust[row],
            folds,
            45.0,
        )
        by_series.append(ridge)
        forecast[row] += step
    return Linear(lead_day, shared, tuple(by_series)), forecast


def _rule_of_thumb(origins: Origins, lead_day: int) -> Singles:
    """What the ridges shrink towards, and so all there is to go on after two weeks of history."""
    return 0.5 * origins.usual_move(lead_day) - 0.3 * origins.anomaly
