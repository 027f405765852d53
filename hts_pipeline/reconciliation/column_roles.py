"""Which columns of numbers are forecasts, which are their quantiles, and which are neither."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.grids import Grid
from hts_pipeline.hierarchy.naming import first_few

# q1 to q4 are quarters, and p1 to p9 periods.
_QUANTILE = re.compile(
    r"(?i)(?:(?P<before>.+?)[-_ .])??"
    r"(?:(?:q|p|quantile)[-_ ]?(?P<level>\d\d+(?:\.\d+)?|\d\.\d+|(?<=q)5)"
    r"|(?P<share>0\.\d+|\d\d?%)"
    r"|(?:lo|hi|lower|upper)(?:[-_ ]?[\d.]+%?|[-_ ](?:bound|ci))?|(?P<median>median))"
    r"(?:[-_ ](?P<after>.+))?"
)
_POINT = re.compile(r"(?i)(forecast|mean|yhat|point|prediction)s?([-_ ].*)?")
_NOT_ADDITIVE = re.compile(
    r"(?i)((fiscal|iso)[-_ ]?)?(year|quarter|month|week|weekday|day|hour)|(horizon|lead)([-_ ]\w+)?"
    r"|step|fold|sd|std|ess|rate|"
    r"(.*[-_ ])?(id|price|pct|percent|ratio|share|temperature|%)([-_ ].*)?"
)


@dataclass(frozen=True)
class Roles:
    quantiles: dict[str, list[str]]
    """Each column of forecasts, and the columns that move with it."""
    attributes: list[str]
    """Columns such as a year or a price, which do not add up."""

    @property
    def models(self) -> list[str]:
        return list(self.quantiles)

    def report(self, notify: Callable[[str], None]) -> None:
        if self.attributes:
            notify(
                f"Passing through {first_few(self.attributes)}: not taken for forecasts. "
                "--forecast-cols names those that are"
            )


def column_roles(grid: Grid, repeated: Collection[str] = ()) -> Roles:
    """`repeated` names columns that the caller knows to be the same for a whole and its parts."""
    names, chosen = grid.value_names, list(grid.columns.forecasts)
    if unknown := [name for name in chosen if name not in names]:
        raise InputError(f"No column {first_few(unknown)} of numbers in the {grid.what}")
    marks = {n: mark for n in names if n not in chosen and (mark := _QUANTILE.fullmatch(n))}
    if all(mark["median"] and not mark["before"] for mark in marks.values()):
        marks = {}  # Without other quantiles, `median` may be a model.
    plain = [name for name in names if name not in marks]
    attributes = [
        name
        for name in plain
        if name != grid.columns.actual
        and (name not in chosen if chosen else name in repeated or _is_attribute(grid, name))
    ]
    models = chosen or [name for name in plain if name not in [*attributes, grid.columns.actual]]
    if not models and (not marks or (plain == [grid.columns.actual] and not _has_median(marks))):
        models = [grid.columns.actual] if grid.columns.actual in plain else plain
    quantiles: dict[str, list[str]] = {model: [] for model in models}
    attributes = [name for name in attributes if name not in models]
    # Of quantiles without a forecast, the one nearest the median stands in for it.
    for name in sorted(marks, key=lambda name: abs(_level(marks[name]) - 0.5)):
        if marks[name]["before"] in attributes:
            attributes.append(name)
        elif (owner := _owner(marks[name], list(quantiles), marks)) is None:
            quantiles[name] = []
        else:
            quantiles[owner].append(name)
    return Roles(quantiles, attributes)


def _has_median(marks: dict[str, re.Match[str]]) -> bool:
    return any(_level(mark) == 0.5 for mark in marks.values())


def _level(mark: re.Match[str]) -> float:
    if mark["median"]:
        return 0.5
    level = float((mark["level"] or mark["share"] or "0").rstrip("%"))
    return level if level < 1 else level / 100


def _owner(mark: re.Match[str], models: list[str], marks: dict[str, re.Match[str]]) -> str | None:
    """The forecast that a quantile belongs to: by its name, or as the only one it can be."""
    before, after = mark["before"], mark["after"]
    for model in models:
        if model in (before, after, f"{before}_{after}"):
            return model
        if model in marks and marks[model].group("before", "after") == (before, after):
            return model
    if before:
        return None
    plain = [model for model in models if model not in marks]
    points = [model for model in plain if _POINT.fullmatch(model)]
    same_unit = [model for model in points or plain if after and model.endswith(after)]
    owners = same_unit or points or plain
    if len(owners) > 1:
        raise InputError(
            f"Column {mark[0]!r} may belong to any of {first_few(owners)}. Name it like "
            f"{owners[0]}_{mark[0]}, or choose with --forecast-cols"
        )
    return owners[0] if owners else None


def _is_attribute(grid: Grid, name: str) -> bool:
    """Whether totals repeat their leaves' value; or, named like a price, do not add them up."""
    hierarchy, top = grid.hierarchy, grid.hierarchy.n_uppers
    is_named = bool(_NOT_ADDITIVE.fullmatch(name))
    if len(grid.value_names) == 1:
        return False
    values = grid.values(name)
    if not hierarchy.is_summed:
        return is_named or bool(values.any() and (values == values[0]).all())
    sizes = hierarchy.sizes[:top, None]
    totals, sums = values[:top], hierarchy.summing[:top] @ values[top:]
    compared = (sizes > 1) & ~np.isnan(totals + sums) & (sums != 0)
    if not compared.any():
        return is_named
    from_mean, from_sum = abs(totals - sums / sizes)[compared], abs(totals - sums)[compared]
    if is_named:
        return bool(from_mean.sum() < from_sum.sum())
    return bool((from_mean <= 1e-9 * from_sum).all())
