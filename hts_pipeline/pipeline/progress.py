"""Shows on standard error what a run is doing, and how long is left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from time import perf_counter

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from hts_pipeline.console import messages, say

_SECONDS_BETWEEN_LINES = 60
# Work that is overdue is not taken for finished.
_LEAST_SHARE_LEFT = 0.1
# The first steps pay for starting workers and for a fit that many later steps share.
_LEAST_SHARE_TIMED = 0.1


@dataclass
class _Steps:
    total: int
    seconds_each: float | None
    done: int = 0
    spent: float = 0.0


class TimeEstimate:
    """The time left for steps of several kinds, which may differ a thousandfold in cost."""

    def __init__(self, clock: Callable[[], float] = perf_counter) -> None:
        self._clock = clock
        self._started = self._advanced = clock()
        self._kinds: dict[str, _Steps] = {}

    def expect(self, steps: int, kind: str, seconds_each: float | None) -> None:
        self._kinds = self._kinds | {kind: _Steps(steps, seconds_each)}

    def advance(self, steps: int, kind: str) -> None:
        """Kinds take turns, so the time since the last advance was spent on this one."""
        now, counted = self._clock(), self._kinds[kind]
        counted.done += steps
        counted.spent += now - self._advanced
        if counted.seconds_each is None or counted.done >= counted.total * _LEAST_SHARE_TIMED:
            counted.seconds_each = counted.spent / counted.done
        self._advanced = now

    def elapsed(self) -> float:
        return self._clock() - self._started

    def left(self) -> float | None:
        """Seconds, if any step's cost is known. They count down while a long step is under way."""
        left = sum((k.total - k.done) * (k.seconds_each or 0) for k in self._kinds.values())
        return max(left - (self._clock() - self._advanced), left * _LEAST_SHARE_LEFT) or None


class Progress:
    """One bar, for the stage under way. Off a terminal there is a line each minute, at most."""

    def __init__(self) -> None:
        self.log: Callable[[str], object] = lambda line: None
        """Told each activity, and each minute how far it has come."""
        self._activity, self._estimate, self._said_at = "", TimeEstimate(), 0.0

    @contextmanager
    def of(self, activity: str) -> Iterator[None]:
        self._activity, self._estimate, self._said_at = activity, TimeEstimate(), 0.0
        self.log(f"{activity}.")
        if messages.is_terminal:
            with Live(console=messages, transient=True, get_renderable=self._bar):
                yield
        else:
            yield
        say(f"{activity}: {self._estimate.elapsed():.1f} s")

    def expect(self, steps: int, kind: str = "", seconds_each: float | None = None) -> None:
        """`seconds_each` is a guess, used until a tenth of those steps have been timed."""
        self._estimate.expect(steps, kind, seconds_each)

    def advance(self, steps: int, kind: str = "") -> None:
        self._estimate.advance(steps, kind)
        elapsed = self._estimate.elapsed()
        if elapsed - self._said_at > _SECONDS_BETWEEN_LINES and (left := self._estimate.left()):
            self._said_at, line = elapsed, f"{self._activity}: {_in_words(elapsed, left)}"
            self.log(line)
            if not messages.is_terminal:
                say(line)

    def _bar(self) -> Table:
        elapsed, left = self._estimate.elapsed(), self._estimate.left()
        row = Table.grid(padding=(0, 1))
        row.add_row(
            self._activity,
            ProgressBar(elapsed + left if left else None, elapsed, width=40),
            _in_words(elapsed, left) if left else "",
        )
        return row


def _in_words(elapsed: float, left: float) -> str:
    return f"{elapsed / (elapsed + left):.0%}, about {timedelta(seconds=round(left))} left"
