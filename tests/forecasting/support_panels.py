"""A small tree of made-up hourly series."""

from datetime import date

import numpy as np

from hts_pipeline.forecasting.panel import Panel, Series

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
    return Panel(series, first, values, np.ones_like(values))
