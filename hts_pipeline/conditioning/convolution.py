"""Exact conditioning of counts on a tree: sums go up it, and their pmfs come back down."""

from collections.abc import Iterator

import numpy as np

from hts_pipeline.arrays import Ints
from hts_pipeline.conditioning.accumulator import Accumulator, Request
from hts_pipeline.conditioning.errors import ConflictError
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.splitting import draw, split
from hts_pipeline.conditioning.sums import DEEP, SHALLOW, Sum, SumBuilder, pass_down
from hts_pipeline.conditioning.tilting import centred

TOLERANCE = 1e-10
_BATCH_DRAWS = 1 << 17
_BATCH_VALUES = 1 << 20
_SMALL_COUNT = 512


def convolution(forecasts: Forecasts, request: Request) -> Accumulator:
    results = Accumulator(forecasts.layout, request, counts=True)
    forecasts = centred(forecasts)
    for slots in _batches(forecasts):
        try:
            tops = _pass_up(SumBuilder(forecasts, slots, SHALLOW))
        except ConflictError:
            tops = _pass_up(SumBuilder(forecasts, slots, DEEP))
        pmfs = [pair for top in tops for pair in pass_down(top, top.mass)]
        results.add_windows(slots, [(s.row, s.low, pmf) for s, pmf in pmfs if s.row is not None])
        for top in tops if request.draws else []:
            _draw(top, slots, results)
    return results


def _draw(top: Sum, slots: Ints, results: Accumulator) -> None:
    size, random = results.request.draws, results.request.random
    results.make_room(top.low + top.width)
    step = max(_BATCH_DRAWS // size, 1)
    for own in (slice(start, start + step) for start in range(0, len(slots), step)):
        for node, places in split(top, draw(top.mass[own], size, random), random, own):
            results.add_places(node.row, (slots[own],), node.low, places)


def _batches(forecasts: Forecasts) -> Iterator[Ints]:
    """Slots of small counts go together, since they can share one range of values."""
    reach = np.maximum(forecasts.window(SHALLOW)[1], 1)
    classes = np.ceil(np.log2(reach.max(axis=0)))
    for size_class in np.unique(classes):
        slots = np.flatnonzero(classes == size_class)
        values = reach[:, slots].max(axis=1)
        size = max(int(_BATCH_VALUES / values.sum()), 1) if values.max() <= _SMALL_COUNT else 1
        yield from np.split(slots, range(size, len(slots), size))


def _pass_up(adder: SumBuilder) -> list[Sum]:
    hierarchy = adder.forecasts.hierarchy
    top, parents = hierarchy.n_uppers, hierarchy.parents
    assert parents is not None
    # No count exceeds a total above it.
    ceilings = adder.forecasts.window(adder.depth)[1][:, adder.slots].max(axis=1)
    for generation in hierarchy.generations[1:]:
        ceilings[generation] = np.minimum(ceilings[generation], ceilings[parents[generation]])
    terms: dict[int, list[Sum]] = {row: [] for row in range(-1, top)}
    leaves = adder.leaves(np.arange(top, hierarchy.n_nodes), ceilings[top:])
    for parent, leaf in zip(parents[top:].tolist(), leaves, strict=True):
        terms[parent].append(leaf)
    for generation in reversed(hierarchy.generations):
        for row in generation[generation < top].tolist():
            total = adder.weigh(adder.add(terms[row], ceilings[row]), row)
            if (unsure := total.error > TOLERANCE).any():
                name = adder.forecasts.layout.name([row], adder.slots[unsure.argmax()])
                raise ConflictError.at(name)
            terms[int(parents[row])].append(total)
    return terms[-1]
