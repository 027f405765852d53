"""The resource through which every asset reaches the home."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import dagster as dg
from pydantic import Field, PrivateAttr

from hts_pipeline.days import DayRange
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.liveness import alive
from hts_pipeline.settings import Settings, load_settings
from hts_pipeline.stages.pipeline import Pipeline


class HomeResource(dg.ConfigurableResource):
    """A home, locked for the length of one run. Unset fields come from its `settings.toml`."""

    folder: str | None = Field(None, description="The home. By default $HTS_HOME, or ~/.hts.")
    source: str | None = Field(None, description=Settings.model_fields["source"].description)
    models: list[str] | None = Field(None, description="Base models to run.")
    methods: list[str] | None = Field(None, description="Reconciliation methods to run.")
    horizon: int | None = Field(None, description="Hours ahead.")
    weather: str | None = Field(None, description=Settings.model_fields["weather"].description)
    live: bool = Field(False, description="Set by the schedule: its forecasts are the record.")
    reissue: bool = Field(False, description="Replace the schedule's forecasts, keeping a copy.")

    _pipeline: Pipeline | None = PrivateAttr(None)

    @property
    def home(self) -> Home:
        return Home.at(self.folder)

    def settings(self) -> Settings:
        overrides = ("source", "models", "methods", "horizon", "weather")
        return load_settings(self.home, **{name: getattr(self, name) for name in overrides})

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with alive(context), self.home.locked():
            self._pipeline = None
            yield self

    def pipeline(self, days: DayRange) -> Pipeline:
        """The run's pipeline, shared by its steps."""
        # Imported here so that loading the definitions stays quick.
        from hts_pipeline.stages.run import Run

        if self._pipeline is None:
            self._pipeline = Pipeline(
                Run(self.home, self.settings(), days, self.live, self.reissue)
            )
        return self._pipeline
