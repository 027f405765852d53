"""The quantiles that forecasts come with."""

from collections.abc import Iterable, Mapping

import numpy as np

from hts_pipeline.arrays import Floats, row_blocks
from hts_pipeline.errors import InputError

QUANTILES = {f"q{percent:02}": percent / 100 for percent in (3, 10, 25, 50, 75, 90, 97)}
INTERVALS = {50: ("q25", "q75"), 80: ("q10", "q90"), 94: ("q03", "q97")}


def named_quantiles(levels: str | float | Iterable[float | str]) -> dict[str, float]:
    """`levels`, such as "0.05,0.975", in rising order under their columns' names: q05, q97_5."""
    given = levels if isinstance(levels, Iterable) else [levels]
    found = {}
    for level in sorted(map(probability, given.split(",") if isinstance(given, str) else given)):
        whole, _, decimals = f"{100 * level:011.8f}".rstrip("0").partition(".")
        found[f"q{whole}_{decimals}".rstrip("_")] = level
    if not found:
        raise InputError("Give at least one quantile, such as 0.95.")
    return found


def probability(level: float | str) -> float:
    """`level` as a number strictly between 0 and 1. It may be written as a percentage: "95%"."""
    text = str(level).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = np.nan
    if not 0 < number < 1:
        raise InputError(f"{text!r} is not between 0 and 1. Write a level like 0.95 or 95%.")
    return number


def quantiles_of(paths: Floats, levels: Mapping[str, float] = QUANTILES) -> dict[str, Floats]:
    """Along the last axis. A new outcome falls below the k-th of n paths with chance k / (n + 1).

    This is `np.quantile` with Weibull's positions, which takes several times as long as a sort.
    """
    if paths.ndim > 1 and len(blocks := row_blocks(paths)) > 1:
        parts = [quantiles_of(paths[rows], levels) for rows in blocks]
        return {name: np.concatenate([part[name] for part in parts]) for name in levels}
    ordered = np.sort(paths, axis=-1)
    count = ordered.shape[-1]
    columns = {}
    for name, level in levels.items():
        rank = np.clip(level * (count + 1) - 1, 0, count - 1)
        below, above = ordered[..., int(np.floor(rank))], ordered[..., int(np.ceil(rank))]
        columns[name] = np.minimum(below + (above - below) * (rank % 1), above)
    return columns
