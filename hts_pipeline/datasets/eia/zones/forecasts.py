"""`zone_forecasts` and `zone_daily`: each published forecast of an authority, split by zone.

A live forecast uses the zones' data that has arrived, and any other assumes it to be
`zone_delay_days` late.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import date, datetime
from functools import partial
from itertools import groupby
from math import inf
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.datasets.eia.local_days import daily_rows
from hts_pipeline.datasets.eia.tables import LEAD, TABLES
from hts_pipeline.datasets.eia.zones.dataset import LATE_DAYS, zone_run
from hts_pipeline.datasets.eia.zones.history import HISTORY, LOOKBACK_DAYS
from hts_pipeline.datasets.eia.zones.paths import as_stored, mixing_rows, seed_of
from hts_pipeline.datasets.eia.zones.record import FORECASTS, replace_forecasts
from hts_pipeline.days import DAY, HOUR, DayRange
from hts_pipeline.errors import PathsError
from hts_pipeline.forecasting.shares import HISTORY_DAYS, Split, split_total
from hts_pipeline.grid.zones import known_zones
from hts_pipeline.pipeline import record
from hts_pipeline.pipeline.arrays import read_panel, read_published
from hts_pipeline.pipeline.issued_paths import paths_of
from hts_pipeline.pipeline.keys import DayKeys, digest
from hts_pipeline.pipeline.prefetch import prefetched
from hts_pipeline.pipeline.rows import ForecastBlock, rows_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import quantiles_of
from hts_pipeline.warehouse.table import INPUT_KEY, IS_LIVE, PARTITION_DAY
from hts_pipeline.warehouse.tables import RECIPE

logger = logging.getLogger(__name__)

_IssueRow = dict[str, Any]
"""A row of `_issues`, with the `key` and the `delay` of the zones' forecast."""
_NOTES = ("interval_basis", "provisional", IS_LIVE)
_BY_HOUR = ("forecast", "response", "spread")


class _AuthoritySplit(NamedTuple):
    """One authority's split, the rows of its parts, and the last hour of their data."""

    split: Split
    rows: Ints
    data_through: datetime


def forecast(run: Run, requested: Set[date]) -> None:
    due = _due(run, requested)
    run.progress.expect(len(due))
    for horizon, alike in groupby(due, lambda day: due[day]["horizon"]):
        zones = zone_run(run, horizon)
        for batch in run.partitions.batches(alike, months=12):
            splitter = _Splitter(run, zones, DayRange.spanning(batch))
            parts = run.partitions.batches(batch, months=1)
            with prefetched(partial(splitter.split, due), parts, threads=1) as split:
                for part, families in split:
                    splits = dict(zip(part, families, strict=True))
                    made = [
                        splitter.issue(day, due[day], splits[day], paths)
                        for day, paths in _authorities_paths(run, splits, due)
                    ]
                    hourly = _hourly_rows(zones, [block for block, _ in made])
                    replace_forecasts(run, hourly, [daily for _, daily in made], part)
                    run.progress.advance(len(part))


def _due(run: Run, requested: Set[date]) -> dict[date, _IssueRow]:
    """A live forecast is a record: only the schedule or a reissue gives it zones if it had none."""
    days = run.published_days
    if not (cleaned := run.store.keys(HISTORY, days.with_lookback(LOOKBACK_DAYS))):
        return {}
    history, held = DayKeys(cleaned), run.store.keys(FORECASTS, days)
    withdrawn = run.store.keys(FORECASTS.superseded, days).keys() - held.keys()
    replaceable, due = requested | record.unscored_warm_up(run, days), {}
    for issue in _issues(run).iter_rows(named=True):
        day = issue[PARTITION_DAY]
        is_now = run.live and day in requested
        delay = 0 if is_now else run.settings.zone_delay_days
        seen = DayRange(day - LOOKBACK_DAYS * DAY, day - delay * DAY)
        key = digest(issue[INPUT_KEY], delay, history.within(seen))
        if issue[IS_LIVE]:
            is_lacking = (is_now and day not in held) or day in withdrawn
            is_open = is_lacking or (run.reissue and day in requested)
        else:
            is_open = day in replaceable or day not in held
        if is_open and held.get(day) != key:
            due[day] = issue | {"key": key, "delay": delay}
    return due


def _issues(run: Run) -> pl.DataFrame:
    """Each published forecast's notes and `horizon`, with lists of its series and their weather."""
    rows = run.store.scan(TABLES.published, run.published_days)
    top = rows.filter(series_id=run.dataset.top).group_by(PARTITION_DAY).agg(horizon=pl.len())
    notes = pl.first(INPUT_KEY, "model", "method", "selection_reason", *_NOTES)
    firsts = rows.filter(LEAD == 1).group_by(PARTITION_DAY).agg(notes, "series_id", "weather")
    return firsts.join(top, on=PARTITION_DAY).sort(PARTITION_DAY).collect()


class _Splitter:
    """Holds the history and the published forecasts that a range of origins reads."""

    def __init__(self, run: Run, zones: Run, days: DayRange) -> None:
        self._run, self._zones, self._first = run, zones, days.first
        read = days.with_lookback(LOOKBACK_DAYS)
        self._above, self._own = read_panel(run, read), read_panel(zones, read)
        self._published = read_published(run, days, zones.settings.horizon)["forecast"]
        nodes = zones.nodes.drop("valid_to").with_row_index()
        listed = nodes.join(known_zones(), on="series_id", how="left", maintain_order="left")
        self._retirements = listed["valid_to"].dt.epoch("s").cast(float).fill_null(inf).to_numpy()
        self._families = {
            str(parent): rows["index"].to_numpy().astype(np.int64)
            for (parent,), rows in nodes.group_by("parent_id", maintain_order=True)
            if parent in run.hierarchy.ids
        }

    def split(self, due: dict[date, _IssueRow], day: date) -> dict[str, _AuthoritySplit]:
        """By authority, from its zones' data up to the issue's `delay` before the end of `day`."""
        own, above, delay, found = self._own, self._above, due[day]["delay"], {}
        origin, moment = self._run.partitions.origin(day) - own.start, self._run.partitions.end(day)
        published = self._published[:, (day - self._first).days]
        regions = [row for row in above.hierarchy.levels["region"] if published[row, 0] > 0]
        is_current = self._retirements > moment.timestamp()
        hours = slice(origin - 24 * LATE_DAYS, origin - 24 * delay)
        for parent, family in self._families.items():
            (row,), zones = above.hierarchy.rows([parent]), family[:-1][is_current[family[:-1]]]
            # Their data ends with the last hour that most of them reported.
            measured = (own.trust[zones, hours] == 1).sum(axis=0)
            present = np.isfinite(own.values[zones, hours]).sum(axis=0)
            ends = np.flatnonzero((measured > 0) & (2 * measured >= present))
            if not ends.size or np.isnan(published[row, 0]):
                continue
            end = hours.start + int(ends[-1]) + 1
            zones, start = zones[np.isfinite(own.values[zones, end - 1])], end - 24 * HISTORY_DAYS
            # A share of a total that was filled in is mostly the fill's error.
            parts = np.where(above.trust[row, start:end] == 1, own.values[zones, start:end], np.nan)
            if np.isnan(parts).all():
                continue
            loads = [row, *regions]
            split = split_total(
                parts,
                own.trust[zones, start:end] == 1,
                np.hstack([above.values[loads, start:origin], published[loads]]),
                published.shape[1],
            )
            rows, through = np.append(zones, family[-1]), moment - (origin - end) * HOUR
            found[parent] = _AuthoritySplit(as_stored(split), rows, through)
        return found

    def issue(
        self,
        day: date,
        issue: _IssueRow,
        families: dict[str, _AuthoritySplit],
        above: dict[str, Floats],
    ) -> tuple[ForecastBlock, pl.DataFrame]:
        """An origin's forecast and its rows of the daily table, given the paths `above`."""
        splits, rows, ends = zip(*families.values(), strict=True)
        paths = np.concatenate(
            [one.split.paths(above[name], seed_of(name)) for name, one in families.items()]
        )
        reasons = [
            f"{issue['selection_reason']}; split by the zones' shares to {end:%Y-%m-%d %H:%M} UTC"
            for end in ends
        ]
        labels = [None, *TABLES.names.labels]
        had = dict(zip(issue["series_id"], map(labels.index, issue["weather"]), strict=True))

        def for_each_part(values: Iterable[Any]) -> list[Any]:
            return [value for value, parts in zip(values, rows, strict=True) for _ in parts]

        block = ForecastBlock(
            day,
            (issue["model"], issue["method"]),
            issue["key"],
            np.concatenate(rows),
            {name: np.vstack([getattr(one, name) for one in splits]) for name in _BY_HOUR}
            | quantiles_of(paths),
            np.array(for_each_part(had[name] for name in families)),
            {
                **{name: issue[name] for name in _NOTES},
                "selection_reason": for_each_part(reasons),
                "data_through": for_each_part(ends),
                RECIPE.name: [row for one in splits for row in mixing_rows(one)],
            },
        )
        return block, daily_rows(self._zones, block, paths)


def _authorities_paths(
    run: Run, splits: dict[date, dict[str, _AuthoritySplit]], due: dict[date, _IssueRow]
) -> Iterator[tuple[date, dict[str, Floats]]]:
    """Those that publishing has just drawn, or else the same drawn again."""
    kept, lacking = cast(EiaDataset, run.dataset).kept_paths, []
    for day in filter(splits.get, splits):
        paths = kept.get(day, due[day][INPUT_KEY])
        if paths.keys() >= splits[day].keys():
            yield day, paths
        else:
            lacking.append(day)
    while lacking:
        try:
            for drawn in paths_of(run.dataset, lacking):
                yield lacking.pop(0), dict(zip(drawn.hierarchy.ids, drawn.values, strict=True))
        except PathsError as error:
            logger.warning("The forecast from %s gets no zones. %s", lacking.pop(0), error)


def _hourly_rows(zones: Run, blocks: Sequence[ForecastBlock]) -> pl.DataFrame:
    if not blocks:
        return FORECASTS.schema.to_frame()
    return rows_of(zones, FORECASTS, blocks).with_columns(
        pl.when(LEAD == 1).then(RECIPE.name),
        pl.col("response_mw", "spread_mw").cast(pl.Float32).name.replace("_mw", ""),
    )
