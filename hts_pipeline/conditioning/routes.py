"""Which method runs, and which takes over when it cannot."""

from contextlib import suppress

import numpy as np

from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.errors import ConflictError, TooLargeError
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.methods import METHODS
from hts_pipeline.conditioning.tilting import check_overlap
from hts_pipeline.errors import InputError

_EXACT, _SAMPLED = ("convolution", "enumeration"), ("mixcond", "buis")
_MOMENTS_USED = dict.fromkeys(("gaussian", "t"), "means and variances") | {"bootstrap": "means"}
# Of `Target.surprise`. Past the second, a value too rare for any particle could hold most mass.
_DOUBTFUL, _UNRELIABLE = 3, 8


def run(forecasts: Forecasts, method: str | None, request: Request) -> tuple[str, Accumulator]:
    """The method that gave the result, and the result."""
    fitting = ["gaussian"] if forecasts.is_normal.all() else _fitting(forecasts, _EXACT + _SAMPLED)
    *better, last = [method] if method else fitting or ["buis"]
    if obstacle := METHODS[last].obstacle(forecasts):
        others = ", ".join([*_fitting(forecasts, _EXACT + _SAMPLED), "gaussian", "project"])
        raise InputError(f"{last} needs {obstacle}; use one of {others}")
    if not METHODS[last].is_linear:
        check_overlap(forecasts)
    notes = []
    if last in _MOMENTS_USED and (rows := np.flatnonzero(~forecasts.is_normal.all(1))).size:
        notes.append(f"Only the {_MOMENTS_USED[last]} of {forecasts.hierarchy.name(rows)} are used")
    for name in (*better, last):
        try:
            if name in (*_SAMPLED, "tdcond"):
                name, results = _sampled(forecasts, name, request)
            else:
                results = METHODS[name].run(forecasts, request)
            break
        except TooLargeError as error:
            if name == last:
                raise
            notes.append(f"Too large for {name}: {str(error).split(';')[0]}")
    results.notes[:0] = notes
    return name, results


def _fitting(forecasts: Forecasts, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if METHODS[name].obstacle(forecasts) is None]


def _sampled(forecasts: Forecasts, method: str, request: Request) -> tuple[str, Accumulator]:
    """If sampling fails or may have missed a mode, an exact method that fits takes over."""
    try:
        results = METHODS[method].run(forecasts, request)
    except ConflictError as error:
        failure: ConflictError | None = error
        doubt = str(error)
    else:
        if not forecasts.has_tables or results.surprise < _DOUBTFUL:
            return method, results
        doubt = (
            f"{results.surprising} agrees with the other forecasts only between or beyond their "
            f"modes, where {method} can miss values"
        )
        failure = ConflictError(doubt) if results.surprise > _UNRELIABLE else None
    # TDcond aims at another distribution, so nothing can stand in for it.
    for name in _fitting(forecasts, _EXACT if method in _SAMPLED else ()):
        with suppress(TooLargeError):
            exact = METHODS[name].run(forecasts, request)
            exact.notes.append(f"{doubt}; {name} took over")
            return name, exact
    if failure:
        raise failure
    results.notes.append(doubt)
    return method, results
