"""How often the operator is told, and what the webhook gets."""

import json
import socket
from datetime import UTC, datetime
from email import message_from_bytes
from io import BytesIO
from socketserver import StreamRequestHandler, TCPServer
from threading import Thread

import httpx
import pytest
import requests
import time_machine

from hts_pipeline.days import HOUR
from hts_pipeline.home import Home
from hts_pipeline.orchestration import alerts, webhook
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.settings import load_settings, remember
from tests.pipeline.daemon import SECRET, StubWebhook


@pytest.fixture
def where(tmp_path):
    return Home.at(tmp_path)


@pytest.fixture
def hook(where, httpserver, monkeypatch):
    monkeypatch.setattr(webhook, "WAIT_SECONDS", 0)
    hook = StubWebhook(httpserver)
    remember(where, webhook_url=hook.url)
    return hook


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2023, 2, 1, tzinfo=UTC), tick=False) as clock:
        yield clock


def test_a_lasting_problem_is_posted_once_a_day(where, hook, clock):
    for hour in range(50):
        alerts.open_and_post(where, "source", f"down for {hour} h")
        clock.shift(HOUR)
    alerts.update(where, "source", None)
    for _ in range(2):
        alerts.post_due(where)
    assert hook.lines == [
        "ALERT: down for 0 h",
        "STILL OPEN: down for 24 h",
        "STILL OPEN: down for 48 h",
        "RESOLVED: source",
    ]


def test_a_problem_that_flaps_is_left_open_until_it_settles(where, hook, clock):
    for hour in range(30):
        alerts.update(where, "source", "down" if hour < 20 and hour % 2 == 0 else None)
        alerts.post_due(where)
        clock.shift(HOUR)
    assert hook.lines == ["ALERT: down", "RESOLVED: source"] * 2


@pytest.mark.parametrize(
    ("faults", "at_once"), [([429, 503], True), ([500] * 3, False), ([404], False)]
)
def test_what_the_webhook_refuses_goes_out_later(where, hook, caplog, faults, at_once):
    hook.faults += faults
    alerts.open_and_post(where, "source", "down")
    assert bool(hook.lines) == at_once
    assert (f"answered HTTP {faults[0]}" in caplog.text) != at_once
    alerts.post_due(where)
    assert hook.lines == ["ALERT: down"]


def test_an_unreachable_webhook_is_not_named():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/{SECRET}"
        with pytest.MonkeyPatch.context() as patch, pytest.raises(webhook.WebhookError) as caught:
            patch.setattr(webhook, "WAIT_SECONDS", 0)
            webhook.post(url, "text")
    assert str(caught.value) == "The webhook_url could not be reached (ConnectError)."
    assert caught.value.__context__ is None


def test_secrets_in_a_librarys_error_are_hidden(where, hook, monkeypatch):
    monkeypatch.setenv("EIA_API_KEY", "k3y")
    alerts.open_and_post(
        where, "source", f"GET http://me:pw@127.0.0.1/?api_key=k3y, POST {hook.url}"
    )
    assert hook.lines == ["ALERT: GET http://***@127.0.0.1/?api_key=***, POST ***"]


def test_a_full_disk_or_a_damaged_note_does_not_stop_an_alert(where, hook, monkeypatch):
    def full(note, home):
        raise OSError("No space left on device")

    where.notes.mkdir()
    Alerts.file(where).write_text('{"by_to')
    monkeypatch.setattr(Alerts, "write", full)
    alerts.open_and_post(where, "forecast run", "the disk is full")
    assert hook.lines == ["ALERT: the disk is full"]


@pytest.fixture
def offline(monkeypatch):
    """The requests that would have gone out. No name is looked up, and no socket opened."""
    sent = []

    def refuse(*arguments, **options):
        pytest.fail("The network was used.")

    def send(session, request, **options):
        sent.append((request.url, json.loads(request.body)))
        reply = requests.Response()
        reply.status_code, reply.raw = 200, BytesIO(b"ok")
        return reply

    def post(url, json, timeout):
        sent.append((url, json))
        return httpx.Response(200)

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(requests.Session, "send", send)
    monkeypatch.setattr(httpx, "post", post)
    return sent


TOKEN = "t" * 64
FLOW = f"workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sp=%2Frun&sv=1.0&sig={TOKEN}"


@pytest.mark.parametrize(
    ("url", "field"),
    [
        (f"https://hooks.slack.com/services/T000/B000/{TOKEN}", "text"),
        (f"https://discord.com/api/webhooks/{'1' * 18}/{TOKEN}", "content"),
        (f"https://ptb.discord.com/api/v10/webhooks/{'1' * 18}/{TOKEN}", "content"),
        (f"https://prod-00.westus.logic.azure.com:443/{FLOW}", "attachments"),
        (
            f"https://a.b.environment.api.powerplatform.com/powerautomate/automations/direct/{FLOW}",
            "attachments",
        ),
    ],
)
def test_each_chat_service_gets_its_own_kind_of_message(where, offline, caplog, url, field):
    caplog.set_level("DEBUG")
    remember(where, webhook_url=url)
    alerts.open_and_post(where, "source", 'down: "a\\b"')
    ((target, payload),) = offline
    assert TOKEN in target and TOKEN not in caplog.text
    assert "ALERT: down" in str(payload[field])
    assert payload.get("text", payload.get("content")).endswith('down: "a\\b"')
    assert "template" not in target


def test_an_alert_goes_out_by_email(where):
    received = []

    class Mailbox(StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 stub\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    received.append(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.wfile.write(b"250 ok\r\n")

    with TCPServer(("127.0.0.1", 0), Mailbox) as server:
        Thread(target=server.handle_request, daemon=True).start()
        port = server.server_address[1]
        url = f"mailto://127.0.0.1:{port}?from=hts@example.com&to=me@example.com&smtp=127.0.0.1"
        remember(where, webhook_url=url)
        assert load_settings(where).webhook_url == url
        alerts.open_and_post(where, "source", "down")
    parts = message_from_bytes(received[0]).walk()
    assert any(b"ALERT: down" in (part.get_payload(decode=True) or b"") for part in parts)


def test_an_unknown_service_is_named_without_its_secret(offline):
    with pytest.raises(webhook.WebhookError, match=r"takes for pigeon://\. Its"):
        webhook.post(f"pigeon://{SECRET}", "text")
