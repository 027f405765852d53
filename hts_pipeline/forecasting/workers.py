"""Runs independent tasks, on this machine's cores or on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import chain, islice
from threading import Thread
from typing import TypeVar

from hts_pipeline.errors import InputError

T = TypeVar("T")

# A worker process spends a second or more on imports, so less work than this stays at home.
_WORTH_WORKERS_SECONDS = 5.0
_TRIAL_SECONDS = 0.5


def completed(tasks: Iterable[Callable[[], T]], workers: int | str) -> Iterator[T]:
    """Each task's result as it ends. Tasks are drawn only a few ahead of the workers.

    `workers` is a number of local processes, or the address of a Dask scheduler.
    """
    if isinstance(workers, int):
        from joblib import Parallel, delayed  # Small jobs never come here, and start sooner.

        parallel = Parallel(
            workers,
            return_as="generator_unordered",
            initializer=_exit_with,
            initargs=(os.getpid(),),
        )
        return parallel(delayed(task)() for task in tasks)
    if not find_spec("distributed"):
        raise InputError(
            "A Dask cluster needs an extra. In the checkout, run: pip install '.[dask]'"
        )
    from hts_pipeline.forecasting.cluster import completed_on_cluster

    return completed_on_cluster(tasks, workers)


def completed_where_quickest(
    tasks: Iterator[Callable[[], T]],
    count: int,
    workers: int | str | None,
    large: Sequence[Callable[[], T]] = (),
) -> Iterator[T]:
    """Start in this process, and hand the rest to workers once it is clear that they pay.

    Args:
        tasks: Of about equal work.
        count: How many they are.
        workers: As for `completed`, or None for every core. A cluster gets every task.
        large: Tasks whose data is dear to copy. They run here, beside any local workers.

    Yields:
        Each task's result as it ends.
    """
    if isinstance(workers, str):
        yield from completed(chain(large, tasks), workers)
        return
    handed_over: Iterable[T] = ()
    # The first task pays for its imports, so it is not timed.
    yield from (task() for task in islice(tasks, 1))
    started = time.perf_counter()
    for done, task in enumerate(tasks, start=1):
        yield task()
        spent, left = time.perf_counter() - started, count - 1 - done
        pays = spent > _TRIAL_SECONDS and spent / done * left > _WORTH_WORKERS_SECONDS
        if pays and min(workers or left, left) > 1:
            handed_over = completed(tasks, workers or -1)
            break
    yield from (task() for task in large)
    yield from handed_over


def _exit_with(parent: int) -> None:
    """A killed run cannot stop its workers, which would go on fitting for nobody."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    Thread(target=watch, daemon=True).start()
