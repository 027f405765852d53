"""A small tree of made-up hourly series."""

from datetime import date
from types import SimpleNamespace

import numpy as np

from hts_pipeline.days import HOUR, start_of
from hts_pipeline.forecasting.guard import REASONS
from hts_pipeline.forecasting.hourly import Days, Series
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.rolling import rolling_forecasts
from hts_pipeline.hierarchy import Hierarchy, from_edges

FIRST = date(2022, 1, 3)
TREE = {"T": None, "R": "T", "ONE": "T", "a": "R", "b": "R", "only": "ONE"}


def tree_panel(days=60, noise=0.02, seed=0, first=FIRST):
    """Daily and weekly cycles under slowly wandering weather."""
    random = np.random.default_rng(seed)
    hours = np.arange(days * 24)
    cycle = 0.2 * np.sin(2 * np.pi * hours / 24) - 0.1 * (hours // 24 % 7 >= 5)
    wander = np.array(
        [np.convolve(random.normal(size=hours.size), 0.98**hours)[: hours.size] for _ in range(3)]
    )
    a, b, only = np.array([[100], [300], [50]]) * np.exp(cycle + noise * wander / 5)
    values = np.array([a + b + only, a + b, only, a, b, only]).reshape(6, days, 24)
    series = tuple(Series(name, parent, "UTC") for name, parent in TREE.items())
    return Days(series, first, values, np.ones_like(values))


def as_panel(days):
    """The same series, which must be in a hierarchy's order."""
    ids, edges = [one.id for one in days.series], [(one.parent, one.id) for one in days.series[1:]]
    hierarchy = from_edges(edges) if edges else Hierarchy.flat(ids)
    rows = [ids.index(name) for name in hierarchy.ids]
    first = start_of(days.first_day) + HOUR
    values, trust = (x[rows].reshape(len(x), -1) for x in (days.values, days.trust))
    return Panel(hierarchy, Frequency.of([first, first + HOUR]), values, trust)


def from_days(model, days, on, horizon, *arguments, **options):
    """`rolling_forecasts` from the ends of these days, in the order of `days.series`."""
    panel, origins = as_panel(days), {24 * ((day - days.first_day).days + 1): day for day in on}
    rows = panel.hierarchy.rows(one.id for one in days.series)
    for one in rolling_forecasts(model, panel, origins, horizon, *arguments, **options):
        fallbacks = [REASONS[reason] for reason in one.fallbacks[rows]]
        yield SimpleNamespace(day=origins[one.origin], values=one.values[rows], fallbacks=fallbacks)
