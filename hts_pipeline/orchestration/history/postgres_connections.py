"""Reuses connections to PostgreSQL: Dagster would spend most of each event on logging in."""

import time
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

import psycopg2
from psycopg2.extensions import STATUS_READY, connection

# Older ones may have been dropped by a firewall, and asking them would hang.
_MOST_IDLE_SECONDS = 5
_idle: defaultdict[str, deque[tuple["_Reusable", float]]] = defaultdict(lambda: deque(maxlen=2))


class _Reusable(connection):
    key: str

    def close(self) -> None:
        """Offer it to the next caller. One that nobody takes closes when it is collected."""
        if self.status == STATUS_READY:
            _idle[self.key].append((self, time.monotonic()))
        else:  # Interrupted inside a transaction, whose locks must go.
            super().close()


def connect(*arguments: Any, **options: Any) -> connection:
    key = repr((arguments, options))
    with suppress(IndexError, psycopg2.Error):
        used, since = _idle[key].pop()
        if time.monotonic() - since < _MOST_IDLE_SECONDS:
            # Makes it as good as new, and fails if the server has gone.
            used.reset()
            return used
    fresh = psycopg2.connect(*arguments, **options, connection_factory=_Reusable)
    fresh.key = key
    return fresh
