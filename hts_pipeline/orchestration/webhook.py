"""Sends a message to `webhook_url`, which is a secret.

Apprise speaks to Teams, Discord and every address that is not a web one, such as e-mail's. Any
other webhook gets `{"text": ...}`, as Slack takes it.
"""

import html
import re
import threading
from typing import TYPE_CHECKING

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from hts_pipeline.errors import HtsError
from hts_pipeline.sources.redaction import filtering_http_logs

if TYPE_CHECKING:
    from apprise import Apprise

# All the tries fit well inside the minute that Dagster gives a sensor.
ATTEMPTS = 3
WAIT_SECONDS = 1.0
SILENCE_SECONDS = 4.0

_DISCORD = re.compile(r"^https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/", re.IGNORECASE)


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
    # Apprise sends from threads of its own.
    with filtering_http_logs(lambda log: log.thread != thread and log.name.startswith("http")):
        if service := _service(url):
            retrying(_notify_once, service, text)
        else:
            # Slack reads <...> as a link or a mention.
            retrying(_post_once, url, {"text": html.escape(text, quote=False)})


def _service(url: str) -> "Apprise | None":
    import apprise  # It is slow to load, and most runs have nothing to say.

    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="hts_pipeline", async_mode=False))
    # Apprise knows only the plainest of Discord's addresses.
    is_known = service.add(_DISCORD.sub("https://discord.com/api/", url))
    if url.lower().startswith(("http://", "https://")):
        is_chat = is_known and service[0].url().startswith(("discord://", "workflow"))
        return service if is_chat else None
    if not is_known:
        raise WebhookError(
            f"The webhook_url is not an address that Apprise takes for {url.partition(':')[0]}://. "
            "Its manual gives each service's form."
        )
    return service


def _notify_once(service: "Apprise", text: str) -> None:
    if not service.notify(text, body_format="text"):
        raise _TransientError(f"The webhook_url ({service[0].service_name}) took no message.")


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
