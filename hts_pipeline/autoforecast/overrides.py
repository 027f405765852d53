"""A planner's table of changes, read and imposed on the forecast."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.autoforecast.budget import Budget
from hts_pipeline.autoforecast.date_ranges import REMARKS, covered_steps
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, Kind, read_table
from hts_pipeline.files.cells import name_key
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.keys import node_rows
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.tables import Frame, to_polars
from hts_pipeline.reconciliation.changes import KINDS, Change, apply_changes

_ID, _START, _END = "series_id", "start", "end"


@dataclass(frozen=True)
class Overrides:
    history: History
    changes: list[Change]
    blank_rows: int = 0

    @classmethod
    def read(
        cls,
        given: Frame | Path | str | None,
        history: History,
        request: Request,
        horizon: int,
        **reading: Any,
    ) -> "Overrides":
        """Read and check the table, before any model is fitted.

        Args:
            given: A frame or a file with keys, times, and amounts under the names in `KINDS`.
            history: The series and the time grid that the rows must name.
            request: The names of the key and time columns.
            horizon: The steps that are forecast.
            reading: Options of `read_table`.

        Returns:
            A change for each amount in the table.
        """
        if given is None:
            return cls(history, [])
        source = given if isinstance(given, Path | str) else to_polars(given, "overrides")
        text, table = _read(source, request, reading)
        if table.is_empty():
            return cls(history, [])
        rows = _rows(table, history.hierarchy, request)
        text, table = (part.drop(request.keys, strict=False) for part in (text, table))
        steps = history.periods + np.arange(horizon)
        sides = [request.time, _START], [request.time, _END]
        starts, stops = covered_steps(text, table, history.frequency, steps, *sides, "overrides")
        kinds = [kind for kind in KINDS if kind in table]
        changes = []
        for place, amounts in enumerate(table.select(kinds).iter_rows()):
            name, own = history.hierarchy.ids[rows[place]], slice(starts[place], stops[place])
            if not (filled := [x for x in zip(kinds, amounts, strict=True) if x[1] is not None]):
                continue
            if own.start >= own.stop:
                first, last = history.frequency.stamps(steps[[0, -1]])
                when = " to ".join(filter(None, text.select(_times(text, request.time)).row(place)))
                raise InputError(
                    f"The override of {name} for {when} covers no period of the forecast, which "
                    f"runs from {first} to {last}."
                )
            changes += [
                Change(rows[place], own, kind, amount, f"{kind} {amount:,.10g} at {name}")
                for kind, amount in filled
            ]
        blank = table.select(pl.all_horizontal(pl.col(kinds).is_null()).sum()).item()
        return cls(history, changes, blank)

    def impose(
        self, point: Floats, paths: Floats, budget: Budget | None, notify: Callable[[str], None]
    ) -> tuple[Floats, Floats]:
        """Apply the changes.

        Args:
            point: The coherent (nodes, steps) forecast.
            paths: Its (nodes, steps, paths).
            budget: A fixed grand total, imposed already. It counts as one more set value.
            notify: Told the effect on the total, and of changes that fell short.

        Returns:
            The forecast and its paths.
        """
        history, changes = self.history, list(self.changes)
        if self.blank_rows:
            notify(f"Rows of the overrides without an amount change nothing: {self.blank_rows:,}.")
        if not changes:
            return point, paths
        if budget is not None:
            each = len(budget.amounts) > 1
            for step, amount in enumerate(budget.amounts):
                steps = slice(step, step + 1 if each else budget.steps)
                changes.append(Change(0, steps, "set" if each else "set_sum", amount, "--total"))
        times = history.frequency.stamps(history.periods + np.arange(point.shape[1])).to_list()
        changed = apply_changes(
            history.hierarchy, point, changes, history.floors, times, history.ended
        )
        before, after = point[0].sum(), changed.forecast[0].sum()
        digits = 0 if abs(before) >= 1000 else 2
        said = f"The overrides take the total from {before:,.{digits}f} to {after:,.{digits}f}."
        for note in [said] * (budget is None) + changed.notes:
            notify(note)
        paths = changed.paths(paths)
        if budget is not None:  # A factor on some series' errors would unsettle the paths' totals.
            paths = budget.impose(changed.forecast, paths, lambda message: None)[1]
        return changed.forecast, paths


def _read(
    source: pl.DataFrame | Path | str, request: Request, reading: dict[str, Any]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The cells as they were written, and in their kinds."""
    kinds: dict[str, Kind] = dict.fromkeys((request.time, _START, _END), TIME)
    kinds |= dict.fromkeys(KINDS, NUMBER) | dict.fromkeys((_ID, *request.keys), TEXT)
    loose: dict[str, Any] = {"optional": kinds, "allow_no_rows": True, **reading}
    written = dict.fromkeys(kinds, TEXT)
    text = read_table(source, written, may_be_empty=kinds, others=NUMBER, keep_text=True, **loose)
    if not any(kind in text and kinds[kind] == NUMBER for kind in KINDS):
        raise InputError(
            f"The overrides need a column add, scale or set, and have {first_few(text.columns)}."
        )
    # A misspelt key or time would widen the change to every series or period.
    unknown = (c for c in text if c.name not in kinds and name_key(c.name) not in REMARKS)
    if names := [column.name for column in unknown if column.count()]:
        raise InputError(
            f"The overrides have the column {first_few(names)}. They may have "
            f"{', '.join([*request.keys, request.time, _START, _END, *KINDS])} and reason."
        )
    for kind in set(KINDS) & set(text.columns) - set(request.keys):
        if text[kind].str.contains(r"[+\-−].*%" if kind == "scale" else "%").any():
            raise InputError(
                f"The overrides have a percentage under {kind}. Write 10% more as scale 1.1."
            )
    return text, read_table(source, kinds, may_be_empty=kinds, **loose)


def _rows(table: pl.DataFrame, hierarchy: Hierarchy, request: Request) -> Ints:
    """Each row's node. A key may be left out if the others name one series, as a shop does."""
    if _ID in table and _ID not in request.keys:
        if not table[_ID].has_nulls():
            return hierarchy.rows(table[_ID])
        if table[_ID].count():
            raise InputError(f"The overrides have an empty {_ID}. The grand total's is total.")
    if hierarchy.keys is None:
        return np.zeros(table.height, np.int64)
    blank = (pl.lit(None, pl.String).alias(key) for key in request.keys if key not in table)
    keys = table.with_columns(blank).select(request.keys)
    named = set(hierarchy.keys.iter_rows())
    whole = {row: row if row in named else _completed(row, hierarchy.keys) for row in keys.rows()}
    return node_rows(
        hierarchy, pl.DataFrame(list(map(whole.get, keys.rows())), keys.schema, orient="row")
    )


def _completed(row: tuple[str | None, ...], nodes: pl.DataFrame) -> tuple[str | None, ...]:
    """The one highest node with the keys that are given, or else the row as it is."""
    given = (pl.col(key) == label for key, label in zip(nodes.columns, row, strict=True) if label)
    depth = pl.sum_horizontal(pl.all().is_not_null())
    highest = nodes.filter(*given).filter(depth == depth.min())
    return highest.row(0) if highest.height == 1 else row


def _times(table: pl.DataFrame, time: str) -> list[str]:
    return [name for name in dict.fromkeys((time, _START, _END)) if name in table]
