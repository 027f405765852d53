"""Shows on standard error what a run is doing, and how long is left."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import rich.progress

from hts_pipeline.console import messages, say


class Progress:
    """One bar, for the stage under way. Off a terminal there is only a line as each one ends."""

    def __init__(self) -> None:
        self._bar = rich.progress.Progress(
            console=messages, transient=True, disable=not messages.is_terminal
        )
        self._task = self._bar.add_task("")

    @contextmanager
    def of(self, activity: str) -> Iterator[None]:
        started = perf_counter()
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(activity, total=None)
        with self._bar:
            yield
        say(f"{activity}: {perf_counter() - started:.1f} s")

    def expect(self, steps: int) -> None:
        self._bar.update(self._task, total=steps)

    def advance(self, steps: int) -> None:
        self._bar.advance(self._task, steps)
