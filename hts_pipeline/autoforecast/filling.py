"""The cleaned history as arrays of leaves by periods, and the notes on what was changed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.cleaning.history import Rules, clean_history
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy

MISSING = ("auto", "zero", "fill")
_MOST_AMBIGUOUS_SHARE = 0.15
_NAMED = 3
_CELLS_AT_ONCE = 2_500_000
_FAULTS = {
    "spike": "far above the values around them",
    "dip": "far below the values around them",
    "outage": "zeros in a series that is otherwise far from zero",
    "unfinished": "the last period looks unfinished",
}


@dataclass(frozen=True)
class Cleaned:
    """As the fields of the same names in `History`."""

    values: Floats
    estimated: Bools
    ended: Bools
    replaced: pl.DataFrame


def clean_leaves(
    reports: pl.DataFrame,
    rules: Rules,
    hierarchy: Hierarchy,
    stamps: pl.Series,
    notify: Callable[[str], None],
) -> Cleaned:
    """Clean `reports`, whose series are the leaves and whose steps are places in `stamps`."""
    values = np.full((hierarchy.n_leaves, len(stamps)), np.nan)
    estimated, parts, size = np.zeros(values.shape, bool), [], 0.0
    ended = np.zeros(hierarchy.n_leaves, bool)
    # Each batch has series from all over the hierarchy, to judge what most of them share.
    count = min(-(-values.size // _CELLS_AT_ONCE), hierarchy.n_leaves)
    batches = (reports["series"] % count).to_numpy().astype(np.uint16)
    batches[(reports["step"] >= len(stamps)).to_numpy()] = count
    for batch in range(count):
        given, own = reports.filter(batches == batch), values[batch::count]
        rows = clean_history(given, rules, range(len(stamps)))
        cells = rows["series"].to_numpy(), rows["step"].to_numpy()
        values[cells], estimated[cells] = rows["value"].to_numpy(), rows["is_estimate"].to_numpy()
        member = np.isfinite(own)
        ended[batch::count] = ~member[:, -1]
        # A series of nothing but zeros never launched, and is zero throughout.
        started = np.logical_or.accumulate(member, axis=1) | ~member.any(axis=1, keepdims=True)
        own[started & ~member] = 0
        early = given.filter(~started[given["series"] // count, given["step"]])
        early = early.select("series", "step", "reported", reason=pl.lit("padding"))
        parts += [rows.drop_nulls("reason"), early.drop_nulls("reported")]
        size += float(rows["value"].abs().sum())
    changes = pl.concat(parts, how="diagonal_relaxed").sort("series", "step")
    _refuse_ambiguity(changes, size, hierarchy)
    padding = changes.filter(reason="padding")
    if (late := np.flatnonzero(np.isnan(values[:, 0]))).size:
        zeros = f" The {padding.height:,} zeros before that are left out." if padding.height else ""
        names = _name(hierarchy, late)
        notify(f"Starting late, and fitted from their first value: {names}.{zeros}")
    if ended.any():
        notify(
            f"Stopped early, and forecast as zero: {_name(hierarchy, np.flatnonzero(ended))}. "
            "If they go on, use --missing fill."
        )
    _describe_changes(changes, hierarchy, stamps, notify)
    nodes = changes["series"] + hierarchy.n_uppers
    # Padding may be millions of rows, so their labels stay compact until they are asked for.
    keys = () if hierarchy.keys is None else hierarchy.keys.cast(pl.Categorical)[nodes]
    labels = [*keys, stamps[changes["step"]]]
    # The user's columns keep their names, and one of ours that has the same gives way.
    taken = {label.name for label in labels}
    ours = changes.select("reported", "value", "reason")
    replaced = pl.DataFrame(
        [*labels, *(c.alias(f"{c.name}_" if c.name in taken else c.name) for c in ours)]
    )
    return Cleaned(values, estimated, ended, replaced)


def _name(hierarchy: Hierarchy, leaves: ArrayLike) -> str:
    return hierarchy.name(hierarchy.n_uppers + np.unique(leaves))


def _refuse_ambiguity(rows: pl.DataFrame, total: float, hierarchy: Hierarchy) -> None:
    unsure = rows.filter(reason="ambiguous")
    if float(unsure["value"].abs().sum()) > _MOST_AMBIGUOUS_SHARE * total:
        raise InputError(
            f"{unsure.height:,} periods have no row in {_name(hierarchy, unsure['series'])}, and "
            "nothing shows whether they are zero or unknown. Use --missing zero if nothing "
            "happened in them, or --missing fill if they were not recorded."
        )


def _describe_changes(
    changes: pl.DataFrame, hierarchy: Hierarchy, stamps: pl.Series, notify: Callable[[str], None]
) -> None:
    for reasons, treatment, other in (
        (["absent"], "taken as zero", "unknown, use --missing fill"),
        (["missing", "ambiguous"], "filled in", "absent rows mean zero, use --missing zero"),
    ):
        if (rows := changes.filter(pl.col("reason").is_in(reasons))).height:
            notify(
                f"Missing values {treatment}: {rows.height:,}, the first at "
                f"{stamps[rows['step'].sort()[0]]}, in {_name(hierarchy, rows['series'])}. "
                f"If {other}."
            )
    for reason, meaning in _FAULTS.items():
        if (rows := changes.filter(reason=reason)).height:
            change = (pl.col("value") - pl.col("reported").fill_null(0)).abs()
            largest = rows.sort(change, descending=True, maintain_order=True).head(_NAMED)
            named = "; ".join(
                f"{_name(hierarchy, [leaf])} at {stamps[step]}, {old or 0:,.10g} by {new:,.10g}"
                for leaf, step, old, new in largest.select(
                    "series", "step", "reported", pl.col("value").round_sig_figs(4)
                ).rows()
            )
            more = f"; and {rows.height - _NAMED:,} more" if rows.height > _NAMED else ""
            notify(f"Values replaced ({reason}: {meaning}): {named}{more}.")


def carry_forward(values: Floats) -> Floats:
    """Each NaN along the last axis takes the value before it, or the first one if there is none."""
    known = np.isfinite(values)
    first = known.argmax(axis=-1)[..., None]
    latest = np.maximum.accumulate(np.where(known, np.arange(values.shape[-1]), first), axis=-1)
    return np.take_along_axis(values, latest, axis=-1)
