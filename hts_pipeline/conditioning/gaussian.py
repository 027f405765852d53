"""Gaussian and Student-t conditioning in closed form. The mean is MinT's."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.errors import ConflictError, check_limit
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.hierarchy.structure import Matrix
from hts_pipeline.reconciliation import Covariance
from hts_pipeline.reconciliation.projection import Projection

MAX_PAIRS = 5_000_000_000
_BLOCK_CELLS = 4_000_000
# A variance that conditioning shrinks below this share has lost its digits to subtraction.
_CANCELLED = 1e-5


def gaussian(forecasts: Forecasts, request: Request) -> Accumulator:
    """Forecasts that are not Gaussian count as the Gaussians of their means and variances.

    With `dof`, they are jointly Student-t of the same covariance. Conditioning then adds a degree
    of freedom for each total, and widens the result as far as the forecasts disagree.
    """
    hierarchy, dof = forecasts.hierarchy, request.dof
    top = hierarchy.n_uppers
    check_limit(top * hierarchy.n_nodes, MAX_PAIRS, "totals × nodes", "use project")
    results = Accumulator(forecasts.layout, request, counts=False)
    for slots, projection, mean in conditioned_means(forecasts):
        mean = hierarchy.aggregate(mean[top:])
        widening, standard = np.ones(len(slots)), special.ndtri(request.levels)
        if dof is not None:
            gap = hierarchy.constraints @ forecasts.moments[0][:, slots]
            widening = (dof - 2 + (gap * projection.solve(gap)).sum(axis=0)) / (dof + top - 2)
            standard = special.stdtrit(dof + top, request.levels) * np.sqrt(1 - 2 / (dof + top))
        unknown = forecasts.moments[1, :, slots[0]] > 0
        variance = np.outer(_variances(projection) * unknown, widening)
        results.mean[:, slots], results.variance[:, slots] = mean, variance
        results.quantiles[:, slots] = mean[..., None] + np.sqrt(variance)[..., None] * standard
        width = max(_BLOCK_CELLS // hierarchy.n_nodes, 1)
        for number, slot in enumerate(slots if request.draws else []):
            for block in np.split(
                results.draws[:, slot], range(width, request.draws, width), axis=1
            ):
                errors = noise(projection.covariance, block.shape[1], request.random)
                if dof is not None:
                    mixing = request.random.chisquare(dof + top, block.shape[1])
                    errors *= np.sqrt(widening[number] * (dof + top - 2) / mixing)
                block[:] = hierarchy.aggregate(mean[top:, [number]] + projection(errors)[top:])
    return results


def conditioned_means(forecasts: Forecasts) -> Iterator[tuple[Ints, Projection, Floats]]:
    """Slots that share a covariance, with their projection and their projected means."""
    means, variances = forecasts.moments
    alike: dict[bytes, list[int]] = {}
    for slot, own in enumerate(variances.T):
        alike.setdefault(own.tobytes(), []).append(slot)
    for slots in map(np.array, alike.values()):
        projection = projection_under(
            forecasts.hierarchy.constraints, forecasts.covariance(slots[0])
        )

        def name(rows: Ints, column: int, slots: Ints = slots) -> str:
            return forecasts.layout.name(rows, slots[column])

        yield slots, projection, project(projection, means[:, slots], variances[:, slots[0]], name)


def projection_under(constraints: Matrix, covariance: Covariance) -> Projection:
    """Values that are known get a trace of variance, so that a sum of only those can be solved."""
    variances = covariance.variances
    least = variances[variances > 0].min(initial=1.0)
    floor = np.where(variances > 0, 1e-12 * variances, 1e-30 * least)
    return Projection(
        constraints, Covariance(np.maximum(covariance.diagonal, floor), covariance.factor)
    )


def project(
    projection: Projection,
    means: Floats,
    variances: Floats,
    name: Callable[[Ints, int], str],
    target: Floats | float = 0.0,
) -> Floats:
    """The projected columns of `means`, unless known values contradict one another."""
    projected = projection(means, target)
    constraints = projection.constraints
    held = np.where(variances[:, None] > 0, projected, means)
    rounding = 1e-9 * (abs(constraints) @ (abs(means) + abs(projected)))
    if (broken := abs(constraints @ held - target) > rounding).any():
        column = int(broken.any(axis=0).argmax())
        rows = np.flatnonzero(abs(constraints.T) @ broken[:, column])
        known = rows[variances[rows] == 0]
        raise ConflictError(
            f"The forecasts of {name(known if known.size else rows, column)} conflict: they "
            "do not add up, and have too little variance to move"
        )
    return held


def noise(covariance: Covariance, size: int, random: np.random.Generator) -> Floats:
    """(nodes, size) draws of N(0, covariance)."""
    errors = random.standard_normal((len(covariance.diagonal), size))
    errors *= np.sqrt(covariance.diagonal)[:, None]
    if rank := covariance.factor.shape[1]:
        errors += covariance.factor @ random.standard_normal((rank, size))
    return errors


def _variances(projection: Projection) -> Floats:
    """Where subtraction cancels, as under a very vague forecast, r' W r replaces it."""
    covariance = projection.covariance
    variances = projection.variances()
    cancelled = np.flatnonzero(variances < _CANCELLED * covariance.variances)
    width = max(_BLOCK_CELLS // len(variances), 1)
    for first in range(0, len(cancelled), width):
        rows = cancelled[first : first + width]
        weights = np.zeros((len(variances), len(rows)))
        weights[rows, np.arange(len(rows))] = 1
        _, multipliers = projection.with_multipliers(covariance @ weights, 0.0)
        weights += projection.constraints.T @ multipliers
        variances[rows] = np.einsum("ij,ij->j", weights, covariance @ weights)
    return variances
