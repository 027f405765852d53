"""Linear algebra on one thread.

The matrices here are thin or small. Waking a second thread for each makes them many times slower
on a busy machine, and changes how sums are rounded.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")


def on_one_thread(function: Callable[P, T]) -> Callable[P, T]:
    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        if all(library.num_threads == 1 for library in _libraries().lib_controllers):
            return function(*args, **kwargs)
        with _libraries().limit(limits=1):
            return function(*args, **kwargs)

    return limited


@cache
def _libraries() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is done once."""
    return ThreadpoolController().select(user_api="blas")
