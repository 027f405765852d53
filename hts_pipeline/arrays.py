"""Names for the array types used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
AnyFloats = NDArray[np.floating[Any]]  # Where single precision is used to save time.
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_BLOCK_CELLS = 5_000_000


def row_blocks(values: np.ndarray) -> list[slice]:
    """Slices of the rows of `values`, each so small that working copies of it cost little."""
    rows = max(_BLOCK_CELLS * len(values) // max(values.size, 1), 1)
    return [slice(first, first + rows) for first in range(0, len(values), rows)]
