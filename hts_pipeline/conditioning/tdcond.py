"""TDcond: the totals are reconciled among themselves, and the leaves only share them out.

In a ragged tree, leaves that lie beside a subtotal have no total of their own. Their sum keeps
its own forecast, and is conditioned together with the totals.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.errors import ConflictError, TooLargeError
from hts_pipeline.conditioning.families import Gaussians
from hts_pipeline.conditioning.forecasts import Forecasts, Layout
from hts_pipeline.conditioning.gaussian import noise, project, projection_under
from hts_pipeline.conditioning.mixcond import Bundles, share_out
from hts_pipeline.conditioning.sampling import check_particles, sample
from hts_pipeline.conditioning.sums import DEEP, SHALLOW, Sum, SumBuilder
from hts_pipeline.conditioning.target import CorrelatedTotals, Marginal, Target
from hts_pipeline.conditioning.tilting import centred
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import Covariance

MAX_BANDS = 100
_LEAST_ACCEPTED_SHARE = 0.02
_NOTABLE_REJECTED_SHARE = 0.01


@dataclass
class _Bands:
    """A bundle's sum under as many tilts as it takes to reach every value asked of it.

    Given their sum, the leaves have the same distribution under any tilt.
    """

    forecasts: Forecasts
    slot: int
    rows: Ints
    support: Floats
    sums: list[Sum] = field(default_factory=list)
    spans: list[tuple[float, float]] = field(default_factory=list)
    """For each sum, the range in which a value that it does not allow is impossible."""

    def allows(self, values: Floats) -> Bools:
        allowed = np.zeros(len(values), bool)
        pending = (values >= self.support[0]) & (values <= self.support[1])
        for number in range(MAX_BANDS):
            if not pending.any():
                return allowed
            if number == len(self.sums):
                self._reach(values[pending])
            low, high = self.spans[number]
            allowed |= self.sums[number].allows(values)
            pending &= ~allowed & ((values < low) | (values > high))
        name = self.forecasts.layout.name(self.rows, self.slot)
        raise TooLargeError(f"The total of {name} is far wider than their sum can be; use mixcond")

    def _reach(self, values: Floats) -> None:
        """The first band is shallow and quick. Only a deep one can tell that a gap is a hole."""
        centre = np.quantile(values, 0.5, method="lower")
        ceiling, depth = values.max() + values.std(), DEEP if self.sums else 2 * SHALLOW
        names = self.forecasts.hierarchy.ids
        ids = ("", *(names[row] for row in self.rows))
        hierarchy = Hierarchy(ids, sparse.csr_array(np.ones((1, len(self.rows)))), {})
        parts = [
            (places + 1, family) for places, family in self.forecasts.take(self.rows, self.slot)
        ]
        parts.append((np.array([0]), Gaussians(np.array([centre]), np.ones(1))))
        layout = Layout(hierarchy, self.forecasts.layout.stamps.select())
        adder = SumBuilder(centred(Forecasts(layout, tuple(parts))), np.array([0]), depth)
        leaves = adder.leaves(np.arange(1, len(ids)), ceiling)
        for leaf, row in zip(leaves, self.rows.tolist(), strict=True):
            leaf.row = row
        band = adder.add(leaves, ceiling)
        band.mass[band.mass < 1e9 * band.error] = 0
        reached = np.append(band.low + np.flatnonzero(band.mass[0]), centre)
        self.spans.append((reached.min(), reached.max()) if self.sums else (np.inf, np.inf))
        self.sums.append(band)


def tdcond(forecasts: Forecasts, request: Request) -> Accumulator:
    hierarchy = forecasts.hierarchy
    bundles, top = Bundles.of(hierarchy), hierarchy.n_uppers
    size, links = request.particles, bundles.aggregation
    check_particles(sum(links.shape), size)
    lowest = np.full(links.shape[1], -1)
    alone = np.flatnonzero(np.diff(links.indptr) == 1)
    lowest[links.indices[links.indptr[alone]]] = alone
    results = Accumulator(forecasts.layout, request, counts=True)
    support = forecasts.support()
    for slot in range(forecasts.layout.slots):
        bands = [
            _Bands(forecasts, slot, top + leaves, support[:, top + leaves, slot].sum(axis=1))
            for leaves in bundles.leaves
        ]
        kept: list[Floats] = []
        refused, shares = np.zeros(len(bands)), []
        while sum(own.shape[1] for own in kept) < request.particles:
            drawn, ess = _totals(forecasts, slot, bundles, lowest, size, results)
            allowed = np.array([band.allows(own) for band, own in zip(bands, drawn, strict=True)])
            kept.append(drawn[:, allowed.all(axis=0)])
            refused += (~allowed).sum(axis=1)
            shares.append(kept[-1].shape[1] / drawn.shape[1])
            name = forecasts.layout.name([max(lowest[refused.argmax()], 0)], slot)
            if np.mean(shares) < _LEAST_ACCEPTED_SHARE:
                raise ConflictError(f"{name} conflicts with its leaves: they cannot add up to it")
        if np.mean(shares) < 1 - _NOTABLE_REJECTED_SHARE and not results.notes:
            results.notes.append(
                f"{1 - np.mean(shares):.0%} of the totals drawn were left out, as the leaves "
                f"cannot add up to them; most often for {name}"
            )
        drawn, results.ess[slot] = np.concatenate(kept, axis=1), ess * sum(shares)
        results.add_particles(slot, links @ drawn, np.ones(top, bool))
        for band, values in zip(bands, drawn, strict=True):
            share_out(results, slot, band.sums, values)
    return results


def _totals(
    forecasts: Forecasts, slot: int, bundles: Bundles, lowest: Ints, size: int, results: Accumulator
) -> tuple[Floats, float]:
    """Whole values of the bundles' sums, and their effective number.

    `lowest` is the row of the total that each bundle is, or -1.
    """
    top, links = forecasts.hierarchy.n_uppers, bundles.aggregation
    has_total = lowest >= 0
    higher = np.setdiff1d(np.arange(top), lowest)
    identity = sparse.eye_array(top, format="csr")
    constraints = identity[higher] - links[higher][:, has_total] @ identity[lowest[has_total]]
    full = forecasts.covariance(slot)
    covariance = Covariance(full.diagonal[:top], full.factor[:top])
    projection = projection_under(constraints, covariance)
    mean = forecasts.moments[0, :top, slot, None]
    drawn, ess = np.empty((len(lowest), size)), float(size)

    def name(rows: Ints, _: int = 0) -> str:
        return forecasts.layout.name(rows, slot)

    beside = np.zeros((len(higher), 1))
    if not has_total.all():
        gaps = constraints @ (projection.covariance @ constraints.T.toarray())
        sd = np.sqrt(np.diag(gaps))
        block = CorrelatedTotals.of(
            np.arange(len(sd)), (constraints @ mean)[:, 0], sd, gaps / np.outer(sd, sd)
        )
        adder = SumBuilder(forecasts, np.array([slot]), DEEP)
        sums = [
            adder.total(top + leaves, np.inf)
            for leaves, covered in zip(bundles.leaves, has_total, strict=True)
            if not covered
        ]
        under = links[higher][:, ~has_total]
        target = Target(
            under, list(map(Marginal.of_sum, sums)), {}, [block], lambda r: name(higher[r])
        )
        free, ess = sample(target, size, results)
        for total, values in zip(sums, free, strict=True):
            if total.mass[0, (values - total.low).astype(np.int64)].min() < np.exp(20 - DEEP):
                raise ConflictError(f"{name(higher)} conflicts with the leaves directly under it")
        drawn = drawn[:, : free.shape[1]]
        drawn[~has_total], beside = free, under @ free
    # This refuses totals that are known and do not add up.
    project(projection, mean, covariance.variances, name, beside[:, :1])
    errors = noise(covariance, drawn.shape[1], results.request.random)
    drawn[has_total] = projection(mean + errors, beside)[lowest[has_total]].round()
    return drawn, ess
