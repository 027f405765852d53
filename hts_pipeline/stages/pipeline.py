"""The stages in order, and how one run steps through them."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import date
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from hts_pipeline.stages.integrity.recovery import Recovery
from hts_pipeline.warehouse import tables as t
from hts_pipeline.warehouse.table import Table

if TYPE_CHECKING:
    from hts_pipeline.stages.run import Run


@dataclass(frozen=True)
class Stage:
    """`function` names `build(run, requested)`, which is imported only when a run needs it.

    It brings the requested days up to date, and fills in the other days that the run lacks.
    """

    function: str
    activity: str
    writes: tuple[Table, ...]
    reads: tuple[Table, ...] = ()

    @property
    def name(self) -> str:
        return self.writes[0].name

    def load(self) -> Callable[["Run", Set[date]], None]:
        return resolve_name(f"{__package__}.steps.{self.function}")


STAGES = (
    Stage("ingest:ingest", "Reading EIA-930", (t.DEMAND_RAW,)),
    Stage("weather:store_weather", "Reading weather", (t.WEATHER,), (t.DEMAND_RAW,)),
    Stage("demand:clean", "Screening and imputing", (t.DEMAND_CLEAN,), (t.DEMAND_RAW,)),
    Stage(
        "demand:aggregate", "Adding up", (t.HIERARCHY_DEMAND, t.HIERARCHY_NODES), (t.DEMAND_CLEAN,)
    ),
    Stage("base:forecast", "Forecasting", (t.BASE_FORECASTS,), (t.HIERARCHY_DEMAND, t.WEATHER)),
    Stage(
        "reconcile:reconcile",
        "Reconciling",
        (t.RECONCILED_FORECASTS,),
        (t.BASE_FORECASTS, t.HIERARCHY_DEMAND),
    ),
    Stage(
        "publish:publish",
        "Publishing",
        (t.PUBLISHED_FORECASTS, t.PUBLISHED_DAILY),
        (t.RECONCILED_FORECASTS, t.HIERARCHY_DEMAND),
    ),
    Stage(
        "score:score",
        "Scoring",
        (t.FORECAST_METRICS,),
        (
            t.BASE_FORECASTS,
            t.RECONCILED_FORECASTS,
            t.PUBLISHED_FORECASTS,
            t.PUBLISHED_DAILY,
            t.HIERARCHY_DEMAND,
        ),
    ),
)


class Pipeline:
    """Builds stages for one run. An upstream stage that the run left out fills in what it lacks."""

    def __init__(self, run: "Run") -> None:
        self.run = run
        self._built: set[str] = set()
        self._recovery = Recovery(run)

    def build(self, stage: Stage, refresh: bool = True) -> None:
        for upstream in STAGES:
            needed = any(table is written for table in stage.reads for written in upstream.writes)
            if needed and upstream.name not in self._built:
                self.build(upstream, refresh=False)
        if not self._built:
            self._recovery.begin(STAGES)
        refresh = refresh or self._recovery.has_forecast
        with self.run.progress.of(stage.activity):
            stage.load()(self.run, set(self.run.days) if refresh else set())
            for table in stage.writes:
                self.run.store.tidy(table)
        self._built.add(stage.name)
        if stage is STAGES[-1]:
            self._recovery.end()
