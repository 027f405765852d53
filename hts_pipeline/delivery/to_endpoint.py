"""Delivery by an HTTP POST. Its address and headers are secrets, and appear in no message."""

import threading

import httpx
import polars as pl

from hts_pipeline.delivery.payload import Payload, RefusedError, UnreachableError
from hts_pipeline.files.writer import with_iso_times
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings.destinations import Destination
from hts_pipeline.sources.redaction import filtering_http_logs

SILENCE_SECONDS = 20.0
# 409 is how a receiver says that it is still working on this very key.
_TRY_AGAIN = (408, 409, 425, 429)


def send(dataset: Dataset, destination: Destination, payload: Payload) -> None:
    """Post the `payload` as JSON. Every try at one revision has the same `Idempotency-Key`."""
    rows = with_iso_times(payload.rows_with_revision).with_columns(pl.col(pl.Date).cast(pl.String))
    body = {
        "dataset": dataset.title,
        "day": str(payload.day),
        "origin": rows["origin"][0],
        "revision": payload.revision,
        "rows": rows.to_dicts(),
    }
    key = {"Idempotency-Key": f"{payload.day}-{payload.revision}-{payload.content}"}
    options = {"json": body, "headers": destination.headers | key, "timeout": SILENCE_SECONDS}
    thread, status, failure = threading.get_ident(), None, ""
    try:
        # The reply's body is never read: it may be endless, or echo a secret.
        with (
            filtering_http_logs(lambda log: log.thread != thread),
            httpx.stream("POST", destination.to, **options) as reply,  # type: ignore[arg-type]
        ):
            status = reply.status_code
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        failure = type(error).__name__
    # Raised out here, so that the original error, which may quote the URL, is not chained.
    if status is None:
        raise UnreachableError(f"It could not be reached ({failure}).")
    if not httpx.codes.is_success(status):
        is_transient = httpx.codes.is_server_error(status) or status in _TRY_AGAIN
        raise (UnreachableError if is_transient else RefusedError)(f"It answered HTTP {status}.")
