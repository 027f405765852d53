"""Posts a message to a Slack-style incoming webhook. Its URL is a secret."""

import html
import threading

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from hts_pipeline.errors import HtsError
from hts_pipeline.sources.redaction import filtering_http_logs

# All the tries fit well inside the minute that Dagster gives a sensor.
ATTEMPTS = 3
WAIT_SECONDS = 1.0
SILENCE_SECONDS = 4.0


class WebhookError(HtsError):
    """The webhook did not take a message."""


class _TransientError(WebhookError):
    pass


def post(url: str, text: str) -> None:
    retrying = Retrying(
        retry=retry_if_exception_type(_TransientError),
        stop=stop_after_attempt(ATTEMPTS),
        wait=lambda state: WAIT_SECONDS * state.attempt_number,
        reraise=True,
    )
    thread = threading.get_ident()
    with filtering_http_logs(lambda record: record.thread != thread):
        # Slack reads <...> as a link or a mention.
        retrying(_post_once, url, {"text": html.escape(text, quote=False)})


def _post_once(url: str, payload: dict[str, str]) -> None:
    try:
        reply = httpx.post(url, json=payload, timeout=SILENCE_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        kind = type(error).__name__
    else:
        if reply.is_success:
            return
        is_transient = reply.is_server_error or reply.status_code in (408, 429)
        message = f"The webhook_url answered HTTP {reply.status_code}."
        raise _TransientError(message) if is_transient else WebhookError(message)
    # Raised out here, so that the original error, which may quote the URL, is not chained.
    raise _TransientError(f"The webhook_url could not be reached ({kind}).")
