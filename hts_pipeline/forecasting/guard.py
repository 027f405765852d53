"""Replaces a failed, non-finite or absurd forecast with the naive one."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.model import MIN_HISTORY_DAYS
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.seasonal_naive import SeasonalNaive

_ABSURD_FACTOR = 3.0
# Far enough to dominate any score, and near enough that covariances can still be solved.
_MOST_SHOWN_FACTOR = 1000.0


def guarded(
    forecast: Floats | None, recent: Panel, horizon: int, keep_absurd: bool = False
) -> tuple[Floats, list[str | None]]:
    """The forecast to use, and for each series why it fell back, if it did. None means failed."""
    naive = SeasonalNaive().forecast(recent, horizon)
    if forecast is None:
        return naive, ["failed"] * len(naive)
    lately = recent.values[:, -MIN_HISTORY_DAYS:]
    finite = np.isfinite(np.abs(forecast).max(axis=1))
    plausible = (forecast.max(axis=1) <= lately.max(axis=(1, 2)) * _ABSURD_FACTOR) & (
        forecast.min(axis=1) >= lately.min(axis=(1, 2)) / _ABSURD_FACTOR
    )
    if keep_absurd:
        limit = lately.max(axis=(1, 2))[:, None] * _MOST_SHOWN_FACTOR
        forecast, plausible = forecast.clip(-limit, limit), finite
    reasons = [
        None if is_plausible else "absurd" if is_finite else "non_finite"
        for is_finite, is_plausible in zip(finite, plausible, strict=True)
    ]
    return np.where(plausible[:, None], forecast, naive), reasons
