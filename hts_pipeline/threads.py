"""Numerical libraries on one thread.

The matrices here are thin or small. Waking a second thread for each makes them many times slower
on a busy machine, and changes how sums are rounded.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """Limits BLAS and OpenMP, as a `with` block or a decorator."""
    libraries = _libraries(len(sys.modules))
    is_limited = all(library.num_threads == 1 for library in libraries.lib_controllers)
    with nullcontext() if is_limited else libraries.limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()
