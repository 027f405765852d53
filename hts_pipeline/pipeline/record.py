"""The overwrite policy: which stored forecasts a run may replace, and which it must keep.

Forecasts are a record of what was predicted, so a run treats each day in one of three ways:

- A requested day is recomputed if its inputs or settings changed. A live day, which the schedule
  issued, counts only if it is provisional or the run is a reissue. Its rows are then copied to a
  `superseded_` table first.
- A warm-up day that no score rests on is recomputed only if the settings changed.
- Any other day keeps its rows, and only gains the models, methods and leads that it lacks.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.keys import DayKeys
from hts_pipeline.pipeline.revisions import keep_replaced
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.table import INPUT_KEY, IS_LIVE, PARTITION_DAY, SETTINGS_KEY, Table
from hts_pipeline.warehouse.tables import PROVISIONAL

# A forecast's model, or its model and method.
Variant = tuple[str, ...]


@dataclass(frozen=True)
class StoredVariant:
    """One variant's stored forecast for one day: its input key, settings key and horizon."""

    key: int
    settings: int
    horizon: int


@dataclass(frozen=True)
class PendingChanges:
    """For each day that changes: the variants to compute with their keys, and those to keep."""

    due: dict[date, dict[Variant, int]]
    kept: dict[date, list[Variant]]
    kept_from_other_settings: set[date]


def variant_columns(table: Table) -> list[str]:
    return [name for name in ("model", "method") if name in table.schema]


def lead_of(dataset: Dataset) -> pl.Expr:
    """A forecast row's steps after its origin, from 1."""
    steps = dataset.partitions.frequency.steps
    return steps(pl.col(dataset.tables.names.time)) - steps(pl.col("origin"))


def live_days(dataset: Dataset, days: DayRange | None = None) -> set[date]:
    """The days whose forecast the schedule published."""
    rows = dataset.store.scan(dataset.tables.published, days).filter(IS_LIVE)
    return set(rows.select(PARTITION_DAY).unique().collect().to_series())


def provisional_days(dataset: Dataset, days: DayRange | None = None) -> dict[date, str]:
    """The days whose published forecast is provisional, oldest first, each with the reason."""
    rows = dataset.store.scan(dataset.tables.published, days).drop_nulls(PROVISIONAL.name)
    return dict(rows.select(PARTITION_DAY, PROVISIONAL.name).unique().sort("*").collect().rows())


def reopened_days(run: Run) -> set[date]:
    """The run's days whose forecasts it may replace, whoever issued them."""
    return set(run.days if run.reissue else provisional_days(run.dataset, run.days))


def replaceable_days(run: Run, days: Collection[date]) -> set[date]:
    """Those of the `days` that are not live, or that the run has reopened."""
    if not days:
        return set()
    return set(days) - (live_days(run.dataset, DayRange.spanning(days)) - reopened_days(run))


def unscored_warm_up(run: Run, days: DayRange) -> set[date]:
    """The days whose forecasts are not on record: no score outside this run rests on them."""
    partitions, leads = run.partitions, range(run.dataset.lookbacks.leads + 1)
    scored = (partitions.number(d) for d in run.store.keys(run.tables.metrics) if d not in run.days)
    on_record = {number - lead for number in scored for lead in leads}
    unscored = set(map(partitions.day, set(partitions.numbers(days)) - on_record))
    return unscored - live_days(run.dataset, days)


def settings_key(run: Run, table: Table, variant: Variant) -> int:
    is_published = table is run.tables.published or table is run.tables.daily
    return run.dataset.settings_key(None if is_published else variant[0])


def stored_variants(
    dataset: Dataset, table: Table, days: DayRange | None
) -> dict[Variant, dict[date, StoredVariant]]:
    rows = (
        dataset.store.scan(table, days)
        .filter(series_id=dataset.top)
        .group_by(PARTITION_DAY, *variant_columns(table))
        .agg(pl.col(INPUT_KEY, SETTINGS_KEY).max(), lead_of(dataset).max())
    )
    held: dict[Variant, dict[date, StoredVariant]] = defaultdict(dict)
    for day, *variant, key, settings, horizon in rows.collect().iter_rows():
        held[tuple(variant)][day] = StoredVariant(key, settings, horizon)
    return held


def published_by_day(dataset: Dataset, days: DayRange | None = None) -> dict[date, StoredVariant]:
    variants = stored_variants(dataset, dataset.tables.published, days).values()
    return {day: held for by_day in variants for day, held in by_day.items()}


def variant_keys(run: Run, table: Table, days: DayRange) -> dict[Variant, DayKeys]:
    return {
        variant: DayKeys({day: held.key for day, held in by_day.items()})
        for variant, by_day in stored_variants(run.dataset, table, days).items()
    }


def pending_changes(
    run: Run,
    table: Table,
    days: Sequence[date],
    requested: Collection[date],
    variants: Sequence[Variant],
    key_of: Callable[[date, Variant], int],
    spared: Collection[Variant] = (),
) -> PendingChanges:
    """What to compute and keep so that each day holds these variants, under the module's policy.

    `key_of` gives a variant's current input key. Those that are `spared` are written by another
    step, and stay as they are.
    """
    held = stored_variants(run.dataset, table, DayRange.spanning(days))
    replaceable = replaceable_days(run, requested)
    warm_up = unscored_warm_up(run, DayRange.spanning(days))
    settings = {variant: settings_key(run, table, variant) for variant in variants}
    result = PendingChanges({}, {}, set())
    for day in days:
        present = {variant: by_day[day] for variant, by_day in held.items() if day in by_day}
        wanted = [variant for variant in variants if variant in present]
        outdated = [v for v in wanted if present[v].settings != settings[v]]
        if day in replaceable:  # Keep only what is wanted and has unchanged inputs.
            kept = [variant for variant in wanted if present[variant].key == key_of(day, variant)]
        elif day in warm_up:  # Keep all but what was made under other settings.
            kept = [variant for variant in present if variant not in outdated]
        else:  # On record: keep everything.
            kept = list(present)
            result.kept_from_other_settings.update([day] if outdated else [])
        kept += [variant for variant in present if variant in spared and variant not in kept]
        complete = [v for v in kept if present[v].horizon >= run.settings.horizon]
        due = {variant: key_of(day, variant) for variant in variants if variant not in complete}
        if due or len(kept) < len(present):
            result.due[day], result.kept[day] = due, kept
    return result


def commit(run: Run, table: Table, rows: pl.DataFrame, kept: dict[date, list[Variant]]) -> None:
    """Make the days in `kept` hold those variants as they are, and the `rows` that are new."""
    days = sorted(kept)
    names = [PARTITION_DAY, *variant_columns(table)]
    keeping = pl.DataFrame(
        [(day, *variant) for day, variants in kept.items() for variant in variants],
        schema={name: table.schema[name] for name in names},
        orient="row",
    )
    if reopened_days(run):
        # A row that comes out the same is from this reissue's own interrupted attempt.
        originals = rows_on_record(run, table, days).join(keeping, on=names, how="anti")
        same = [*names, INPUT_KEY]
        keep_superseded(run, table, originals.join(rows.select(same).unique(), on=same, how="anti"))
    if not keeping.is_empty():
        old = _rows_of(run, table, days).join(keeping, on=names, how="semi")
        rows = old.vstack(rows.select(old.columns).join(old, on=table.key, how="anti"))
    keep_replaced(run, table, rows, days)
    run.store.replace_days(table, rows, days)


def rows_on_record(run: Run, table: Table, days: Collection[date]) -> pl.DataFrame:
    """The table's rows for those of the days that the schedule published."""
    return _rows_of(run, table, live_days(run.dataset, DayRange.spanning(days)) & set(days))


def keep_superseded(run: Run, table: Table, originals: pl.DataFrame) -> None:
    """Copy rows to the `superseded_` table before they are replaced. The first copy is kept."""
    twin = run.tables.superseded[table.name]
    if days := set(originals[PARTITION_DAY].unique()):
        rows = _rows_of(run, twin, days).vstack(originals)
        run.store.replace_days(twin, rows.unique(twin.key, keep="first"), days)
        run.store.tidy(twin)


def keep_superseded_inputs(run: Run, table: Table, days: Collection[date]) -> None:
    """`keep_superseded` for inputs, stamped with the issue time of the forecast that read them."""
    published = run.store.scan(run.tables.published, DayRange.spanning(days))
    issued = published.select("origin", "issued_at").unique().collect()
    keep_superseded(run, table, rows_on_record(run, table, days).join(issued, on="origin"))


def _rows_of(run: Run, table: Table, days: Collection[date]) -> pl.DataFrame:
    if not days:
        return pl.DataFrame(schema=table.schema)
    rows = run.store.scan(table, DayRange.spanning(days))
    return rows.filter(pl.col(PARTITION_DAY).is_in(list(days))).collect()
