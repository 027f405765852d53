"""Tasks on a Dask cluster. Each carries all that it needs, so any worker can redo a lost one."""

import gc
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import dask
from distributed import Client, Future, KilledWorker
from distributed.versions import VersionMismatchWarning

from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.forecasting.code_version import code_version

T = TypeVar("T")

CONNECT_SECONDS = 5
# Time for a worker that is starting, or being restarted, to join.
WORKER_SECONDS = 20
_POLL_SECONDS = 1
_CONFIG = {
    # Data sent apart from its task would be lost with the worker that held it.
    "distributed.admin.large-graph-warning-threshold": "10GB",
    "distributed.comm.timeouts.connect": f"{CONNECT_SECONDS}s",
}


def completed_on_cluster(tasks: Iterable[Callable[[], T]], address: str) -> Iterator[T]:
    unsent = iter(tasks)
    running: set[Future] = set()
    ended: SimpleQueue[Future] = SimpleQueue()
    perform = _performer()
    with dask.config.set(_CONFIG), _connect(address) as client:
        while True:
            # A few spare tasks keep workers busy, without the scheduler holding all the history.
            room = _threads(client, address) + 2 - len(running)
            for task in islice(unsent, max(room, 0)):
                future = client.submit(perform, pickle.dumps(task), pure=False)
                future.add_done_callback(ended.put)
                running.add(future)
            if not running:
                return
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            running.remove(future)
            yield _result(future, address)


def _connect(address: str) -> Client:
    try:
        # Dask warns of any package that differs. Those that matter are checked with each task.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise HtsError(f"No Dask scheduler answers at {address}.") from None
    except (ValueError, TypeError, RuntimeError) as error:
        cause = str(error)
    # The half-made client closes when it is collected. At exit, that would hang for seconds.
    gc.collect()
    raise InputError(f"Cannot use {address} as a Dask scheduler's address: {cause}")


def _threads(client: Client, address: str) -> int:
    try:
        if not (threads := client.nthreads()):
            client.wait_for_workers(1, WORKER_SECONDS)
    except TimeoutError:
        raise HtsError(
            f"The Dask scheduler at {address} has had no workers for {WORKER_SECONDS} s. "
            f"Start one with `dask worker {address}`."
        ) from None
    except (OSError, RuntimeError):
        raise _lost(address) from None
    return sum(threads.values())


def _result(future: Future, address: str) -> Any:
    try:
        unfit, result = future.result()
    except KilledWorker as error:
        raise HtsError(
            f"One fit outlasted {error.allowed_failures + 1} Dask workers, the last at "
            f"{error.last_worker.address}. They may be short of memory: see their logs."
        ) from None
    except CancelledError:
        raise _lost(address) from None
    if unfit:
        raise HtsError(
            f"{unfit}. Install the same release on every machine, and restart the worker."
        )
    return pickle.loads(result)


def _lost(address: str) -> HtsError:
    return HtsError(f"The Dask scheduler at {address} went away. Finished fits are kept.")


def _performer() -> Callable[[bytes], tuple[str, bytes]]:
    """What a worker runs. It gives why the worker is unfit, or else the pickled result.

    A nested function travels by value, so it also runs where this package is absent or differs.
    """
    expected = code_version()

    def perform(task: bytes) -> tuple[str, bytes]:
        from distributed import get_worker

        worker = f"The Dask worker at {get_worker().address}"
        try:
            from threadpoolctl import threadpool_limits

            from hts_pipeline.forecasting.code_version import code_version
        except ImportError as error:
            return f"{worker} cannot import {error.name}", b""
        for part, version in expected.items():
            if (found := code_version().get(part)) != version:
                return f"{worker} has {part} {found}, and this run has {version}", b""
        call = pickle.loads(task)
        # For good: tasks share a process, and one that ended would lift the limit for the others.
        threadpool_limits(1)
        return "", pickle.dumps(call())

    return perform
