"""Draws of counts, stored narrow and read as int64."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hts_pipeline.conditioning.accumulator import checked_dtype

# The attributes that are the same on the narrow array as on its int64 copy.
_SAME = frozenset({"shape", "ndim", "size", "mean", "any", "all", "argmin", "argmax"})


class CountDraws(NDArrayOperatorsMixin):
    """A read-only array that widens only the part that is read, so that arithmetic cannot overflow.

    Indexing, operators, methods and NumPy's functions all give ordinary arrays.
    """

    dtype = np.dtype(np.int64)

    def __init__(self, stored: np.ndarray) -> None:
        self._stored = stored

    def __getitem__(self, index: Any) -> Any:
        part = self._stored[index]
        return part.astype(
            checked_dtype(part.shape, np.int64, "ask for fewer, or read a part at a time")
        )

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[...] if dtype is None else self._stored.astype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, CountDraws) for target in options.get("out", ())):
            raise TypeError("The draws are read-only; np.array(draws) makes a copy")
        arrays = (own[...] if isinstance(own, CountDraws) else own for own in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def sum(self, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
        return self._stored.sum(axis, dtype or self.dtype, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in _SAME:
            return getattr(self._stored, name)
        # Otherwise a method such as `sort` would change a copy, and seem to have worked.
        wide = self[...]
        wide.flags.writeable = False
        return getattr(wide, name)

    def __repr__(self) -> str:
        return f"CountDraws({np.array2string(self._stored, prefix='CountDraws(')})"
