"""Makes a panel complete, so that no model has to deal with absent hours."""

from dataclasses import replace

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.panel import Panel

_HOURS_TO_SCALE_BY = 168


def filled(panel: Panel) -> Panel:
    """Drop absent days at the start, repeat the day before over later ones, and give each newcomer
    its parent's profile, scaled. Filled hours have no trust. Parents must precede their children.
    """
    whole_days = ~np.isnan(panel.values[0]).any(axis=1)
    panel = panel.window(panel.days.last, len(whole_days) - int(whole_days.argmax()))
    absent = np.isnan(panel.values)
    if not absent.any():
        return panel

    values = panel.values.copy()
    for day in np.flatnonzero(absent[0].any(axis=1)):
        values[:, day] = np.where(absent[:, day], values[:, day - 1], values[:, day])
    parents = panel.parents
    for row in np.flatnonzero(np.isnan(values).any(axis=(1, 2))):
        parent = values[parents[row]]
        share = _first_share(values[row], parent) or 1 / np.sum(parents == parents[row])
        values[row] = np.where(np.isnan(values[row]), share * parent, values[row])
    return replace(panel, values=values, trust=np.where(absent, 0.0, panel.trust))


def _first_share(child: Floats, parent: Floats) -> float | None:
    first = np.flatnonzero(~np.isnan(child))[:_HOURS_TO_SCALE_BY]
    return float(child.ravel()[first].sum() / parent.ravel()[first].sum()) if first.size else None
