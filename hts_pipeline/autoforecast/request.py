"""What the user asked for, checked before any data is read."""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Ints
from hts_pipeline.autoforecast.filling import MISSING
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation import DEFAULT_METHODS
from hts_pipeline.files import NUMBER, TEXT, TIME, Kind
from hts_pipeline.files.cells import name_key
from hts_pipeline.files.times import Offsets
from hts_pipeline.forecasting.covariates import LEVEL_MARK, check_levels
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.forecasting.registry import Recipe, checked_name, default_models, recipe_of
from hts_pipeline.forecasting.supplied.names import split_level, split_models
from hts_pipeline.forecasting.supplied.objects import name_of
from hts_pipeline.hierarchy import Hierarchy, from_keys
from hts_pipeline.hierarchy.keys import TOTAL, node_rows, parse_levels
from hts_pipeline.hierarchy.tables import Frame
from hts_pipeline.hierarchy.user_history import ReadOptions, read_history
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.reconciliation import get_method
from hts_pipeline.reconciliation.reconciler import check_structure

if TYPE_CHECKING:
    from hts_pipeline.settings import DatasetSettings

_LARGEST_VALUE = 1e100
MAX_SERIES = 100_000
MAX_HORIZON = 10_000
MAX_FORECASTS = 2_000_000
MAX_HISTORY_CELLS = 200_000_000
_COVARIATE_KINDS: dict[str, Kind] = {"mean": NUMBER, "sum": NUMBER, "category": TEXT}

Names = str | Sequence[str]
"""Several names, or one text with commas between them."""


@dataclass(frozen=True)
class Request:
    """The arguments of `forecast`, which describes them."""

    horizon: int
    time: str
    value: str
    levels: str
    covariate_specs: tuple[str, ...]
    model_specs: tuple[tuple[str, str], ...]
    """Each model after the level that it is fixed for, or else after an empty text."""
    methods: tuple[str, ...]
    grains: tuple[str, ...]
    holidays: str | None
    season: int | None
    missing: str
    weight_by: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.horizon, Integral) or not 1 <= self.horizon <= MAX_HORIZON:
            raise InputError(f"The horizon must be a whole number from 1 to {MAX_HORIZON:,}.")
        if self.season is not None and self.season < 1:
            raise InputError(f"The season must be at least 1 period long, not {self.season}.")
        if self.missing not in MISSING:
            raise InputError(f"--missing must be one of {', '.join(MISSING)}: {self.missing!r}.")
        for method in self.methods:
            get_method(method)
        names = [name_key(name) for name in (self.time, self.value, *self.keys, *self.covariates)]
        if self.weight_by and self.weight_by not in self.covariates:
            names.append(name_key(self.weight_by))
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Column {repeated[0]!r} is given more than one role.")
        taken = {"forecast", *QUANTILES, *(["grain"] if self.grains else [])}
        if clashing := taken.intersection([self.time, *self.keys]):
            raise InputError(f"Rename column {clashing.pop()!r}: the result has one of that name.")

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return parse_levels(self.levels)[-1] if self.levels else ()

    @cached_property
    def _covariate_rules(self) -> dict[str, str | None]:
        rules: dict[str, str | None] = {}
        for spec in self.covariate_specs:
            name, _, rule = map(str.strip, spec.rpartition(":") if ":" in spec else (spec, "", ""))
            if ":" in spec and rule not in _COVARIATE_KINDS:
                raise InputError(
                    f"Write a covariate as NAME, or with :mean, :sum or :category, not {spec!r}."
                )
            if LEVEL_MARK in name:
                raise InputError(
                    f"Rename column {name!r}: {LEVEL_MARK!r} marks a category's level."
                )
            rules[name] = rule or None
        return rules

    @cached_property
    def covariates(self) -> dict[str, bool]:
        """Whether each covariate is summed rather than averaged."""
        return {name: rule == "sum" for name, rule in self._covariate_rules.items()}

    @property
    def covariate_kinds(self) -> dict[str, Kind | None]:
        """None for one whose cells decide."""
        return {
            name: _COVARIATE_KINDS.get(rule or "") for name, rule in self._covariate_rules.items()
        }

    def with_categories(self, names: Collection[str]) -> "Request":
        """Of the covariates whose kind is open, these are categories and the others numbers."""
        specs = (
            f"{name}:{rule or ('category' if name in names else 'mean')}"
            for name, rule in self._covariate_rules.items()
        )
        return replace(self, covariate_specs=tuple(specs))

    @property
    def columns(self) -> dict[str, Kind]:
        covariates = {name: kind or NUMBER for name, kind in self.covariate_kinds.items()}
        return dict.fromkeys(self.keys, TEXT) | {self.time: TIME, self.value: NUMBER} | covariates

    def read(
        self,
        data: Frame | Path | str,
        options: ReadOptions,
        offsets: Offsets,
        notify: Callable[[str], None],
        compact: bool = False,
    ) -> pl.DataFrame:
        """The request's columns, with one row for each series and time."""
        unit_values = {self.weight_by: NUMBER} if self.weight_by else {}
        return read_history(
            data,
            options,
            time=self.time,
            value=self.value,
            levels=self.levels,
            covariates=self.covariate_kinds | unit_values,
            summed=[name for name, is_summed in self.covariates.items() if is_summed],
            offsets=offsets,
            compact=compact,
            notify=notify,
        )

    def check_values(self, table: pl.DataFrame) -> None:
        values = table[self.value]
        if values.is_null().all():
            raise InputError(f"Column {self.value!r} has no values.")
        if (values.abs() > _LARGEST_VALUE).any():
            raise InputError(
                f"Column {self.value!r} has values past the limit of {_LARGEST_VALUE}."
            )
        for name in self.categories_in(table):
            check_levels(table[name])

    def categories_in(self, table: pl.DataFrame) -> tuple[str, ...]:
        return tuple(name for name in self.covariates if table.schema[name] == pl.String)

    def hierarchy_of(self, table: pl.DataFrame) -> tuple[Hierarchy, Ints]:
        """The structure of the table's keys, and each row's place among its leaves."""
        if not self.keys:
            alone = replace(Hierarchy.flat([TOTAL]), levels={TOTAL: np.zeros(1, np.int64)})
            return alone, np.zeros(table.height, np.int64)
        # Only each series' first row is read as text. Two series collide once in 2**64.
        keys = table.select(self.keys)
        hashes = keys.hash_rows()
        firsts = hashes.arg_unique()
        hierarchy = from_keys(series := keys[firsts], self.levels)
        leaves = node_rows(hierarchy, series) - hierarchy.n_uppers
        return hierarchy, hashes.replace_strict(hashes[firsts], pl.Series(leaves)).to_numpy()

    def models_for(self, hierarchy: Hierarchy) -> tuple[list[str], dict[str, str]]:
        """The models to compare, and those that are fixed for a level."""
        by_columns = {_level_key(level): level for level in hierarchy.levels}
        fixed, free = {}, []
        for level, model in self.model_specs:
            if not level:
                free.append(model)
                continue
            fixed[_find_level(level, by_columns)] = model
        return free, fixed

    def recipes(self, hierarchy: Hierarchy, frequency: Frequency) -> dict[str, Recipe]:
        """Each contender, by its name."""
        free, fixed = self.models_for(hierarchy)
        chosen = {
            model: dict.fromkeys(hierarchy.levels, model) | fixed
            for model in free or default_models(frequency)
        }
        if len(fixed) == len(hierarchy.levels):
            chosen = {", ".join(f"{level}={model}" for level, model in fixed.items()): fixed}
        return {name: recipe_of(models, hierarchy, frequency) for name, models in chosen.items()}

    def methods_for(self, hierarchy: Hierarchy) -> tuple[str, ...]:
        for name in self.methods:
            check_structure(hierarchy, get_method(name), name)
        return self.methods or (DEFAULT_METHODS if hierarchy.n_uppers else ("bottom_up",))


def request_of(described: "DatasetSettings", horizon: int, models: Sequence[str] = ()) -> Request:
    """The request that a home's dataset stands for."""
    request = Request(
        horizon=horizon,
        time=described.time,
        value=described.value,
        levels=described.levels,
        covariate_specs=described.covariates,
        model_specs=model_specs(models),
        methods=(),
        grains=(),
        holidays=described.holidays,
        season=described.season,
        missing=described.missing,
    )
    # Once a home is described, its columns keep their kinds whatever the source comes to hold.
    return request.with_categories(described.categories) if described.grid else request


def model_specs(models: Any) -> tuple[tuple[str, str], ...]:
    """`Request.model_specs`, from the `models` of `forecast`: names or objects, maybe by level."""
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        many = models if isinstance(models, Sequence | Set) else [models]
        parts = split_models(models) if isinstance(models, str) else many
        pairs = [split_level(x) if isinstance(x, str) else ("", x) for x in parts if x != ""]
    objects: dict[int, str] = {}
    for _, model in pairs:
        if not isinstance(model, str) and id(model) not in objects:
            taken = [*objects.values(), *(x for _, x in pairs if isinstance(x, str))]
            objects[id(model)] = name_of(model, taken)
    named = ((level, checked_name(objects.get(id(model)) or model)) for level, model in pairs)
    return tuple(dict.fromkeys(named))


def split_names(names: Names) -> tuple[str, ...]:
    parts = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip() for name in parts if name.strip()))


def check_size(series: int, periods: int, covariates: int, horizon: int) -> None:
    """Refuse a job that is too large, before its arrays exist. Each level is a covariate."""
    cells = series * periods * (1 + covariates)
    for size, limit, what in (
        (series, MAX_SERIES, "series, totals included"),
        (series * horizon, MAX_FORECASTS, "forecasts (series × horizon)"),
        (cells, MAX_HISTORY_CELLS, "cells of history (series × periods × columns)"),
    ):
        if size > limit:
            raise InputError(f"This makes {size:,} {what}; the limit is {limit:,}.")


def _level_key(level: str) -> tuple[str, ...]:
    return tuple(name_key(column) for column in level.replace("*", "/").split("/"))


def _find_level(name: str, by_columns: Mapping[tuple[str, ...], str]) -> str:
    """The level with these columns, or the highest that ends in them: region is state/region."""
    wanted = _level_key(name)
    exact = [level for key, level in by_columns.items() if set(key) == set(wanted)]
    ending = [level for key, level in by_columns.items() if key[-len(wanted) :] == wanted]
    if not exact and not ending:
        raise InputError(f"Unknown level {name!r}; choose from {', '.join(by_columns.values())}.")
    return (exact or ending)[0]
