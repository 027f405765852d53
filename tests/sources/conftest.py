import pytest
from pytest_httpserver import HTTPServer

from hts_pipeline.sources import open_meteo, web
from tests.sources.stub_eia import StubEia


@pytest.fixture(scope="session")
def threaded_server():
    with HTTPServer("127.0.0.1", threaded=True) as server:
        yield server


@pytest.fixture
def server(threaded_server, monkeypatch):
    """A loopback server, with clients that retry at once."""
    monkeypatch.setattr(web, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(open_meteo, "MINUTELY_WAIT_SECONDS", 0)
    monkeypatch.delenv("OPEN_METEO_API_KEY", raising=False)
    threaded_server.clear()
    return threaded_server


@pytest.fixture
def eia(server):
    return StubEia(server)
