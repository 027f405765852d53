"""One writer at a time in a bucket: a small object that its holder keeps rewriting.

Every change to it is conditional on its ETag. A waiter times the holder's silence on its own clock,
so the machines' clocks need not agree.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING
from uuid import uuid4

from hts_pipeline.errors import BucketError

if TYPE_CHECKING:
    from hts_pipeline.warehouse.bucket import Bucket

logger = logging.getLogger(__name__)

SILENT_SECONDS = 60.0
# Within `SILENT_SECONDS`: how often the holder renews, and how often a waiter looks.
_RENEWALS, _POLLS = 6, 30
_FREE = b""


class Lease:
    """`writer` names a home, whose own lock its caller holds. Its last line is shown to others."""

    def __init__(self, file: "Bucket", writer: str) -> None:
        self._file, self._writer = file, writer.encode()
        self._token, self._tag, self._renewal_lock = uuid4().hex.encode(), "", Lock()

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Wait for the lease and keep renewing it. Yields whether its last holder abandoned it."""
        was_abandoned, is_over = self._acquire(), Event()
        renewing = Thread(target=self._keep_renewing, args=(is_over,), daemon=True)
        renewing.start()
        try:
            self._check_conditional_writes()
            yield was_abandoned
        finally:
            is_over.set()
            renewing.join()
            # If the bucket is out of reach, the next writer finds the lease abandoned.
            with suppress(BucketError):
                self.renew()
                self._file.compare_and_swap(_FREE, self._tag)

    def renew(self) -> None:
        with self._renewal_lock:
            if not self._take(self._tag):
                raise BucketError(
                    f"Another writer has taken over {self._file.parent}, so this run has stopped. "
                    "What it committed is kept; run again to go on."
                )

    def _acquire(self) -> bool:
        seen, since = None, 0.0
        while True:
            content, tag = self._file.read_with_etag() or (_FREE, None)
            writer = content.partition(b"\n")[2]
            # The home's lock shows that an earlier run of the same home is dead.
            is_silent = tag == seen and time.monotonic() - since >= SILENT_SECONDS
            if content == _FREE or writer == self._writer or is_silent:
                if self._take(tag):
                    return content != _FREE
            elif tag != seen:
                if seen is None:
                    logger.warning(
                        "Waiting for the run of %s to end in %s, or to be silent for %g s.",
                        writer.decode(errors="replace").rpartition("\n")[2] or "another home",
                        self._file.parent,
                        SILENT_SECONDS,
                    )
                seen, since = tag, time.monotonic()
            time.sleep(SILENT_SECONDS / _POLLS)

    def _take(self, tag: str | None) -> bool:
        # An ETag is a digest of the content, which must therefore change each time.
        content = b"%s %s\n%s" % (self._token, uuid4().hex.encode(), self._writer)
        if not (new := self._file.compare_and_swap(content, tag)):
            # A write whose answer was lost has changed the tag too.
            found, new = self._file.read_with_etag() or (_FREE, "")
            if not found.startswith(self._token):
                return False
            return self._take(new)
        self._tag = new
        return True

    def _keep_renewing(self, is_over: Event) -> None:
        while not is_over.wait(SILENT_SECONDS / _RENEWALS):
            with suppress(BucketError):  # The next write reports it.
                self.renew()

    def _check_conditional_writes(self) -> None:
        """Refuse a server that ignores conditional writes, since it would let two writers in."""
        if self._file.compare_and_swap(_FREE, None) or self._file.compare_and_swap(_FREE, '"0"'):
            raise BucketError(
                f"The server of {self._file.parent} ignores If-None-Match or If-Match on writes, "
                "so it cannot keep two writers apart."
            )
