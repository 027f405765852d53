"""Forecast arrays as table rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import end_of
from hts_pipeline.stages.integrity.record import settings_key
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.layout import WEATHER_CODES, Variant, variant_columns
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, SETTINGS_KEY, Table


@dataclass(frozen=True)
class Block:
    """One variant's forecast from one origin, for the run's nodes numbered in `nodes`.

    `columns` are (nodes, horizon), `weather` has a code for each node, and a label is one value
    for all nodes or a list of one for each.
    """

    day: date
    variant: Variant
    key: int
    nodes: Ints
    columns: Mapping[str, Floats]
    weather: Ints
    labels: Mapping[str, Any] = field(default_factory=dict)


def rows_of(run: Run, table: Table, blocks: Sequence[Block]) -> pl.DataFrame:
    if not blocks:
        return pl.DataFrame(schema=table.schema)
    heads = series_rows(run, table, blocks)
    horizon = run.settings.horizon
    leads = pl.Series(np.tile(np.arange(1, horizon + 1), heads.height))
    return heads[np.repeat(np.arange(heads.height), horizon)].with_columns(
        *(
            pl.Series(name, np.concatenate([block.columns[name] for block in blocks]).ravel())
            for name in blocks[0].columns
        ),
        hour_ending=pl.col("origin") + pl.duration(hours=pl.lit(leads)),
    )


def series_rows(run: Run, table: Table, blocks: Sequence[Block]) -> pl.DataFrame:
    """One row per block and node, with everything that does not vary by hour."""
    sizes = [len(block.nodes) for block in blocks]
    names = variant_columns(table)
    settings = {b.variant: settings_key(run, table, b.variant) for b in blocks}
    per_block = pl.DataFrame(
        [
            (b.day, b.key, settings[b.variant], end_of(b.day), run.issued_at, *b.variant)
            for b in blocks
        ],
        schema={
            name: table.schema[name]
            for name in (PARTITION_DAY, INPUT_KEY, SETTINGS_KEY, "origin", "issued_at", *names)
        },
        orient="row",
    )
    return per_block[np.repeat(np.arange(len(blocks)), sizes)].with_columns(
        *(_label(name, table, blocks) for name in blocks[0].labels),
        series_id=run.nodes["series_id"].gather(np.concatenate([b.nodes for b in blocks])),
        weather=weather_labels(np.concatenate([block.weather for block in blocks])),
    )


def weather_labels(codes: Ints) -> pl.Series:
    return pl.Series(WEATHER_CODES).gather(codes)


def _label(name: str, table: Table, blocks: Sequence[Block]) -> pl.Series:
    cells: list[object] = []
    for block in blocks:
        label = block.labels[name]
        cells += label if isinstance(label, list) else [label] * len(block.nodes)
    return pl.Series(name, cells, table.schema[name])
