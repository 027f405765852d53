"""Which bottom series a plan's rows are about, and which of those are new at an origin."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import eq
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.autoforecast.life_cycles.reading import Entry, describe
from hts_pipeline.errors import InputError
from hts_pipeline.files.cells import name_key
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.forecasting.life_cycle import Keys, LifeCycle
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.hierarchy import Hierarchy


class Catalogue:
    """Bottom series, found by their labels."""

    def __init__(self, names: Sequence[str], series: Iterable[Keys]) -> None:
        self._names, self._series = list(names), set(series)
        self._having: defaultdict[tuple[int, str | None], set[Keys]] = defaultdict(set)
        for keys in self._series:
            for item in enumerate(keys):
                self._having[item].add(keys)

    def matching(self, keys: Keys) -> list[Keys]:
        """The series that have all of the `keys` that are not None."""
        given = [self._having.get(item, set()) for item in enumerate(keys) if item[1] is not None]
        return sorted(set.intersection(*sorted(given, key=len)) if given else self._series)

    def likes(self, entry: Entry) -> list[Keys]:
        """The series with the label or the id that an `entry` is like.

        Store 1 and item 1 share a label, so the entry's new keys are tried first, and then its
        other ones, each from the bottom up.
        """
        like, keys = entry.like, entry.keys
        ranks = [(x is None, (at, x) in self._having, -at) for at, x in enumerate(keys)]
        for place in sorted(range(len(keys)), key=ranks.__getitem__) if like else ():
            if found := self._having.get((place, like)):
                return sorted(found)
        given = dict(part.partition("=")[::2] for part in (like or "").split("/"))
        is_id = given.keys() <= set(self._names)
        return self.matching(tuple(map(given.get, self._names))) if is_id else []

    def meant(self, entry: Entry, likes: Sequence[Keys]) -> list[Keys]:
        """The series of an `entry`. A new one takes the keys that it lacks from each of `likes`."""
        new = [entry.keys] if entry.launch is not None and None not in entry.keys else []
        new += [tuple(a or b for a, b in zip(entry.keys, like, strict=True)) for like in likes]
        return list(dict.fromkeys([*self.matching(entry.keys), *new]))

    def check(self, entries: Iterable[Entry]) -> None:
        """Refuse `entries` that name no series, which are mostly mistyped."""
        spellings = {(place, _plain(label)): label for place, label in self._having if label}
        for entry in entries:
            name, likes = describe(entry.keys), self.likes(entry)
            for place, label in enumerate(entry.keys):
                known = spellings.get((place, _plain(label or "")))
                if known and (place, label) not in self._having:
                    raise InputError(f"The life cycles have {label!r}, and the history {known!r}.")
            if entry.like and not likes:
                raise InputError(f"{name} is to be like {entry.like!r}, which has no history.")
            if not self.meant(entry, likes):
                raise InputError(
                    f"The life cycles name {name}, which is not in the history. If it is new, give "
                    "its launch, and all its keys or a series that it is like."
                )

    def newcomers(self, entries: Iterable[Entry]) -> pl.DataFrame:
        """The keys of every series that the `entries` may add."""
        meant = {keys for entry in entries for keys in self.meant(entry, self.likes(entry))}
        return as_table(self._names, meant - self._series)


def _plain(label: str) -> str:
    return name_key(label).rstrip(".")


def leaf_keys(hierarchy: Hierarchy) -> list[Keys]:
    """Of each of the `hierarchy`'s bottom series. A single series has none."""
    return [()] if hierarchy.keys is None else hierarchy.keys[hierarchy.n_uppers :].rows()


def key_names(hierarchy: Hierarchy) -> list[str]:
    """The `hierarchy`'s key columns."""
    return [] if hierarchy.keys is None else hierarchy.keys.columns


def as_table(names: Sequence[str], series: Iterable[Keys]) -> pl.DataFrame:
    """The keys of these `series`, under the `names`."""
    return pl.DataFrame(list(series), dict.fromkeys(names, pl.String), orient="row")


def recent_size(values: Floats, frequency: Frequency) -> Floats:
    """Along the last axis: the mean size of the `values` over the last year, or four cycles."""
    span = 4 * frequency.season if frequency.days <= 1 else max(frequency.season, 8)
    recent = abs(values[..., -span:])
    return np.nansum(recent, axis=-1) / np.maximum(np.isfinite(recent).sum(axis=-1), 1)


def life_cycles(entries: Sequence[Entry], past: Panel, running: Bools) -> tuple[LifeCycle, ...]:
    """What the `entries` mean at the end of `past`, of whose leaves some are still `running`.

    A row with more keys overrules one with fewer, and a later one an earlier, cell by cell.
    """
    origin, values = past.stop, past.values[past.hierarchy.n_uppers :]
    row_of = {keys: row for row, keys in enumerate(leaf_keys(past.hierarchy))}
    has_sold, has_rows = (
        np.count_nonzero(x, axis=1) > 0 for x in (abs(values) > 0, abs(values) >= 0)
    )
    catalogue = Catalogue(key_names(past.hierarchy), (k for k in row_of if has_rows[row_of[k]]))
    merged: dict[Keys, Entry] = {}
    followed: dict[Keys, list[Keys]] = {}
    for entry in sorted(entries, key=lambda entry: -entry.keys.count(None)):
        likes = catalogue.likes(entry)
        # A new item does not follow its like into the stores that have dropped it.
        for keys in catalogue.meant(entry, [k for k in likes if running[row_of[k]]] or likes):
            cells: dict[str, Any] = {k: x for k, x in entry._asdict().items() if x is not None}
            merged[keys] = merged.get(keys, entry)._replace(**cells)._replace(keys=keys)
            followed[keys] = likes or followed.get(keys, [])

    def is_on_sale(keys: Keys) -> bool:
        end = merged[keys].end if keys in merged else None
        return bool(running[row_of[keys]]) and (end is None or end >= origin)

    def size_of(keys: Keys) -> float:
        own = values[row_of[keys]]
        return float(recent_size(own[: np.flatnonzero(abs(own) > 0)[-1] + 1], past.frequency))

    found = []
    for keys, launch, end, like, scale in merged.values():
        row, is_ahead = row_of.get(keys), launch is not None and launch >= origin
        if row is None or not has_rows[row]:
            # One that is late is still expected, unless it came and went before this history.
            is_new = is_ahead or (launch is not None and launch >= past.start)
        else:
            is_new = is_ahead and not (running[row] and has_sold[row])
        if is_new and (end is None or end >= origin):
            # One that returns is like itself.
            likes = followed[keys] if like or row is None else [keys]
            likes = [k for k in likes if has_sold[row_of[k]]]
            shared = [sum(map(eq, k, keys)) for k in likes]
            likes = [k for k, count in zip(likes, shared, strict=True) if count == max(shared)]
            live = tuple(filter(is_on_sale, likes))
            size = float(np.mean([size_of(k) for k in likes])) if likes and not live else None
            found.append(LifeCycle(keys, launch, end, True, live, size, scale or 1.0))
        elif row is not None and running[row] and (is_ahead or end is not None):
            found.append(LifeCycle(keys, launch, end))
    return tuple(found)
