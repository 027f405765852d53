"""Fitting on local processes, and on a real Dask scheduler with real workers."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

import hts_pipeline
from hts_pipeline.days import DAY
from hts_pipeline.errors import HtsError
from hts_pipeline.forecasting.ensemble import Ensemble
from hts_pipeline.forecasting.ets import Ets
from tests.autoforecast.samples import months, shops
from tests.deployment.models import Broken, Watched, fits_begun
from tests.deployment.support import eventually, free_port, living
from tests.forecasting.support_panels import from_days, tree_panel
from tests.pipeline.support import as_source, assert_same, build, days, few, snapshot

distributed = pytest.importorskip("distributed", reason="needs the dask extra")

ROOT = Path(__file__).parents[2]
PANEL = tree_panel(220)
DAYS = [PANEL.first_day + offset * DAY for offset in range(60, 220, 10)]
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def dask(*arguments, code=(ROOT,)):
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "dask", *map(str, arguments), *LOOPBACK],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, code))},
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Cluster:
    def __init__(self, stack):
        self.stack = stack
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = stack.enter_context(dask("scheduler", "--port", port))
        self.client = stack.enter_context(
            distributed.Client(self.address, timeout=120, set_as_default=False)
        )

    def add_workers(self, count, **options):
        arguments = ("worker", self.address, "--nthreads", 1, "--no-nanny")
        workers = [self.stack.enter_context(dask(*arguments, **options)) for _ in range(count)]
        self.client.wait_for_workers(count, timeout=120)
        return workers


@pytest.fixture
def empty_cluster():
    with ExitStack() as stack:
        yield Cluster(stack)


@pytest.fixture(scope="module")
def address():
    with ExitStack() as stack:
        cluster = Cluster(stack)
        cluster.add_workers(2)
        yield cluster.address


def forecasts(model, workers, on=DAYS, cache=None):
    issued = {one.day: one for one in from_days(model, PANEL, on, 48, cache, workers)}
    assert not any(any(one.fallbacks) for one in issued.values())
    return np.array([issued[day].values for day in on])


def test_a_backfill_on_two_workers_equals_a_local_one(address, tmp_path):
    source = as_source(few(days("2023-01-02", "2023-02-10")), tmp_path / "source")
    span = days("2023-02-08", "2023-02-10")
    build(tmp_path / "local", source, span)
    build(tmp_path / "dask", source, span, dask_scheduler=address)
    assert_same(snapshot(tmp_path / "local"), snapshot(tmp_path / "dask"))
    with pytest.raises(HtsError, match="Dask"):
        build(tmp_path / "dask", source, span, dask_scheduler="nonsense://", horizon=24)


def test_a_forecast_on_the_cluster_equals_a_local_one(address):
    data, options = shops(months(40)), {"levels": "area/shop", "methods": "wls_var"}
    there = hts_pipeline.forecast(data, 3, dask_scheduler=address, **options)
    assert there.forecasts.equals(hts_pipeline.forecast(data, 3, **options).forecasts)
    with pytest.raises(HtsError, match="Dask"):
        hts_pipeline.forecast(data, 3, dask_scheduler="nonsense://", **options)


def test_the_ensemble_is_the_same_to_the_last_bit(address):
    on = [DAYS[0], DAYS[3]]
    np.testing.assert_array_equal(forecasts(Ensemble(), address, on), forecasts(Ensemble(), 1, on))


def test_fits_made_on_the_cluster_serve_later_runs_anywhere(address, tmp_path, monkeypatch):
    # Workers have another working folder, so they could not find this cache.
    monkeypatch.chdir(tmp_path)
    model, cache = Watched(folder=str(tmp_path)), Path("cache")
    first = forecasts(model, address, cache=cache)
    fits = fits_begun(tmp_path)
    assert len(list(cache.iterdir())) == len(fits) > 2
    assert os.getpid() not in dict(fits).values()
    for file in tmp_path.glob("*_*"):
        file.unlink()
    for workers in (address, 1):
        np.testing.assert_array_equal(forecasts(model, workers, cache=cache), first)
    assert not fits_begun(tmp_path)


def test_a_models_failure_on_a_worker_is_logged_by_the_run(address, caplog):
    (issued,) = from_days(Broken(), PANEL, DAYS[:1], 24, workers=address)
    assert set(issued.fallbacks) == {"failed"}
    assert "no optimum" in caplog.text


def test_a_worker_killed_in_the_middle_of_a_fit_changes_nothing(empty_cluster, tmp_path):
    victim, survivor = empty_cluster.add_workers(2)
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as background:
        result = background.submit(forecasts, Watched(folder=str(tmp_path)), empty_cluster.address)
        (held,) = eventually(lambda: [d for d, pid in fits_begun(tmp_path) if pid == victim.pid])
        victim.kill()
        victim.wait()
        (tmp_path / "hold").unlink()
        np.testing.assert_array_equal(result.result(), forecasts(Ets(), 1))
    assert (held, survivor.pid) in fits_begun(tmp_path)


def test_each_fault_of_a_cluster_is_named(empty_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("hts_pipeline.forecasting.cluster.WORKER_SECONDS", 1)
    with pytest.raises(HtsError, match="has had no workers"):
        forecasts(Ets(), empty_cluster.address)

    other = shutil.copytree(Path(hts_pipeline.__file__).parent, tmp_path / "other/hts_pipeline")
    (other / "forecasting/ets.py").write_text("'Another release, without this model.'")
    (worker,) = empty_cluster.add_workers(1, code=[other.parent])
    with pytest.raises(HtsError, match=r"worker at tcp://127.0.0.1:\d+ has forecasting code"):
        forecasts(Ets(), empty_cluster.address)
    worker.kill()
    eventually(lambda: not empty_cluster.client.nthreads())

    empty_cluster.add_workers(1)
    empty_cluster.client.close()
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as background:
        result = background.submit(forecasts, Watched(folder=str(tmp_path)), empty_cluster.address)
        eventually(lambda: fits_begun(tmp_path))
        empty_cluster.scheduler.kill()
        with pytest.raises(HtsError, match="went away"):
            result.result()

    monkeypatch.setattr("hts_pipeline.forecasting.cluster.CONNECT_SECONDS", 1)
    with pytest.raises(HtsError, match="No Dask scheduler answers"):
        forecasts(Ets(), empty_cluster.address)

    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HtsError, match=r"pip install '\.\[dask\]'"):
        forecasts(Ets(), empty_cluster.address)


def test_local_workers_end_with_a_run_that_is_killed(tmp_path):
    (tmp_path / "hold").touch()
    script = f"""
from tests.forecasting.support_panels import from_days
from tests.deployment.models import Watched
from tests.forecasting.support_panels import tree_panel

panel = tree_panel(120)
model = Watched(folder={str(tmp_path)!r})
list(from_days(model, panel, list(panel.days)[60:], 24, None, 2))
"""
    with psutil.Popen([sys.executable, "-c", script], cwd=ROOT) as run:
        eventually(lambda: len(fits_begun(tmp_path)) == 2)
        children = run.children(recursive=True)
        run.kill()
    assert {pid for _, pid in fits_begun(tmp_path)} <= {child.pid for child in children}
    eventually(lambda: not living(children), seconds=30)
