"""Dagster's instance in a real PostgreSQL server that asks for a password."""

import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest
from sqlalchemy import NullPool, create_engine

from hts_pipeline.errors import HtsError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.settings import remember
from tests.deployment.postgres import ESCAPED, PASSWORD, SECRET, postgres_server
from tests.deployment.support import free_port
from tests.deployment.ui import running_ui
from tests.pipeline.support import as_source, days, few, hts, sql

psycopg2 = pytest.importorskip("psycopg2", reason="needs the postgres extra")


@pytest.fixture(scope="module")
def port():
    with postgres_server() as port:
        yield port


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HTS_HISTORY_URL", "")  # So that it is restored.
    return Home.at(tmp_path / "home")


@pytest.mark.slow
def test_the_cli_and_the_ui_share_their_runs_and_never_show_the_password(port, home, tmp_path):
    url = f"postgresql://hts:{ESCAPED}@127.0.0.1:{port}/postgres"
    source = as_source(
        few(days("2023-01-02", "2023-01-20"), only=("BANC", "CISO")), tmp_path / "in"
    )
    remember(home, source=source, models=["seasonal_naive"], workers=1, postgres_url=url)
    backfill = hts(
        "backfill", "--home", home.folder, "--start", "2023-01-19", "--end", "2023-01-20"
    )
    assert backfill.returncode == 0, backfill.stderr
    assert len(sql(home.folder, "select * from forecast_metrics"))
    status = hts("status", "--home", home.folder)
    assert "success" in status.stdout, status.stderr

    with running_ui(home) as ui:
        assert ui.wait_for(ui.launch(days("2023-01-20"))) == "SUCCESS"
        assert [run["status"] for run in ui.runs()] == ["SUCCESS", "SUCCESS"]
        shown = [ui.ask("{instance {info}}")["info"]]
        for process in ui.processes():
            with suppress(psutil.NoSuchProcess):  # The run's own is just ending.
                shown.append(" ".join(process.cmdline()))
        assert ui.stop(signal.SIGINT) == (0, [])

    database = psycopg2.connect(url)
    with database.cursor() as cursor:
        cursor.execute("select run_body from runs union all select event from event_logs")
        stored = [text for (text,) in cursor]
    database.close()
    assert sum("PIPELINE_SUCCESS" in text for text in stored) == 2
    assert not list(home.dagster.rglob("*.db"))

    shown += [*stored, ui.log.read_text(), backfill.stdout, backfill.stderr, status.stdout]
    assert not [text for text in shown if SECRET in text]
    files = [file for file in home.folder.rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == [home.settings_file]


def test_the_password_is_not_left_for_other_databases(port, home, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "the source's")
    remember(home, postgres_url=f"postgresql://hts:{ESCAPED}@127.0.0.1:{port}/template1")
    with open_instance(home) as instance:
        assert instance.get_runs_count() == 0
    assert os.environ["PGPASSWORD"] == "the source's"


def test_the_password_may_come_from_the_environment(port, home, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    remember(home, postgres_url=f"postgres://hts@127.0.0.1:{port}/template1")
    with open_instance(home) as instance:
        assert instance.get_runs_count() == 0


def test_the_event_log_reuses_its_connection_and_no_other_engine_does(port, home):
    url = f"postgresql://hts:{ESCAPED}@127.0.0.1:{port}/template1"
    remember(home, postgres_url=url)

    def backend(connect):
        with connect() as connection:
            return connection.exec_driver_sql("select pg_backend_pid()").scalar()

    with open_instance(home) as instance:
        ours = instance.event_log_storage.index_connection
        theirs = create_engine(url.replace("://", "+psycopg2://"), poolclass=NullPool).connect
        assert backend(ours) == backend(ours)
        assert backend(theirs) != backend(theirs)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://hts:{secret}@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://hts@127.0.0.1:{port}/postgres?password={secret}", "authentication failed"),
        ("postgresql://hts:{escaped}@127.0.0.1:{port}/absent", '"absent" does not exist'),
        ("postgresql://hts:{escaped}@127.0.0.1:{closed}/postgres", "refused"),
        ("postgresql://hts:a@{secret}@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://hts:{secret}/postgres", "must look like"),
        ("mysql://hts:{secret}@127.0.0.1:{port}/postgres", "must look like"),
        ("host=127.0.0.1 password={secret}", "must look like"),
    ],
)
def test_a_bad_address_is_named_without_the_password(port, home, url, cause):
    filled = url.format(secret=SECRET, escaped=ESCAPED, port=port, closed=free_port())
    remember(home, postgres_url=filled)
    with pytest.raises(HtsError, match=cause) as raised:
        open_instance(home)
    assert SECRET not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_missing_extra_is_named(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster_postgres", None)
    remember(home, postgres_url=f"postgresql://hts@127.0.0.1:{free_port()}/postgres")
    with pytest.raises(HtsError, match=r"pip install '\.\[postgres\]'"):
        open_instance(home)
