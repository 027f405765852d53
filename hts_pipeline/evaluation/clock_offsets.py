"""Puts somebody else's hourly forecast back in step when its clock is an hour out."""

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics

OFFSET_DAYS = 28
# A shift must cut the error by this much, so that noise does not earn one.
_NEEDED_RATIO = 0.9


def in_step(forecast: Floats, actual: Floats) -> Floats:
    """The forecast, (series, days, 24), shifted by the hour that best fits each day's past month.

    Fit is judged on the shape of each day, since a bias says nothing of the clock. A forecast that
    is stamped late loses each day's last hour, which it would have to take from the next day.
    """
    flat = forecast.reshape(len(forecast), -1)
    early = np.pad(flat[:, :-1], ((0, 0), (1, 0)), constant_values=np.nan).reshape(forecast.shape)
    late = np.pad(forecast[..., 1:], ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    candidates = (forecast, early, late)
    misfits = []
    for candidate in candidates:
        errors = candidate - actual
        shape_errors = np.abs(errors - metrics.mean(errors)[..., None])
        misfits.append(np.nan_to_num(metrics.trailing_mean(shape_errors, OFFSET_DAYS), nan=np.inf))
    misfits[0] = misfits[0] * _NEEDED_RATIO
    return np.choose(np.argmin(misfits, axis=0)[..., None], candidates)
