"""The methods by name, what each can take, and which takes over when one cannot run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.convolution import convolution
from hts_pipeline.conditioning.enumeration import MAX_LISTED, enumeration, enumeration_size
from hts_pipeline.conditioning.errors import ConflictError, TooLargeError
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.gaussian import gaussian
from hts_pipeline.conditioning.mixcond import mixcond
from hts_pipeline.conditioning.projected import bootstrap, project
from hts_pipeline.conditioning.sampling import buis
from hts_pipeline.conditioning.tdcond import tdcond
from hts_pipeline.conditioning.tilting import check_overlap
from hts_pipeline.errors import InputError

Obstacle = Callable[[Forecasts], str | None]
"""Says what a method needs, if the forecasts lack it."""

_EXACT, _SAMPLED = ("convolution", "enumeration"), ("mixcond", "buis")
_MOMENTS_USED = dict.fromkeys(("gaussian", "t"), "means and variances") | {"bootstrap": "means"}
# Of `Target.surprise`. Past the second, a value too rare for any particle could hold most mass.
_DOUBTFUL_SURPRISE, _UNRELIABLE_SURPRISE = 3, 8


@dataclass(frozen=True)
class Method:
    run: Callable[[Forecasts, Request], Accumulator]
    description: str
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def is_linear(self) -> bool:
        """Whether it moves values by MinT, and so can take any forecasts and any covariance."""
        return not self.obstacles

    def obstacle(self, forecasts: Forecasts) -> str | None:
        return next(filter(None, (check(forecasts) for check in self.obstacles)), None)


def _unlike(forecasts: Forecasts, wrong: np.ndarray, needed: str, first: int = 0) -> str | None:
    rows = first + np.flatnonzero(wrong.any(axis=1))
    return f"{needed}, unlike {forecasts.hierarchy.name(rows)}" if rows.size else None


def _sums(forecasts: Forecasts) -> str | None:
    return None if forecasts.hierarchy.is_summed else "totals that are plain sums of leaves"


def _tree(forecasts: Forecasts) -> str | None:
    crossed = forecasts.hierarchy.parents is None
    return "a strict tree, and these groups cross" if crossed else None


def _count_leaves(forecasts: Forecasts) -> str | None:
    top = forecasts.hierarchy.n_uppers
    return _unlike(forecasts, ~forecasts.is_count[top:], "leaves that are counts", top)


def _normal_totals(forecasts: Forecasts) -> str | None:
    wrong = ~forecasts.is_normal[: forecasts.hierarchy.n_uppers]
    return _unlike(forecasts, wrong, "totals that are normal")


def _independent(forecasts: Forecasts) -> str | None:
    return None if forecasts.correlation is None else "independent forecasts"


def _independent_leaves(forecasts: Forecasts) -> str | None:
    if forecasts.correlation is None:
        return None
    top = forecasts.hierarchy.n_uppers
    wrong = (forecasts.correlation.factor[top:] != 0).any(axis=1, keepdims=True)
    return _unlike(forecasts, wrong & (forecasts.moments[1, top:] > 0), "independent leaves", top)


def _counts_under_counts(forecasts: Forecasts) -> str | None:
    top, is_count = forecasts.hierarchy.n_uppers, forecasts.is_count
    wrong = ~forecasts.sums_counts[:top] & (is_count[:top] | (forecasts.moments[1, :top] == 0))
    return _unlike(forecasts, wrong, "a continuous total, of sd over 0, above continuous leaves")


def _no_loose_leaves(forecasts: Forecasts) -> str | None:
    hierarchy = forecasts.hierarchy
    loose = hierarchy.aggregation.sum(axis=0)[:, None] == 0
    return _unlike(forecasts, loose, "leaves that lie under a total", hierarchy.n_uppers)


def _few_values(forecasts: Forecasts) -> str | None:
    few = enumeration_size(forecasts).sum() <= MAX_LISTED
    return None if few else f"at most {MAX_LISTED:,} combinations of values, times the nodes"


_MIXED = (_sums, _count_leaves, _normal_totals)
METHODS = {
    "gaussian": Method(gaussian, "exact, in closed form"),
    "t": Method(gaussian, "Student-t, in closed form"),
    "convolution": Method(convolution, "exact", (_sums, _tree, _count_leaves, _independent)),
    "enumeration": Method(enumeration, "exact", (_sums, _count_leaves, _few_values)),
    "mixcond": Method(mixcond, "samples the lowest totals only", _MIXED),
    "tdcond": Method(
        tdcond, "the totals decide, the leaves share them out", (*_MIXED, _no_loose_leaves)
    ),
    "buis": Method(buis, "importance sampling", (_sums, _counts_under_counts, _independent_leaves)),
    "project": Method(project, "MinT on each sample"),
    "bootstrap": Method(bootstrap, "MinT on the means plus past errors"),
}


def run_method(
    forecasts: Forecasts, method: str | None, request: Request
) -> tuple[str, Accumulator]:
    """The method that gave the result, and the result."""
    fitting = (
        ["gaussian"] if forecasts.is_normal.all() else _applicable(forecasts, _EXACT + _SAMPLED)
    )
    *better, last = [method] if method else fitting or ["buis"]
    if obstacle := METHODS[last].obstacle(forecasts):
        others = ", ".join([*_applicable(forecasts, _EXACT + _SAMPLED), "gaussian", "project"])
        raise InputError(f"{last} needs {obstacle}; use one of {others}")
    if not METHODS[last].is_linear:
        check_overlap(forecasts)
    notes = []
    if last in _MOMENTS_USED and (rows := np.flatnonzero(~forecasts.is_normal.all(1))).size:
        notes.append(f"Only the {_MOMENTS_USED[last]} of {forecasts.hierarchy.name(rows)} are used")
    for name in (*better, last):
        try:
            if name in (*_SAMPLED, "tdcond"):
                name, results = _run_sampler(forecasts, name, request)
            else:
                results = METHODS[name].run(forecasts, request)
            break
        except TooLargeError as error:
            if name == last:
                raise
            notes.append(f"Too large for {name}: {str(error).split(';')[0]}")
    results.notes[:0] = notes
    return name, results


def _applicable(forecasts: Forecasts, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if METHODS[name].obstacle(forecasts) is None]


def _run_sampler(forecasts: Forecasts, method: str, request: Request) -> tuple[str, Accumulator]:
    """If sampling fails or may have missed a mode, an exact method that fits takes over."""
    try:
        results = METHODS[method].run(forecasts, request)
    except ConflictError as error:
        failure: ConflictError | None = error
        doubt = str(error)
    else:
        if not forecasts.has_tables or results.surprise < _DOUBTFUL_SURPRISE:
            return method, results
        doubt = (
            f"{results.surprising} agrees with the other forecasts only between or beyond their "
            f"modes, where {method} can miss values"
        )
        failure = ConflictError(doubt) if results.surprise > _UNRELIABLE_SURPRISE else None
    # TDcond aims at another distribution, so nothing can stand in for it.
    for name in _applicable(forecasts, _EXACT if method in _SAMPLED else ()):
        with suppress(TooLargeError):
            exact = METHODS[name].run(forecasts, request)
            exact.notes.append(f"{doubt}; {name} took over")
            return name, exact
    if failure:
        raise failure
    results.notes.append(doubt)
    return method, results
