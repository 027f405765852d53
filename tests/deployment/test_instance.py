"""A home's Dagster settings, its dead runs, and the processes that `hts ui` starts."""

import socket
import subprocess
import sys
from pathlib import Path

import dagster as dg
import psutil
import pytest
import yaml

from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history import liveness
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.ui.processes import ProcessGroup
from hts_pipeline.orchestration.ui.serve import serve
from tests.deployment.support import eventually, free_port, living


@pytest.fixture
def home(tmp_path):
    home = Home.at(tmp_path)
    home.dagster.mkdir()
    return home


def merged(home, own):
    (home.dagster / "dagster.yaml").write_text(own)
    open_instance(home).dispose()
    assert (home.dagster / "dagster.yaml").read_text() == own
    return yaml.safe_load((home.dagster_home / "dagster.yaml").read_text())


@dg.op(required_resource_keys={"alive"})
def sweep(context):
    liveness.end_dead_runs(context.instance)
    assert context.instance.get_run_by_id(context.run.run_id).status == dg.DagsterRunStatus.STARTED


@dg.resource
def alive(context):
    with liveness.ensure_run_lock(context, Home(Path(context.instance.root_directory).parents[1])):
        yield


@dg.job(resource_defs={"alive": alive})
def sweeping():
    sweep()


def test_an_older_home_keeps_its_history_and_edits_and_gains_the_new_defaults(home):
    own = "# Mine.\ntelemetry: {enabled: false}\nrun_monitoring: {poll_interval_seconds: 7}\n"
    (home.dagster / "dagster.yaml").write_text(own)
    with dg.DagsterInstance.from_config(str(home.dagster)) as older:
        run = older.create_run_for_job(sweeping, status=dg.DagsterRunStatus.SUCCESS)
    config = merged(home, own)
    assert config["run_monitoring"].items() >= {"enabled": True, "poll_interval_seconds": 7}.items()
    assert config["concurrency"]["runs"]["max_concurrent_runs"] == 1
    with open_instance(home) as instance:
        assert instance.has_run(run.run_id)


def test_a_users_own_queue_and_storage_replace_the_defaults(home, tmp_path):
    storage = {"sqlite": {"base_dir": str(tmp_path / "elsewhere")}}
    config = merged(home, yaml.dump({"run_queue": {"max_concurrent_runs": 3}, "storage": storage}))
    assert "concurrency" not in config
    assert config["storage"] == storage


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ("a: b\npassword: hunter2: [", "not valid YAML at line 2"),
        ("- a list", "name: value"),
        ("telemetri: {enabled: false}", "telemetri"),
        ("run_monitoring: {enabled: perhaps}", "run_monitoring:enabled"),
    ],
)
def test_a_mistake_in_dagster_yaml_is_named_in_a_line(home, own, cause):
    with pytest.raises(InputError, match=cause) as raised:
        merged(home, own)
    assert "dagster.yaml" in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_silent_run_is_ended_unless_it_lives(home, monkeypatch):
    status = dg.DagsterRunStatus
    with open_instance(home) as instance:
        runs = [
            instance.create_run_for_job(sweeping, status=one)
            for one in (status.STARTING, status.STARTED, status.CANCELING)
        ]
        for run in runs:
            instance.report_engine_event("A sign of life.", run)
        liveness.end_dead_runs(instance)
        assert not any(run.is_finished for run in instance.get_runs())

        monkeypatch.setattr(liveness, "SILENT_SECONDS", 0)
        assert sweeping.execute_in_process(instance=instance).success
        after = [instance.get_run_by_id(run.run_id).status for run in runs]
    assert after == [status.STARTING, status.FAILURE, status.CANCELED]
    assert not list(home.dagster.glob("**/living/*"))


@pytest.mark.parametrize("option", ["--port", "--report-port"])
def test_a_port_in_use_is_named(home, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"--port": free_port(), "--report-port": 0, option: taken.getsockname()[1]}
        with pytest.raises(InputError, match=f"Try another {option}"):
            serve(home, "127.0.0.1", *ports.values())


def test_a_crash_is_an_error_and_leaves_no_grandchild(tmp_path):
    with ProcessGroup(tmp_path, {}) as group:
        group.start(
            "The daemon", ["/bin/sh", "-c", "trap '' TERM; sleep 99 & echo $! >pid; exit 3"]
        )
        with pytest.raises(HtsError, match="The daemon ended with status 3"):
            eventually(group.check)
        grandchild = psutil.Process(int((tmp_path / "pid").read_text()))
    eventually(lambda: not living([grandchild]), seconds=30)


def test_children_end_when_their_parent_is_killed():
    script = """
from hts_pipeline.orchestration.ui.processes import ProcessGroup
with ProcessGroup("/", {}) as group:
    group.start("A sleeper", ["sleep", "99"])
    input("started\\n")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        children = parent.children()
        assert "sleep" in [child.name() for child in children]
        parent.kill()
    eventually(lambda: not living(children), seconds=30)
