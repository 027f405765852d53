"""Keep series that are never forecast below zero from being reconciled below it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.bounds import ContradictionError
from hts_pipeline.reconciliation.reconciler import Reconciler


def never_negative(hierarchy: Hierarchy, *given: Floats | None) -> Bools:
    """The nodes to keep at zero or above, from (nodes, slots) forecasts and bounds."""
    signed = np.any([(values < 0).any(axis=1) for values in given if values is not None], axis=0)
    if not signed.any() or not hierarchy.is_summed:
        return np.full(hierarchy.n_nodes, not signed.any())
    # A negative total that none of its leaves explains may come from any of them.
    unexplained = signed & (hierarchy.summing @ signed[hierarchy.n_uppers :] == 0)
    leaves = signed[hierarchy.n_uppers :] | (hierarchy.summing.T @ unexplained > 0)
    return hierarchy.summing @ leaves == 0


def apply_with_floors(
    reconciler: Reconciler,
    base: Floats,
    floored: Bools,
    lower: Floats | None,
    upper: Floats | None,
    pin: list[str],
) -> Floats:
    """Bounds cost more, so only the columns that fall below a floor are solved with them."""
    values = reconciler.apply(base, lower=lower, upper=upper, pin=pin)
    if (again := (values[floored] < 0).any(axis=0)).any():
        lower, upper = (None if side is None else side[:, again] for side in (lower, upper))
        if not floored.all():
            floors = np.where(floored[:, None], 0.0, np.nan)
            floors[: reconciler.hierarchy.n_uppers] = np.nan
            lower = floors if lower is None else np.fmax(lower, floors)
        with suggesting_allow_negative():
            values[:, again] = reconciler.apply(
                base[:, again], nonnegative=bool(floored.all()), lower=lower, upper=upper, pin=pin
            )
    return values


@contextmanager
def suggesting_allow_negative() -> Iterator[None]:
    try:
        yield
    except ContradictionError as error:
        raise ContradictionError(
            f"{error}, without a value below zero. Give --allow-negative to accept one"
        ) from None
