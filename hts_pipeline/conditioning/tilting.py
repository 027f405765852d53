"""Move the base forecasts to where their conditioned distribution lies, without changing it.

Multiply a total's density by exp(-m × total), and each of its leaves' by exp(m × leaf). On
coherent values the factors cancel, for any m. The m that minimise the joint cumulant function make
the tilted means add up, so a total far in the tail of its leaves becomes an ordinary one.
"""

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning.errors import ConflictError
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.reconciliation import Covariance
from hts_pipeline.reconciliation.projection import Projection

_MAX_STEPS = 100
_MAX_HALVINGS = 80
# The means add up well enough when the squared gap is this share of its variance.
_CLOSE = 1e-2
# Larger multipliers would not cancel in double precision.
_MAX_LOG_WEIGHT = 1e9


def check_overlap(forecasts: Forecasts) -> None:
    """Refuse a total that can take none of the values of its leaves' sum."""
    hierarchy = forecasts.hierarchy
    top = hierarchy.n_uppers
    low, high = forecasts.support()
    least, most = hierarchy.aggregation @ low[top:], hierarchy.aggregation @ high[top:]
    for row, slot in np.argwhere((low[:top] > most) | (high[:top] < least))[-1:]:
        raise ConflictError(
            f"{forecasts.layout.name([row], slot)} conflicts with its leaves: it lies from "
            f"{low[row, slot]:g} to {high[row, slot]:g}, and their sum from "
            f"{least[row, slot]:g} to {most[row, slot]:g}"
        )
    fractional = (low[:top] == high[:top]) & ~forecasts.is_count[:top]
    if (cells := np.flatnonzero(fractional & forecasts.sums_counts[:top])).size:
        raise ConflictError(
            f"{forecasts.layout.name_cells(cells)} conflicts with its leaves: they are counts, "
            "and its known value is not whole"
        )


def centred(forecasts: Forecasts) -> Forecasts:
    """Forecasts whose means nearly add up, and which condition to the same distribution.

    Each of Newton's steps is a MinT projection, for all slots at once.
    """
    nodes, slots = forecasts.layout.shape
    constraints = sparse.csr_array(forecasts.hierarchy.constraints)
    forest = sparse.kron(constraints, sparse.eye_array(slots), format="csr")
    sd = np.sqrt(forecasts.moments[1])
    own, factor = np.ones((nodes, 1)), np.empty((nodes * slots, 0))
    if (correlation := forecasts.correlation) is not None:
        own = correlation.diagonal[:, None]
        shared = sparse.kron(sparse.csr_array(correlation.factor), sparse.eye_array(slots))
        factor = sparse.csr_array(sparse.diags_array(sd.ravel()) @ shared)
    unit = np.where(forecasts.is_count | (sd == 0), 1, sd)

    def spill(tilt: Floats) -> Floats:
        """What the tilts of correlated Gaussians add to one another's."""
        if correlation is None:
            return np.zeros_like(tilt)
        return (correlation @ (sd * tilt) - sd * tilt) / np.where(sd > 0, sd, np.inf)

    def assess(tilt: Floats) -> tuple[Floats, Floats, Floats]:
        log_mass, mean, variance = forecasts.cumulants(tilt)
        shift = spill(tilt) * sd**2
        objective = (log_mass + tilt * shift / 2).sum(axis=0)
        safe = (abs(tilt) * unit).max(axis=0) < _MAX_LOG_WEIGHT
        return np.where(safe, objective, np.inf), mean + shift, variance

    tilt, moving = np.zeros((nodes, slots)), np.ones(slots, bool)
    objective, mean, variance = assess(tilt)
    for _ in range(_MAX_STEPS):
        gap = constraints @ mean
        floor = 1e-12 * np.minimum(unit, np.where(sd > 0, 1, unit.min())) ** 2
        weights = Covariance((variance * own + floor).ravel(), factor)
        step = Projection(forest, weights).solve(-gap.reshape(-1, 1)).reshape(gap.shape)
        gain = -(step * gap).sum(axis=0)
        moving &= gain > _CLOSE
        if not moving.any():
            break
        direction, length = constraints.T @ step, moving.astype(np.float64)
        for _ in range(_MAX_HALVINGS):
            reached = assess(tilt + length * direction)
            worse = ~(reached[0] <= objective - 0.1 * length * gain)
            if not worse.any():
                break
            length[worse] /= 2
        else:
            length[worse], moving[worse] = 0, False
            reached = assess(tilt + length * direction)
        tilt = tilt + length * direction
        objective, mean, variance = reached
    return forecasts.tilted(tilt + spill(tilt))
