"""The Dagster instance inside a home, shared by the CLI and the UI."""

from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock

from hts_pipeline.drafts import replacing
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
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
_RIVALS = {
    "concurrency": {"run_queue", "run_coordinator"},
    "storage": {"storage", "run_storage", "event_log_storage", "schedule_storage"},
}


def dagster_home(home: Home) -> Path:
    """The value of DAGSTER_HOME that opens this home's instance, once `open_instance` has run."""
    return home.dagster / "merged"


def open_instance(home: Home) -> dg.DagsterInstance:
    dagster_home(home).mkdir(parents=True, exist_ok=True)
    own = home.dagster / _CONFIG
    # Two first runs at once would both try to create Dagster's databases.
    with FileLock(home.dagster / "setup.lock"):
        if not own.exists():
            _write(own, _OVERRIDES)
        merged = yaml.safe_dump(_merged(home, _read(own)))
        _write(dagster_home(home) / _CONFIG, f"# Generated. Edit ../{_CONFIG} instead.\n{merged}")
        try:
            instance = dg.DagsterInstance.from_config(str(dagster_home(home)))
        except dg.DagsterInvalidConfigError as error:
            cause = error.errors[0].message if error.errors else str(error)
            # What follows is Dagster's whole schema.
            raise InputError(f"{own}: {cause.partition(' Expected')[0].strip()}") from None
        end_dead_runs(instance)
    return instance


def _merged(home: Home, own: dict[str, Any]) -> dict[str, Any]:
    config = _read(Path(__file__).with_name(_CONFIG))
    config["storage"] = {"sqlite": {"base_dir": str(home.dagster)}}
    if url := load_settings(home).postgres_url:
        if _RIVALS["storage"] & own.keys():
            raise InputError(
                f"postgres_url is set, and {home.dagster / _CONFIG} names a storage too. Keep one."
            )
        config["storage"] = postgres_storage(url)
    for name, rivals in _RIVALS.items():
        if rivals & own.keys():
            del config[name]
    for name, section in own.items():
        config[name] = config.get(name, {}) | section if isinstance(section, dict) else section
    return config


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
        with replacing(file) as draft:
            # It may repeat a password from the user's file.
            draft.touch(mode=0o600)
            draft.write_bytes(text.encode())
