"""How often the operator is told, and what the webhook gets."""

import socket
from datetime import UTC, datetime

import pytest
import time_machine

from hts_pipeline.days import HOUR
from hts_pipeline.home import Home
from hts_pipeline.orchestration import alerts, webhook
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.settings import remember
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
        alerts.report(where, "source", f"down for {hour} h")
        clock.shift(HOUR)
    alerts.update(where, "source", None)
    for _ in range(2):
        alerts.deliver(where)
    assert hook.lines == [
        "ALERT: down for 0 h",
        "STILL OPEN: down for 24 h",
        "STILL OPEN: down for 48 h",
        "RESOLVED: source",
    ]


def test_a_problem_that_flaps_is_left_open_until_it_settles(where, hook, clock):
    for hour in range(30):
        alerts.update(where, "source", "down" if hour < 20 and hour % 2 == 0 else None)
        alerts.deliver(where)
        clock.shift(HOUR)
    assert hook.lines == ["ALERT: down", "RESOLVED: source"] * 2


@pytest.mark.parametrize(
    ("faults", "at_once"), [([429, 503], True), ([500] * 3, False), ([404], False)]
)
def test_what_the_webhook_refuses_goes_out_later(where, hook, caplog, faults, at_once):
    hook.faults += faults
    alerts.report(where, "source", "down")
    assert bool(hook.lines) == at_once
    assert (f"answered HTTP {faults[0]}" in caplog.text) != at_once
    alerts.deliver(where)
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
    alerts.report(where, "source", f"GET http://me:pw@127.0.0.1/?api_key=k3y, POST {hook.url}")
    assert hook.lines == ["ALERT: GET http://***@127.0.0.1/?api_key=***, POST ***"]


def test_a_full_disk_or_a_damaged_note_does_not_stop_an_alert(where, hook, monkeypatch):
    def full(note, home):
        raise OSError("No space left on device")

    where.notes.mkdir()
    Alerts.file(where).write_text('{"by_to')
    monkeypatch.setattr(Alerts, "write", full)
    alerts.report(where, "forecast run", "the disk is full")
    assert hook.lines == ["ALERT: the disk is full"]
