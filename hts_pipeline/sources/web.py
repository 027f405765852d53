"""HTTP as every source needs it: bounded retries, progress, and keys kept out of sight."""

import json
import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import httpx
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_before_delay,
)

from hts_pipeline.console import messages
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.sources.redaction import filtering_http_logs

ATTEMPTS = 4
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 65.0
SILENCE_SECONDS = 90.0  # EIA's API can take a minute to start a reply.
TRANSFER_SECONDS = 1800.0


T = TypeVar("T")


class TransientError(SourceError):
    """A failure worth another try, after `wait` seconds if the service named a time."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


@dataclass(frozen=True)
class Reply:
    """A response that arrived whole."""

    status: int
    headers: httpx.Headers = field(repr=False)
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """The body as JSON, or None if it is anything else."""
        try:
            return json.loads(self.body)
        except ValueError:
            return None

    def failure(self, reason: str = "") -> SourceError:
        """The error that this status stands for: transient for throttling and server faults."""
        message = f"HTTP {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        message += f" ({reason})" if reason else ""
        if self.status not in (408, 429) and self.status < 500:
            return SourceError(message)
        asked = self.headers.get("Retry-After", "")
        wait = float(asked) if asked.isdecimal() else None
        if wait is not None and wait > LONGEST_WAIT_SECONDS:
            return SourceError(f"{message}; try again in {wait / 60:,.0f} minutes")
        return TransientError(message, wait)


class Service:
    """One upstream address. Its key reaches the service and nothing else.

    `time_budget`, in seconds, is for a service that a forecast can do without. No try begins after
    it, a reply may be silent for half as long, and a transfer may take twice as long.
    """

    def __init__(
        self, url: str, key_name: str = "", key: str | None = None, time_budget: float = math.inf
    ) -> None:
        self._time_budget, self._silence = time_budget, min(SILENCE_SECONDS, time_budget / 2)
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise InputError(f"The address of a source is not a valid URL: {error}.") from None
        key = (key or "").strip()
        self._key_params = {key_name: key} if key else {}
        self._secrets = {key, quote(key), quote_plus(key), self._url.password} - {""}
        self.address = str(self._url.copy_with(userinfo=b"", query=None))

    def retry(self, attempt: Callable[[], T], file: str | None = None) -> T:
        """Repeat `attempt` while it raises `TransientError`, a bounded number of times."""
        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            stop=stop_after_attempt(ATTEMPTS) | stop_before_delay(self._time_budget),
            wait=_wait,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except SourceError as error:
            made = retrying.statistics["attempt_number"]
            tries = f" in {made} tries" if isinstance(error, TransientError) and made > 1 else ""
            cause = " ".join(self._redacted(str(error)).split())[:400].rstrip(".")
        # Raised out here, so that the original error, which may hold the key, is not chained.
        raise SourceError(f"Could not fetch {file or 'data'} from {self.address}{tries}: {cause}.")

    def get(
        self,
        file: str | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """One request. Call it inside `retry`, which keeps the key out of its errors."""
        url = self._url.copy_merge_params({**(params or {}), **self._key_params})
        if file:
            url = url.copy_with(path=f"{url.path.rstrip('/')}/{file}")
        try:
            with (
                filtering_http_logs(self._redact),
                self._client.stream("GET", url, headers=headers) as reply,
            ):
                shown = f"Downloading {file}" if file and reply.is_success else None
                body = _receive(reply, shown, min(TRANSFER_SECONDS, 2 * self._time_budget))
                return Reply(reply.status_code, reply.headers, body)
        except httpx.TimeoutException:
            raise TransientError(f"no answer for {self._silence:g} s") from None
        except httpx.HTTPError as error:
            raise TransientError(str(error) or type(error).__name__) from None

    @cached_property
    def _client(self) -> httpx.Client:
        return httpx.Client(
            timeout=httpx.Timeout(self._silence, connect=15),
            follow_redirects=True,
            # With no idle connections there is nothing to close.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def _redact(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._redacted(record.getMessage()), ()
        return True


def today() -> date:
    """The date in UTC, which bounds what a service can have."""
    return datetime.now(UTC).date()


def progress_bar(shown: bool = True) -> Progress:
    """A bar on standard error. Off a terminal, it prints one line when done."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=messages,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not shown,
    )


def _receive(response: httpx.Response, description: str | None, seconds: float) -> bytes:
    deadline = time.monotonic() + seconds
    size = response.headers.get("Content-Length")
    chunks = []
    with progress_bar(shown=description is not None) as progress:
        task = progress.add_task(description or "", total=int(size) if size else None)
        for chunk in response.iter_bytes():
            chunks.append(chunk)
            progress.update(task, completed=response.num_bytes_downloaded)
            if time.monotonic() > deadline:
                raise SourceError(f"the transfer took over {seconds:g} s")
    return b"".join(chunks)


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, TransientError) and error.wait is not None:
        return error.wait
    return FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1)
