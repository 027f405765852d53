"""Joins the lead days, which are forecast apart, into one curve."""

import numpy as np

from hts_pipeline.arrays import Singles
from hts_pipeline.forecasting.ensemble.origins import WEEK, Origins

# The later day is the less certain, so it gives way more.
_LATER_SHARE = 0.6
_FADING = 0.8 ** np.arange(24, dtype=np.float32)


def without_seams(moves: Singles, origins: Origins, caused: Singles | float = 0.0) -> Singles:
    """The (lead days, series, origins, 24) moves, bent so that each day runs into the next.

    The ramp across a seam should differ from the usual one at that hour as much as the ramps on
    either side do. The rest is a jump, which is spread over the hours around it. `caused` is
    a part of the moves whose jumps are real.
    """
    usual = np.mean(
        [_odd_ramp(origins.lag(day + 1), origins.lag(day)) for day in range(WEEK)], axis=0
    )
    levels = origins.today + moves - caused
    jumps = _odd_ramp(levels[:-1], levels[1:]) - usual
    joined = moves.copy()
    joined[:-1] += (1 - _LATER_SHARE) * jumps * _FADING[::-1]
    joined[1:] -= _LATER_SHARE * jumps * _FADING
    return joined


def _odd_ramp(earlier: Singles, later: Singles) -> Singles:
    """The ramp from one day into the next, less the mean of the ramps on either side."""
    sides = np.diff(earlier[..., -2:]) + np.diff(later[..., :2])
    return later[..., :1] - earlier[..., -1:] - sides / 2
