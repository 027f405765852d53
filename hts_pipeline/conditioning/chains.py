"""Many short Metropolis chains, for when importance weights collapse.

The chains of a superchain all start from one particle of an independent run. They have forgotten
their start once the superchains differ by no more than chance, as in Margossian and others (2024),
"Nested R-hat: assessing the convergence of Markov chain Monte Carlo when running many short
chains".
"""

import numpy as np
from scipy import special

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.importance import importance_sample
from hts_pipeline.conditioning.target import Target

MAX_SWEEPS = 400
MAX_LEAF_SWEEPS = 60_000
_SUPERCHAINS, _SUPERCHAIN_SIZE, _LEAST_SUPERCHAINS = 32, 32, 16
_START_CELLS = 300_000
_CHECK_EVERY = 4


def run_chains(
    target: Target, size: int, random: np.random.Generator
) -> tuple[Floats, float] | None:
    """(leaves, size) and its effective sample size; None if the chains do not mix."""
    count = len(target.leaves)
    particles = int(np.clip(_START_CELLS // count, 200, 20_000))
    runs = (importance_sample(target, particles, random) for _ in range(_SUPERCHAINS))
    starts = [run.leaves[:, 0].copy() for run in runs if run.ess]
    if len(starts) < _LEAST_SUPERCHAINS:
        return None
    chains = _Chains(target, np.stack(starts, axis=1).repeat(_SUPERCHAIN_SIZE, axis=1), random)
    sweeps = 0
    while not sweeps or not _have_mixed(chains.values):
        if sweeps >= min(MAX_SWEEPS, MAX_LEAF_SWEEPS / count):
            return None
        chains.sweep(_CHECK_EVERY)
        sweeps += _CHECK_EVERY
    # The test misses a weak dependence on the start. Running as long again squares what is left.
    chains.sweep(sweeps)
    nodes, width = chains.values.shape
    kept = np.empty((nodes, max(-(-size // width), 2), width))
    for step in range(kept.shape[1]):
        chains.sweep(1 + sweeps // kept.shape[1])
        kept[:, step] = chains.values
    spread, between = kept.var(axis=(1, 2)), kept.mean(axis=1).var(axis=1)
    varies = _varies(kept.reshape(nodes, -1)) & (between > 0)
    ess = width * (spread[varies] / between[varies]).min(initial=np.inf)
    leaves = kept[-count:].reshape(count, -1)
    return leaves[:, random.permutation(leaves.shape[1])[:size]], min(float(ess), size)


def _varies(values: Floats) -> np.ndarray:
    return np.ptp(values, axis=1) > 1e-13 * abs(values).max(axis=1)


def _have_mixed(values: Floats) -> bool:
    values = values[_varies(values)]
    superchains = values.reshape(len(values), values.shape[1] // _SUPERCHAIN_SIZE, _SUPERCHAIN_SIZE)
    freedom = superchains.shape[1] - 1
    chance = special.chdtri(freedom, 0.05 / max(len(values), 1)) / freedom
    between = _SUPERCHAIN_SIZE * superchains.mean(axis=2).var(axis=1, ddof=1)
    return bool((between <= chance * values.var(axis=1)).all())


class _Chains:
    """Moves add to one leaf, pass between two, or go round four, which keeps crossed totals."""

    def __init__(self, target: Target, leaves: Floats, random: np.random.Generator) -> None:
        self.target, self.random = target, random
        self.top = target.aggregation.shape[0]
        self.values = np.concatenate([target.aggregation @ leaves, leaves])
        self.margins = target.totals | dict(enumerate(target.leaves, self.top))
        self.logs = {row: own.log_density(self.values[row]) for row, own in self.margins.items()}
        links = target.aggregation.tocsc()
        self.above = [own.tolist() for own in np.split(links.indices, links.indptr[1:-1])]
        marks = random.integers(2**50, size=self.top).tolist()
        self.marks = [sum(marks[row] for row in rows) for rows in self.above]
        self.leaf_marked = {mark: leaf for leaf, mark in enumerate(self.marks)}
        self.precision = np.zeros((self.top, self.top) if target.blocks else (0, 0))
        self.centre = np.zeros(self.top)
        for block in target.blocks:
            self.precision[np.ix_(block.rows, block.rows)] = block.whitener.T @ block.whitener
            self.centre[block.rows] = block.mean

    def sweep(self, times: int) -> None:
        for _ in range(times):
            for leaf, rows in enumerate(self.above):
                self._move([leaf], [1])
                if not rows:
                    continue
                one, other = self._neighbour(rows), self._neighbour(rows)
                self._move([leaf, one], [1, -1])
                corner = self.marks[one] + self.marks[other] - self.marks[leaf]
                if corner in self.leaf_marked:
                    self._move([leaf, one, other, self.leaf_marked[corner]], [1, -1, -1, 1])

    def _neighbour(self, rows: list[int]) -> int:
        under: Ints = self.target.under(rows[self.random.integers(len(rows))])
        return int(under[self.random.integers(len(under))])

    def _move(self, leaves: list[int], signs: list[int]) -> None:
        if len(set(leaves)) < len(leaves):
            return
        shifts: dict[int, int] = {}
        for leaf, sign in zip(leaves, signs, strict=True):
            for row in (self.top + leaf, *self.above[leaf]):
                shifts[row] = shifts.get(row, 0) + sign
        shifts = {row: shift for row, shift in shifts.items() if shift}
        margins = {row: self.margins[row] for row in shifts if row in self.margins}
        if not all(margin.variance for margin in margins.values()):
            return
        slope, curvature = self._gaussian_terms(shifts)
        tightness = curvature + sum(shifts[row] ** 2 / m.variance for row, m in margins.items())
        step = self._steps(leaves, tightness**-0.5)
        change = -step * (slope + step * curvature / 2)
        logs = {}
        for row, margin in margins.items():
            logs[row] = margin.log_density(self.values[row] + shifts[row] * step)
            change += logs[row] - self.logs[row]
        accepted = change > -self.random.standard_exponential(len(step))
        step *= accepted
        for row, shift in shifts.items():
            self.values[row] += shift * step
        for row, proposed in logs.items():
            np.copyto(self.logs[row], proposed, where=accepted)

    def _gaussian_terms(self, shifts: dict[int, int]) -> tuple[Floats | float, float]:
        """The slope and curvature, along a move, of the correlated totals' negative log density."""
        if not self.target.blocks:
            return 0.0, 0.0
        rows = [row for row in shifts if row < self.top]
        direction = np.array([shifts[row] for row in rows], dtype=np.float64)
        pull = direction @ self.precision[rows]
        return pull @ self.values[: self.top] - pull @ self.centre, float(pull[rows] @ direction)

    def _steps(self, leaves: list[int], scale: float) -> Floats:
        """Symmetric steps. Some are differences of a leaf's own draws, which can cross a hole."""
        size, margins = self.values.shape[1], [self.target.leaves[leaf] for leaf in leaves]
        if self.random.random() < 0.2:
            step = np.subtract(
                *margins[0].draw(2 * size, self.random).reshape(2, size), dtype=float
            )
        else:
            step = self.random.uniform(-3 * scale, 3 * scale, size)
        if any(margin.is_count for margin in margins):
            return np.sign(step) * np.ceil(abs(step))
        return step
