"""Divides a joint effect among drivers that may interact."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from hts_pipeline.arrays import Floats


def shapley_values(
    names: Sequence[str], without: Callable[[frozenset[str]], Floats]
) -> dict[str, Floats]:
    """Each driver's marginal effect, averaged over one ordering and its reverse.

    That is its Shapley value unless three of them interact, at a cost that grows with their number
    and not with that of their subsets.

    Args:
        names: The drivers.
        without: The result when some of them are switched off.

    Returns:
        By name, shares that sum to the result with all of them less that with none.
    """
    without = cache(without)
    return {
        name: np.mean(
            [
                without(frozenset(others)) - without(frozenset([*others, name]))
                for others in (names[:place], names[place + 1 :])
            ],
            axis=0,
        )
        for place, name in enumerate(names)
    }
