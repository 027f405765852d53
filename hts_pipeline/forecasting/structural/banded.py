"""The random-walk level under autoregressive noise, by banded linear algebra.

With B the straight lines between the walk's knots, A the noise's filter and W its weights, the
knots' precision is (B'A'WAB + stiffness * D'D) / variance, where D takes differences. It is banded,
so time and memory grow in line with the history.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpbtrf, dtbtrs

from hts_pipeline.arrays import Floats, Ints


def lines_between(periods: int, step: int) -> sparse.csr_array:
    """(periods, knots): interpolates knots that are `step` apart, the last at the last period."""
    knots = -(-(periods - 1) // step) + 1
    place = knots - 1 - np.arange(periods)[::-1] / step
    left = np.minimum(place.astype(np.int64), knots - 2)
    return _rows(np.c_[left + 1 - place, place - left], np.c_[left, left + 1], knots)


def noise_filter(polynomial: Floats, rows: Ints, roots: Floats, periods: int) -> sparse.csr_array:
    """(rows, periods): turns noise into its innovations at `rows`, each times its root weight."""
    lags = np.flatnonzero(polynomial)[::-1]
    return _rows(roots[:, None] * polynomial[lags], rows[:, None] - lags, periods)


def _rows(values: Floats, columns: Ints, width: int) -> sparse.csr_array:
    starts = np.arange(0, values.size + 1, values.shape[1])
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


@dataclass(frozen=True)
class Factor:
    """The lower Cholesky factor L of a banded matrix, in LAPACK's storage."""

    bands: Floats

    @property
    def half_log_determinant(self) -> float:
        return float(np.log(self.bands[0]).sum())

    def forward(self, values: Floats) -> Floats:
        """L⁻¹ values"""
        return dtbtrs(self.bands, values, uplo="L")[0]

    def backward(self, values: Floats) -> Floats:
        """L⁻ᵀ values"""
        return dtbtrs(self.bands, values, uplo="L", trans="T")[0]


def filtered(polynomial: Floats, values: Floats) -> Floats:
    """The polynomial in the lag, applied along the first axis, with zeros before the start."""
    result = np.zeros_like(values)
    for lag in np.flatnonzero(polynomial[: len(values)]):
        result[lag:] += polynomial[lag] * values[: len(values) - lag]
    return result


def unfiltered(polynomial: Floats, values: Floats) -> Floats:
    """The inverse of `filtered`. scipy.signal has both, but takes half a second to import."""
    return Factor(np.tile(polynomial, (len(values), 1)).T).forward(values)


class Walk:
    """What the data say of the knots, given `whitened`, which is √W A B."""

    def __init__(self, whitened: sparse.csr_array) -> None:
        self.gather, self.knots = whitened.T, whitened.shape[1]
        gram = (self.gather @ whitened).tocoo()
        below = gram.row >= gram.col
        offsets = (gram.row - gram.col)[below]
        self._data = np.zeros((offsets.max(initial=1) + 1, self.knots), order="F")
        self._data[offsets, gram.col[below]] = gram.data[below]
        self._prior = np.zeros_like(self._data)
        self._prior[0], self._prior[0, [0, -1]], self._prior[1, :-1] = 2, 1, -1

    def factor(self, stiffness: float) -> Factor:
        """`stiffness` is the innovations' variance over that of the walk's steps."""
        bands, failed = dpbtrf(self._data + stiffness * self._prior, lower=1)
        if failed:
            raise np.linalg.LinAlgError("The level is not determined by the data.")
        return Factor(bands)
