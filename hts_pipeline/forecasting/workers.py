"""Runs independent tasks, on this machine's cores or on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from threading import Thread
from typing import TypeVar

from joblib import Parallel, delayed

from hts_pipeline.errors import InputError

T = TypeVar("T")


def completed(tasks: Iterable[Callable[[], T]], workers: int | str) -> Iterator[T]:
    """Each task's result as it ends. Tasks are drawn only a few ahead of the workers.

    `workers` is a number of local processes, or the address of a Dask scheduler.
    """
    if isinstance(workers, int):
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


def _exit_with(parent: int) -> None:
    """A killed run cannot stop its workers, which would go on fitting for nobody."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    Thread(target=watch, daemon=True).start()
