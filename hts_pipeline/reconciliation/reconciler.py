"""Fit a method once and apply it to any number of columns, with every input checked."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation.bounds import Bounds, ContradictionError
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.method import Evidence, Method, Requirement, Rule
from hts_pipeline.reconciliation.registry import get_method, methods_without
from hts_pipeline.threads import one_thread


@dataclass(frozen=True)
class Reconciler:
    """A method fitted to a hierarchy."""

    hierarchy: Hierarchy
    rule: Rule

    @one_thread()
    def apply(
        self,
        base: ArrayLike,
        *,
        nonnegative: bool = False,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        pin: Iterable[str] = (),
    ) -> Floats:
        """Coherent values in the shape of `base`, which is (nodes, ...).

        `lower` and `upper` are one number, one for each node, or one for each value; NaN is no
        bound. The ids in `pin` keep their base forecasts.
        """
        hierarchy = self.hierarchy
        given = np.asarray(base, dtype=np.float64)
        _check_rows(hierarchy, given, "base forecasts")
        columns = np.ascontiguousarray(given.reshape(hierarchy.n_nodes, -1))
        if not np.isfinite(columns).all():
            offenders = hierarchy.name(np.flatnonzero(~np.isfinite(columns).all(axis=1)))
            raise InputError(f"Missing or infinite base forecasts for {offenders}")
        pin = [pin] if isinstance(pin, str) else list(pin)
        bounds = None
        if nonnegative or pin or lower is not None or upper is not None:
            bounds = self._bounds(columns, nonnegative, lower, upper, pin)
        values = hierarchy.aggregate(self.rule.leaves(columns, bounds))
        if not np.isfinite(values).all():
            raise InputError("The values or residuals are too large or small for double precision")
        if bounds is not None:
            # Summing the leaves can pass a bound by a rounding error.
            np.clip(values, bounds.lower, bounds.upper, out=values)
        return values.reshape(given.shape)

    def _bounds(
        self,
        base: Floats,
        nonnegative: bool,
        lower: ArrayLike | None,
        upper: ArrayLike | None,
        pin: list[str],
    ) -> Bounds:
        hierarchy = self.hierarchy
        low, high = _spread(lower, -np.inf, base), _spread(upper, np.inf, base)
        if nonnegative:
            low = np.maximum(low, 0)
        if pin:
            rows = hierarchy.rows(pin)
            low[rows] = np.maximum(low[rows], base[rows])
            high[rows] = np.minimum(high[rows], base[rows])
        if (crossed := (low > high) | (low == np.inf) | (high == -np.inf)).any():
            offenders = hierarchy.name(np.flatnonzero(crossed.any(axis=1)))
            raise ContradictionError(f"No value fits the pins and bounds of {offenders}")
        if nonnegative and hierarchy.is_summed:
            # Sums of non-negative leaves need no bound of their own.
            uppers = low[: hierarchy.n_uppers]
            uppers[(uppers == 0) & (high[: hierarchy.n_uppers] > 0)] = -np.inf
        return Bounds(low, high, nonnegative)


@one_thread()
def fit(
    hierarchy: Hierarchy,
    method: str | Method,
    *,
    residuals: ArrayLike | None = None,
    history: ArrayLike | None = None,
    fitted: ArrayLike | None = None,
    covariance: Covariance | ArrayLike | None = None,
) -> Reconciler:
    """Fit a method on whichever evidence it needs.

    Arrays are (nodes, times) in the order of `hierarchy.ids`, oldest first, and NaN where unknown.

    Args:
        hierarchy: The structure.
        method: A name in `METHODS`, or a `Method` of your own.
        residuals: Actual values minus earlier base forecasts. They are never centred.
        history: Actual values. Only the leaves' rows are read.
        fitted: Earlier base forecasts of the times in `history`.
        covariance: Of the base forecasts' errors, for `mint_custom`.

    Returns:
        The fitted method, whose `apply` reconciles any base forecasts.

    Raises:
        TooLittleEvidenceError: What the method needs is given, but is too short.

    Examples:
        >>> errors = [[2, -2], [1, -1], [1, 1]]
        >>> reconciler = hts.fit(hts.from_edges({"T": ["A", "B"]}), "wls_var", residuals=errors)
        >>> reconciler.apply([10, 4, 3]).round(6).tolist()
        [8.0, 4.5, 3.5]
    """
    label = method if isinstance(method, str) else type(method).__name__
    chosen = get_method(method) if isinstance(method, str) else method
    check_structure(hierarchy, chosen, label)
    given = {"residuals": residuals, "history": history, "fitted": fitted, "covariance": covariance}
    if lacking := [name for name in given if name in chosen.needs and given[name] is None]:
        raise InputError(f"{label} needs {' and '.join(lacking)}")
    arrays = {
        name: checked_past(hierarchy, given[name], name)
        for name in ("residuals", "history", "fitted")
        if name in chosen.needs
    }
    if (
        "fitted" in arrays
        and "history" in arrays
        and arrays["fitted"].shape != arrays["history"].shape
    ):
        raise InputError("The fitted values and the history must cover the same times")
    weights = (
        checked_covariance(hierarchy, covariance)
        if Requirement.COVARIANCE in chosen.needs
        else None
    )
    return Reconciler(hierarchy, chosen.fit(hierarchy, Evidence(**arrays, covariance=weights)))


def check_structure(hierarchy: Hierarchy, method: Method, label: str) -> None:
    """Refuse a method that cannot work on this structure, and name those that can."""
    if not hierarchy.is_summed and method.needs & {Requirement.SUMS, Requirement.TREE}:
        others = ", ".join(methods_without(Requirement.SUMS, Requirement.TREE))
        raise InputError(f"{label} needs totals that are plain sums of leaves; use {others}")
    if Requirement.TREE in method.needs and hierarchy.parents is None:
        others = ", ".join(methods_without(Requirement.TREE))
        raise InputError(f"{label} needs a strict tree, and these groups cross; use {others}")


def checked_past(hierarchy: Hierarchy, values: object, name: str) -> Floats:
    """Evidence as a (nodes, times) array without infinities."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim and array.strides[-1] != array.itemsize:
        # The layout decides the order of sums, and so the bits.
        array = np.ascontiguousarray(array)
    _check_rows(hierarchy, array, name)
    array = array.reshape(hierarchy.n_nodes, -1)
    if (infinite := np.isinf(array)).any():
        raise InputError(f"Infinite {name} for {hierarchy.name(np.flatnonzero(infinite.any(1)))}")
    return array


def checked_covariance(hierarchy: Hierarchy, given: Covariance | ArrayLike | None) -> Covariance:
    if not isinstance(given, Covariance):
        array = np.asarray(given, dtype=np.float64)
        given = Covariance.independent(array) if array.ndim == 1 else Covariance.from_matrix(array)
    _check_rows(hierarchy, given.diagonal, "covariance")
    return given


def _check_rows(hierarchy: Hierarchy, array: Floats, name: str) -> None:
    if array.shape[:1] != (hierarchy.n_nodes,):
        raise InputError(
            f"The {name} must have a row for each of {hierarchy.n_nodes:,} nodes, "
            f"not the shape {array.shape}"
        )


def _spread(bound: ArrayLike | None, default: float, base: Floats) -> Floats:
    if bound is None:
        return np.full(base.shape, default)
    array = np.asarray(bound, dtype=np.float64)
    if array.ndim and (len(array) != len(base) or array.size not in (len(base), base.size)):
        raise InputError(f"Bounds of shape {array.shape} do not fit the base forecasts")
    array = np.broadcast_to(array.reshape(len(base) if array.ndim else 1, -1), base.shape)
    return np.where(np.isnan(array), default, array)
