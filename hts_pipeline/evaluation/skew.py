"""How much further than usual demand may fall below its forecast, or rise above it.

Load is convex in temperature: a mild day can only turn hotter or colder, and a heat wave can only
break. Weather reaches these factors through the forecast, so they serve with or without it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.arrays import Floats
from hts_pipeline.evaluation import metrics
from hts_pipeline.evaluation.backtest import in_blocks
from hts_pipeline.forecasting.panel import Panel

_RECENT_DAYS, _COLDEST_DAY, _MOST_DEVIATIONS = 28, 10, 3
# Each feature's effect on the logs of the (lower, upper) tails' widths, from a quantile regression
# of 2017's and 2018's errors.
_EFFECTS = {
    "winter": (-0.053, 0.094),
    "winter_or_summer": (-0.044, 0.074),
    "place_in_range": (0.382, -0.298),
    "extremeness": (0.036, 0.051),
    "change": (0.012, 0.070),
}


def tail_factors(panel: Panel, forecasts: Floats) -> Floats:
    """(2, origins, series, lead days) for the lower and upper tails.

    `forecasts` are (origins, series, lead days) daily means, from the end of each of the panel's
    days. The range is that of all the days so far.
    """
    days = metrics.mean(in_blocks(panel.values, 24)).T[-len(forecasts) :]
    days, level = (np.log(np.where(x > 0, x, np.nan)) for x in (days[..., None], forecasts))
    lowest, highest = np.fmin.accumulate(days), np.fmax.accumulate(days)
    padded = np.pad(days, ((_RECENT_DAYS - 1, 0), (0, 0), (0, 0)), constant_values=np.nan)
    recent = sliding_window_view(padded, _RECENT_DAYS, axis=0)
    usual = metrics.mean(recent)
    deviation = metrics.rmse(recent - usual[..., None])
    ends = panel.frequency.stamps(panel.stop - 1 - 24 * np.arange(len(days))[::-1])
    angle = 2 * np.pi * (ends.dt.ordinal_day().to_numpy()[:, None, None] - _COLDEST_DAY) / 365
    features = {
        "winter": np.cos(angle),
        "winter_or_summer": np.cos(2 * angle),
        "place_in_range": metrics.ratio(level - lowest, highest - lowest).clip(0, 1) - 0.5,
        "extremeness": metrics.ratio(abs(level - usual), deviation).clip(max=_MOST_DEVIATIONS),
        "change": metrics.ratio(abs(level - days), deviation).clip(max=_MOST_DEVIATIONS),
    }
    logs = sum(np.multiply.outer(_EFFECTS[name], np.nan_to_num(x)) for name, x in features.items())
    return np.asarray(np.exp(logs))
