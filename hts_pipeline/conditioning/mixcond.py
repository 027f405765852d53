"""Count leaves under jointly Gaussian totals.

Zambon, Azzimonti, Rubattu and Corani (2024), "Probabilistic reconciliation of mixed-type
hierarchical time series". The totals see only the sum of each bundle, a set of leaves that lie
under the same totals. So only those sums are sampled; given them, the leaves are exact.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.errors import ConflictError
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.sampling import check_particles, sample
from hts_pipeline.conditioning.splitting import split
from hts_pipeline.conditioning.sums import SHALLOW, Sum, SumBuilder, pass_down
from hts_pipeline.conditioning.target import Marginal, Target
from hts_pipeline.conditioning.tilting import centred
from hts_pipeline.hierarchy import Hierarchy

_OVERSAMPLING = 5
_OVERSAMPLED_VALUES = 30_000_000


@dataclass(frozen=True)
class Bundles:
    leaves: list[Ints]
    totals: list[Ints]
    """The rows above each bundle."""
    aggregation: sparse.csr_array
    """(uppers, bundles)."""

    @classmethod
    def of(cls, hierarchy: Hierarchy) -> "Bundles":
        links = hierarchy.aggregation.tocsc()
        found: dict[bytes, list[int]] = {}
        above = np.split(links.indices, links.indptr[1:-1])
        for leaf, rows in enumerate(above):
            found.setdefault(rows.tobytes(), []).append(leaf)
        firsts = [leaves[0] for leaves in found.values()]
        members, totals = list(map(np.array, found.values())), [above[leaf] for leaf in firsts]
        return cls(members, totals, sparse.csr_array(links[:, firsts]))


def mixcond(forecasts: Forecasts, request: Request) -> Accumulator:
    bundles, top = Bundles.of(forecasts.hierarchy), forecasts.hierarchy.n_uppers
    nodes = sum(bundles.aggregation.shape)
    check_particles(nodes, request.particles)
    # Sums are cheap beside leaves, so extra ones make up for what the weights cost.
    size = max(request.particles, min(_OVERSAMPLING * request.wanted, _OVERSAMPLED_VALUES // nodes))
    results = Accumulator(forecasts.layout, request, counts=True)
    forecasts = centred(forecasts)
    for slot in range(forecasts.layout.slots):
        adder = SumBuilder(forecasts, np.array([slot]), SHALLOW)
        highs, sums = forecasts.window(SHALLOW)[1, :, slot], []
        for leaves, above in zip(bundles.leaves, bundles.totals, strict=True):
            sums.append(adder.total(top + leaves, highs[above].min(initial=np.inf)))
            if not sums[-1].mass.any():
                name = forecasts.layout.name(above, slot)
                raise ConflictError(f"The leaves cannot add up to any likely value of {name}")
        target = Target.of(forecasts, slot, bundles.aggregation, list(map(Marginal.of_sum, sums)))
        drawn, results.ess[slot] = sample(target, size, results)
        results.add_particles(slot, bundles.aggregation @ drawn, np.ones(top, bool))
        for total, values in zip(sums, drawn, strict=True):
            share_out(results, slot, [total], values)
    return results


def share_out(results: Accumulator, slot: int, bands: list[Sum], values: Floats) -> None:
    """Record the leaves of a bundle, given equally likely values of its sum.

    Each value goes down the first of the bands that gives it any probability.
    """
    request = results.request
    left = np.ones(len(values), bool)
    pieces: dict[int, list[tuple[int, Floats]]] = {}
    results.make_room(values.max())
    for band in bands:
        places = (values - band.low).astype(np.int64)
        own = left & band.allows(values)
        if not own.any():
            continue
        left &= ~own
        pmf = np.bincount(places[own], minlength=band.width) / own.sum()
        share = own.mean()
        for part, mass in pass_down(band, pmf[None]):
            if part.row is not None:
                pieces.setdefault(part.row, []).append((part.low, mass * share))
        if (asked := own[: request.draws]).any():
            where = slice(None) if asked.all() else asked
            first = places[: request.draws][where][None]
            for part, drawn in split(band, first, request.random):
                results.add_places(part.row, (slot, where), part.low, drawn[0])
    results.add_windows(np.array([slot]), [(row, *_overlay(own)) for row, own in pieces.items()])


def _overlay(pieces: list[tuple[int, Floats]]) -> tuple[int, Floats]:
    if len(pieces) == 1:
        return pieces[0]
    least = min(low for low, _ in pieces)
    total = np.zeros((1, max(low + mass.size for low, mass in pieces) - least))
    for low, mass in pieces:
        total[:, low - least : low - least + mass.size] += mass
    return least, total
