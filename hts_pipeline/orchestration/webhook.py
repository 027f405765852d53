"""Sends a message to `webhook_url`, which is a secret.

Apprise speaks to Teams, Discord and every address that is not a web one, such as e-mail's. Any
other webhook gets `{"text": ...}`, as Slack takes it.
"""

import html
import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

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

# A card for Teams. A user's own flow has the same kind of address, and reads `text` beside it.
_TEAMS_MESSAGE = Path(__file__).with_name("teams_message.json")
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
    if url.lower().startswith(("http://", "https://")):
        # Apprise knows only the plainest of Discord's addresses.
        url = _DISCORD.sub("https://discord.com/api/", url)
        known = apprise.Apprise.instantiate(url)
        scheme = known.url().partition(":")[0] if known else None
        if scheme in ("workflow", "workflows"):
            url += f"&format=text&template={quote(str(_TEAMS_MESSAGE))}"
        elif scheme != "discord":
            return None
    if not service.add(url):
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
