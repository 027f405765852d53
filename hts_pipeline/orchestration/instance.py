"""The Dagster instance inside a home, shared by the CLI and the UI."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
from filelock import FileLock

from hts_pipeline.home import Home


def open_instance(home: Home) -> dg.DagsterInstance:
    home.dagster.mkdir(parents=True, exist_ok=True)
    # Two first runs at once would both try to create Dagster's databases.
    with FileLock(home.dagster / "setup.lock"):
        if not (home.dagster / "dagster.yaml").exists():
            shutil.copy(Path(__file__).with_name("dagster.yaml"), home.dagster)
        return dg.DagsterInstance.from_config(str(home.dagster))


def last_run(home: Home) -> str:
    """The newest run, in a line."""
    if not home.dagster.exists():
        return "none"
    with open_instance(home) as instance:
        for record in instance.get_run_records(limit=1):
            at = datetime.fromtimestamp(record.update_timestamp.timestamp(), UTC)
            run = record.dagster_run
            return f"{run.status.value.lower()} at {at:%Y-%m-%d %H:%M} UTC, id {run.run_id[:8]}"
    return "none"
