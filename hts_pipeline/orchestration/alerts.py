"""What the operator is told, and how often.

A topic is announced when it opens, once a day while it stays open, and when it is resolved. What
the webhook did not take stays due, and goes out with the next post.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from urllib.parse import quote

from filelock import FileLock

from hts_pipeline.days import DAY
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration import webhook
from hts_pipeline.pipeline.notes import Alert, Alerts
from hts_pipeline.settings import destination_names, is_simulated, webhook_url
from hts_pipeline.sources.redaction import without_passwords

logger = logging.getLogger(__name__)

SOURCE = "source"
FORECAST = "forecast run"
BAD_CELL = "bad cell in the source"
NO_WEATHER = "no new weather"
DELIVERY = "delivery to "
STALE = "stale forecast"
FAILURES = {SOURCE: "Looking for new days failed", FORECAST: "The forecast run failed"}

# A topic that has opened, closed and opened again within a day is left open, so it cannot flap.
_MOST_POSTS_A_DAY = 3
_LONGEST_TEXT = 600
_KEY_VARIABLES = ("EIA_API_KEY", "OPEN_METEO_API_KEY")


def update(home: Home, topic: str, problem: str | None) -> None:
    """Open a topic, or with None resolve it. `post_due` tells the webhook."""
    with _alerts(home) as alerts:
        _update(home, alerts, topic, problem)


def open_and_post(home: Home, topic: str, problem: str, is_event: bool = False) -> None:
    """Open a topic and post what is due. This works on a full disk too, without saving it."""
    with _alerts(home) as alerts:
        _update(home, alerts, topic, problem)
        alerts[topic].is_event = is_event
        _post_due(home, alerts)


def update_deliveries(home: Home, problems: Mapping[str, str | None]) -> None:
    """Open or resolve each destination's topic, by its name, and post what is due."""
    with _alerts(home) as alerts:
        for name, problem in problems.items():
            _update(home, alerts, DELIVERY + name, problem)
        _post_due(home, alerts)


def post_due(home: Home) -> None:
    """Post everything that is due, as one message."""
    if Alerts.file(home).exists():
        with _alerts(home) as alerts:
            _post_due(home, alerts)


def send(home: Home, lines: list[str]) -> None:
    label = " (simulated data)" if is_simulated(home) else ""
    webhook.post(webhook_url(home), "\n".join([f"hts_pipeline, {home.folder}{label}", *lines]))


@contextmanager
def _alerts(home: Home) -> Iterator[dict[str, Alert]]:
    with FileLock(home.folder / "alerts.lock"):
        note = Alerts.read(home) or Alerts()
        yield note.by_topic
        day_ago = datetime.now(UTC) - DAY
        kept = {
            name: alert
            for name, alert in note.by_topic.items()
            if _is_worth_keeping(alert, day_ago)
        }
        try:
            Alerts(by_topic=kept).write(home)
        except OSError as error:
            logger.warning("Alerts could not be noted, and may be repeated: %s", error)


def _is_worth_keeping(alert: Alert, day_ago: datetime) -> bool:
    if alert.is_event:
        return alert.raised_at > day_ago
    return alert.is_open or alert.is_announced or any(at > day_ago for at in alert.posted_at)


def _update(home: Home, alerts: dict[str, Alert], topic: str, problem: str | None) -> None:
    if problem is not None:
        text = _without_secrets(home, " ".join(problem.split()))[:_LONGEST_TEXT]
        alerts.setdefault(topic, Alert(text=text, raised_at=datetime.now(UTC))).text = text
    if topic in alerts:
        alerts[topic].is_open = problem is not None


def _post_due(home: Home, alerts: dict[str, Alert]) -> None:
    now = datetime.now(UTC)
    due = {}
    for topic, alert in alerts.items():
        if topic.startswith(DELIVERY):
            # A destination that has left the settings is owed nothing.
            with suppress(InputError):
                alert.is_open &= topic.removeprefix(DELIVERY) in destination_names(home)
        alert.posted_at = [at for at in alert.posted_at if at > now - DAY]
        if alert.is_open and not alert.is_announced:
            due[topic] = f"ALERT: {alert.text}"
        elif alert.is_open and not alert.posted_at and not alert.is_event:
            due[topic] = f"STILL OPEN: {alert.text}"
        elif not alert.is_open and alert.is_announced and len(alert.posted_at) < _MOST_POSTS_A_DAY:
            due[topic] = f"RESOLVED: {topic}"
    try:
        if not due or not webhook_url(home):
            return
        send(home, list(due.values()))
    except (webhook.WebhookError, InputError) as error:
        logger.warning("An alert was not delivered, and will be tried again. %s", error)
        return
    for topic in due:
        alerts[topic].is_announced = alerts[topic].is_open
        alerts[topic].posted_at.append(now)


def _without_secrets(home: Home, text: str) -> str:
    """Redact keys and passwords. Our own errors hold none, but a library's might."""
    secrets = [os.environ.get(name, "").strip() for name in _KEY_VARIABLES]
    with suppress(InputError):
        secrets.append(webhook_url(home))
    for secret in filter(None, secrets):
        text = text.replace(secret, "***").replace(quote(secret), "***")
    return without_passwords(text)
