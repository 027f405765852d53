"""Error covariances, kept as a diagonal plus a low-rank part."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.hierarchy.structure import Matrix

MIN_RESIDUALS = 2
MAX_DENSE_SERIES = 10_000


@dataclass(frozen=True)
class Covariance:
    """diag(diagonal) + factor @ factor.T, with shapes (nodes,) and (nodes, rank).

    The factor is dense, except in the block-diagonal covariance of several time grains.
    """

    diagonal: Floats
    factor: Matrix

    @classmethod
    def independent(cls, variances: ArrayLike) -> "Covariance":
        diagonal = np.asarray(variances, dtype=np.float64)
        if diagonal.ndim != 1 or not (np.isfinite(diagonal) & (diagonal >= 0)).all():
            raise InputError("Variances must be one finite, non-negative number for each series")
        return cls(diagonal, np.empty((len(diagonal), 0)))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> "Covariance":
        """From a full, symmetric, positive semi-definite matrix."""
        full = np.asarray(matrix, dtype=np.float64)
        if full.ndim != 2 or len(full) != full.shape[1] or not np.isfinite(full).all():
            raise InputError("A covariance must be a square matrix of finite numbers")
        if len(full) > MAX_DENSE_SERIES:
            raise InputError(f"A full covariance is limited to {MAX_DENSE_SERIES:,} series")
        independent = cls.independent(np.diag(full).copy())
        if np.count_nonzero(full) == np.count_nonzero(independent.diagonal):
            return independent
        sd = np.sqrt(independent.diagonal)
        scale = np.where(sd > 0, sd, 1.0)
        correlation = full / np.outer(scale, scale)
        if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
            raise InputError("The covariance is not symmetric")
        values, vectors = np.linalg.eigh(correlation)
        if values[0] < -1e-6 * values[-1]:
            raise InputError("The covariance is not positive semi-definite")
        # The smallest eigenvalue goes on the diagonal, which keeps the solver well conditioned.
        least = max(values[0], 0.0)
        return cls(least * sd**2, sd[:, None] * vectors * np.sqrt(np.maximum(values - least, 0)))

    @property
    def variances(self) -> Floats:
        if not isinstance(self.factor, np.ndarray):
            return self.diagonal + self.factor.power(2).sum(axis=1)
        return self.diagonal + np.einsum("ij,ij->i", self.factor, self.factor)

    def __matmul__(self, columns: Floats) -> Floats:
        product = self.diagonal[:, None] * columns
        if self.factor.shape[1]:
            product += self.factor @ (self.factor.T @ columns)
        return product


def residual_variances(hierarchy: Hierarchy, residuals: Floats) -> Covariance:
    """Each series' mean squared residual."""
    _, _, variances = _moments(hierarchy, residuals)
    return Covariance.independent(variances * _copies(hierarchy, residuals)[0])


def sample_covariance(hierarchy: Hierarchy, residuals: Floats) -> Covariance:
    """The uncentred sample covariance, which takes at least as many times as series."""
    filled, counts, _ = _moments(hierarchy, residuals)
    distinct = hierarchy.n_nodes - len(_copies(hierarchy, residuals)[1])
    if filled.shape[1] < distinct:
        raise TooLittleEvidenceError(
            f"A sample covariance of {distinct:,} series needs as many residuals each, and there "
            f"are {filled.shape[1]:,}; mint_shrink works with fewer"
        )
    return Covariance(np.zeros(len(filled)), filled / np.sqrt(counts)[:, None])


def shrunk_covariance(hierarchy: Hierarchy, residuals: Floats) -> Covariance:
    """The uncentred sample covariance, with its correlations shrunk towards zero.

    A missing residual adds nothing to a correlation, so series that overlap little count as
    nearly independent and the result stays positive definite.
    """
    filled, counts, variances = _moments(hierarchy, residuals)
    copies, repeats = _copies(hierarchy, residuals)
    unit = filled * (1 / np.sqrt(np.where(variances > 0, variances * counts, 1.0)))[:, None]
    repeated = unit[repeats]
    unit[repeats] = 0
    intensity = shrinkage_intensity(unit)
    unit[repeats] = repeated
    unit *= np.sqrt((1 - intensity) * variances)[:, None]
    return Covariance(intensity * variances * copies, unit)


def shrinkage_intensity(unit: Floats) -> float:
    """Schäfer and Strimmer's (2005) weight on the diagonal, from rows of length one or zero.

    It is the summed variance of the correlations over their summed squares. Both sums come from
    the smaller of the two Gram matrices, so many series never make a square of their number.
    """
    series, times = unit.shape
    gram = unit @ unit.T if series < times else unit.T @ unit
    by_time, fourth_powers = np.zeros(times), 0.0
    for block in np.array_split(unit, 1 + unit.size // 200_000):
        squares = block * block
        by_time += squares.sum(axis=0)
        fourth_powers += np.einsum("ij,ij->", squares, squares)
    diagonal = by_time.sum()
    correlations = np.einsum("ij,ij->", gram, gram) - diagonal
    if correlations <= 1e-12 * diagonal:
        return 1.0
    noise = (times * (np.square(by_time).sum() - fourth_powers) - correlations) / (times - 1)
    return float(np.clip(noise / correlations, 0, 1))


def _moments(hierarchy: Hierarchy, residuals: Floats) -> tuple[Floats, Ints, Floats]:
    """The residuals with zeros in the gaps and no empty times; each row's count and mean square."""
    filled = residuals if residuals.strides[1] == residuals.itemsize else residuals.copy()
    series, times = filled.shape
    counts = np.full(series, times)
    if (gaps := np.flatnonzero(np.isnan(filled))).size:
        filled = filled.copy()
        filled.ravel()[gaps] = 0
        counts -= np.bincount(gaps // times, minlength=series)
        if not (seen := np.bincount(gaps % times, minlength=times) < series).all():
            filled = filled.compress(seen, axis=1)
    if (short := np.flatnonzero(counts < MIN_RESIDUALS)).size:
        raise TooLittleEvidenceError(
            f"Fewer than {MIN_RESIDUALS} residuals for {hierarchy.name(short)}"
        )
    return filled, counts, np.einsum("ij,ij->i", filled, filled) / counts


def _copies(hierarchy: Hierarchy, residuals: Floats) -> tuple[Ints, Ints]:
    """How many times each series occurs, and the rows that repeat a later one.

    Nodes with the same leaves and the same residuals are one forecast under several names.
    Multiplying each one's own variance by their number makes them count once together.
    """
    original = np.arange(hierarchy.n_nodes)
    candidates = np.flatnonzero(hierarchy.twins != original)
    # From the last row up, so that each is compared with the distinct series found before it.
    later = hierarchy.twins[candidates]
    while candidates.size:
        ours, theirs = residuals[candidates], residuals[later]
        apart = np.fmax.reduce(abs(ours - theirs), axis=1, initial=0)
        same = apart <= 1e-6 * np.fmax.reduce(abs(theirs), axis=1, initial=0)
        original[candidates[same]] = later[same]
        if same.all():
            break
        candidates = candidates[~same]
        last = np.full(hierarchy.n_nodes, -1)
        np.maximum.at(last, hierarchy.twins[candidates], candidates)
        later = last[hierarchy.twins[candidates]]
        candidates, later = candidates[candidates != later], later[candidates != later]
    return np.bincount(original)[original], np.flatnonzero(original != np.arange(len(original)))
