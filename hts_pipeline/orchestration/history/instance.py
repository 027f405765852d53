"""The Dagster instance inside a home, shared by the CLI and the UI."""

import re
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from hts_pipeline.atomic import atomic_write
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.damage import reporting_corruption
from hts_pipeline.orchestration.history.liveness import end_dead_runs
from hts_pipeline.orchestration.history.postgres import postgres_storage
from hts_pipeline.settings import load_settings

_CONFIG = "dagster.yaml"
_OVERRIDES = f"""\
# Your own Dagster settings for this home. They override the defaults, and merged/{_CONFIG}
# shows the result.
telemetry:
  enabled: false
"""
# Dagster refuses each of these defaults beside an older way of saying the same.
_QUEUES = {"run_queue", "run_coordinator"}
_STORAGES = {"storage", "run_storage", "event_log_storage", "schedule_storage"}


def open_instance(home: Home) -> dg.DagsterInstance:
    home.dagster_home.mkdir(parents=True, exist_ok=True)
    own = home.dagster / _CONFIG
    # Two first runs at once would both try to create Dagster's databases.
    with FileLock(home.dagster / "setup.lock"), reporting_corruption(home):
        if not own.exists():
            _write(own, _OVERRIDES)
        merged = yaml.safe_dump(_merged(home, _read(own)))
        _write(home.dagster_home / _CONFIG, f"# Generated. Edit ../{_CONFIG} instead.\n{merged}")
        try:
            instance = dg.DagsterInstance.from_config(str(home.dagster_home))
        except dg.DagsterInvalidConfigError as error:
            cause = error.errors[0].message if error.errors else str(error)
            # What follows is Dagster's whole schema.
            raise InputError(f"{own}: {cause.partition(' Expected')[0].strip()}") from None
        end_dead_runs(instance)
    return instance


def _merged(home: Home, own: dict[str, Any]) -> dict[str, Any]:
    config = _read(Path(__file__).with_name(_CONFIG))
    url = load_settings(home).postgres_url
    if not _STORAGES & own.keys():
        config |= postgres_storage(url) if url else _sqlite_storage(home)
    elif url:
        raise InputError(
            f"postgres_url is set, and {home.dagster / _CONFIG} names a storage too. Keep one."
        )
    if _QUEUES & own.keys():
        del config["concurrency"]
    for name, section in own.items():
        config[name] = config.get(name, {}) | section if isinstance(section, dict) else section
    return config


def _sqlite_storage(home: Home) -> dict[str, Any]:
    """In the folders that `storage: sqlite` would use."""
    # Dagster puts the path in a URL as it is, where these mean something else.
    if found := re.search(r"\?|%[0-9a-f]{2}", str(home.folder), re.IGNORECASE):
        raise InputError(
            f"Dagster cannot keep its SQLite files in a path with {found[0]}: {home.folder}. "
            "Give another with --home, or set postgres_url."
        )
    parts = {
        "run_storage": ("dagster._core.storage.runs", "SqliteRunStorage", "history"),
        "event_log_storage": (f"{__package__}.event_log", "PooledEventLog", "history/runs"),
        "schedule_storage": (
            "dagster._core.storage.schedules",
            "SqliteScheduleStorage",
            "schedules",
        ),
    }
    return {
        name: {"module": module, "class": kind, "config": {"base_dir": str(home.dagster / folder)}}
        for name, (module, kind, folder) in parts.items()
    }


def _read(file: Path) -> dict[str, Any]:
    try:
        config = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        # Not the error's own text, which quotes the line and any password on it.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{file} is not valid YAML{where}.") from None
    if not isinstance(config, dict):
        raise InputError(f"{file} must hold `name: value` entries.")
    return config


def _write(file: Path, text: str) -> None:
    """Only a change is written, so that the instance still opens on a full disk."""
    if not file.exists() or file.read_bytes() != text.encode():
        with atomic_write(file) as draft:
            # It may repeat a password from the user's file.
            draft.touch(mode=0o600)
            draft.write_bytes(text.encode())
