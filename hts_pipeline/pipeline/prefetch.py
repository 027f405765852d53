"""Computes the days of a step's next commit while the step validates and writes this one's."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from typing import TypeVar

from hts_pipeline.threads import one_thread

T = TypeVar("T")


@contextmanager
def prefetched(
    compute: Callable[[date], T], parts: Sequence[list[date]], threads: int
) -> Iterator[Iterator[tuple[list[date], list[T]]]]:
    """Each of the `parts` with what `compute` gives for its days, on so many `threads`."""

    def results() -> Iterator[tuple[list[date], list[T]]]:
        coming = pool.map(compute, parts[0])
        for part, following in zip(parts, [*parts[1:], []], strict=True):
            made, coming = coming, pool.map(compute, following)
            yield part, list(made)

    # One thread for linear algebra: their number changes how sums are rounded.
    with one_thread():
        pool = ThreadPoolExecutor(threads)
        try:
            yield results()
        finally:
            pool.shutdown(cancel_futures=True)
