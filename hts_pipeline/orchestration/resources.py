"""The resource through which every asset reaches the home."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dagster as dg

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.registry import NAMES
from hts_pipeline.orchestration.history.liveness import ensure_run_lock
from hts_pipeline.orchestration.location import Location
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.ownership import write_lease
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import METHODS, Settings

if TYPE_CHECKING:
    from hts_pipeline.pipeline.recovery import Recovery


class RunSession:
    """What the steps in one process share. Nothing is lost when each has a process of its own."""

    def __init__(self, location: Location, live: bool, reissue: bool, **overrides: Any) -> None:
        self._location, self._overrides, self._mode = location, overrides, (live, reissue)
        self._run: Run | None = None
        self._recovery: Recovery | None = None
        self.exit_stack = ExitStack()
        self.built: set[str] = set()
        self.commits_recorded = 0

    @cached_property
    def dataset(self) -> Dataset:
        return self._location.opened or open_dataset(self._location.home, **self._overrides)

    @property
    def recovered(self) -> set[date]:
        return self._recovery.completed if self._recovery else set()

    def run(self, days: DayRange) -> Run:
        if self._run is None or self._run.days != days:
            self._run = Run(self.dataset, days, *self._mode)
        return self._run

    def begin(self) -> tuple[Run, "Recovery"]:
        """Take the write lease and complete any interrupted run, once. Returns this run."""
        from hts_pipeline.pipeline.recovery import Recovery

        assert self._run
        if not self._recovery:
            self.exit_stack.enter_context(write_lease(self.dataset))
            self._recovery = Recovery(self._run)
        return self._run, self._recovery


def home_resource(location: Location) -> dg.ResourceDefinition:
    def setting(name: str, kind: Any) -> dg.Field:
        return dg.Field(
            kind, is_required=False, description=Settings.model_fields[name].description
        )

    def names(setting_name: str, known: Iterable[str]) -> dg.Field:
        """Dagster refuses a name that is not listed before it touches a partition."""
        kind = dg.Enum(location.name(f"hts_{setting_name}"), list(map(dg.EnumValue, known)))
        said = f"{Settings.model_fields[setting_name].description} Any of: {', '.join(known)}."
        return dg.Field([kind], is_required=False, description=said)

    schema = {
        "source": setting("source", dg.StringSource),
        "models": names("models", dict.fromkeys([*NAMES, *location.dataset.settings.models])),
        "methods": names("methods", METHODS),
        "horizon": setting("horizon", int),
        **({"weather": setting("weather", str)} if location.dataset.is_demand else {}),
        "live": dg.Field(
            bool, False, description="Set by the schedule: its forecasts are the record."
        ),
        "reissue": dg.Field(
            bool, False, description="Replace the schedule's forecasts, keeping a copy."
        ),
    }

    @dg.resource(
        config_schema=schema,
        description="A home, locked while a run writes. Unset fields come from its settings.toml.",
    )
    def home(context: dg.InitResourceContext) -> Iterator[RunSession]:
        session = RunSession(location, **context.resource_config)
        with ensure_run_lock(context, location.home), location.home.locked(), session.exit_stack:
            yield session

    return home
