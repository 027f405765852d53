"""The life cycles of one `forecast`, settled before any model is fitted."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hts_pipeline.autoforecast.filling import carry_forward
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.life_cycles.lineup import Lineup
from hts_pipeline.autoforecast.life_cycles.matching import (
    Catalogue,
    key_names,
    leaf_keys,
    life_cycles,
)
from hts_pipeline.autoforecast.life_cycles.reading import Entry
from hts_pipeline.forecasting.panel import Panel


def lineup_of(
    history: History, entries: Sequence[Entry], horizon: int, notify: Callable[[str], None]
) -> Lineup:
    """The series of `history` under the `entries`, with a note on each kind of change."""
    hierarchy = history.hierarchy
    Catalogue(key_names(hierarchy), leaf_keys(hierarchy)).check(entries)
    past = Panel.from_leaves(hierarchy, history.frequency, history.values, history.estimated)
    lineup = Lineup(past, ~history.ended, life_cycles(entries, past, ~history.ended))
    for note in lineup.notes(horizon):
        notify(f"{note[0].upper()}{note[1:]}.")
    return lineup


def with_newcomers(history: History, lineup: Lineup) -> History:
    """`history` with the new series of the `lineup`, for whatever is imposed on the forecast."""
    rows = lineup.origins
    return replace(
        history,
        hierarchy=lineup.hierarchy,
        values=history.values[rows],
        estimated=history.estimated[rows],
        ended=history.ended[rows] & ~lineup.is_new,
        covariates={},
    )


def without_idle_gaps(history: History, lineup: Lineup, horizon: int) -> History:
    """`history` with its covariates carried on wherever the `lineup` will not use the model."""
    periods, covariates = history.periods, {}
    idle = (~lineup.on_sale(horizon) | lineup.is_new[:, None])[lineup.places]
    for name, given in history.covariates.items():
        lacking = max(periods + horizon - given.shape[1], 0)
        covariates[name] = np.pad(given, ((0, 0), (0, lacking)), constant_values=np.nan)
        ahead, rows = slice(periods, periods + horizon), idle.any(axis=1)
        own = covariates[name][rows]
        covariates[name][rows, ahead] = np.where(
            idle[rows], carry_forward(own)[:, ahead], own[:, ahead]
        )
    return replace(history, covariates=covariates)
