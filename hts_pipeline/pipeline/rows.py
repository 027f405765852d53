"""Arrays as table rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.pipeline.record import Variant, settings_key, variant_columns
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, SETTINGS_KEY, Table


@dataclass(frozen=True)
class ForecastBlock:
    """One variant's forecast from one origin, for the run's series numbered in `nodes`.

    `columns` are (nodes, horizon), `labels` has a code for each node, and a note is one value for
    all nodes or a list of one for each.
    """

    day: date
    variant: Variant
    key: int
    nodes: Ints
    columns: Mapping[str, Floats]
    labels: Ints
    notes: Mapping[str, Any] = field(default_factory=dict)


def rows_of(run: Run, table: Table, blocks: Sequence[ForecastBlock]) -> pl.DataFrame:
    if not blocks:
        return pl.DataFrame(schema=table.schema)
    heads, horizon, names = series_rows(run, table, blocks), run.settings.horizon, run.tables.names
    origins = [run.partitions.origin(block.day) for block in blocks]
    firsts = np.repeat(origins, [len(block.nodes) for block in blocks])
    return heads[np.repeat(np.arange(heads.height), horizon)].with_columns(
        *(
            pl.Series(
                names.in_unit(name), np.concatenate([b.columns[name] for b in blocks]).ravel()
            )
            for name in blocks[0].columns
        ),
        stamps_of(run, (firsts[:, None] + np.arange(horizon)).ravel()),
    )


def series_rows(run: Run, table: Table, blocks: Sequence[ForecastBlock]) -> pl.DataFrame:
    """One row per block and node, with everything that does not vary by lead."""
    names = (PARTITION_DAY, INPUT_KEY, SETTINGS_KEY, "issued_at", *variant_columns(table))
    settings = {
        variant: settings_key(run, table, variant) for variant in {b.variant for b in blocks}
    }
    last_seen = np.array([run.partitions.origin(block.day) - 1 for block in blocks])
    per_block = pl.DataFrame(
        [(b.day, b.key, settings[b.variant], run.issued_at, *b.variant) for b in blocks],
        schema={name: table.schema[name] for name in names},
        orient="row",
    ).with_columns(origin=stamps_of(run, last_seen))
    return per_block[
        np.repeat(np.arange(len(blocks)), [len(b.nodes) for b in blocks])
    ].with_columns(
        *(_note(name, table, blocks) for name in blocks[0].notes),
        *series_of(run, np.concatenate([block.nodes for block in blocks])),
        labels_of(run, np.concatenate([block.labels for block in blocks])),
    )


def series_of(run: Run, nodes: Ints, with_level: bool = False) -> pl.DataFrame:
    """The columns that name these series."""
    return run.nodes.select("series_id", *run.tables.keys, *["level"] * with_level)[nodes]


def stamps_of(run: Run, steps: Ints) -> pl.Series:
    """The time column for these steps, as it is stored."""
    name, first = run.tables.names.time, steps.min()
    stamps = run.partitions.frequency.stamps(np.arange(first, steps.max() + 1))
    return stamps.cast(run.tables.history.schema[name]).gather(steps - first).alias(name)


def labels_of(run: Run, codes: Ints) -> pl.Series:
    names = run.tables.names
    return pl.Series(names.label, [None, *names.labels]).gather(codes.astype(np.uint32))


def _note(name: str, table: Table, blocks: Sequence[ForecastBlock]) -> pl.Series:
    cells: list[object] = []
    for block in blocks:
        note = block.notes[name]
        cells += note if isinstance(note, list) else [note] * len(block.nodes)
    return pl.Series(name, cells, table.schema[name])
