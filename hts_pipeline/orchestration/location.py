"""One dataset's place in a Dagster project: its home, its names there, and its partitions."""

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from hts_pipeline.datasets import dataset_of, dataset_shape
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings import Settings
from hts_pipeline.warehouse.table import Table

REPORT_URL_VARIABLE = "HTS_REPORT_URL"
# Periods that no cron expression describes are listed, this far ahead of the definitions' loading.
_LISTED_AHEAD = timedelta(days=2 * 365)


@dataclass(frozen=True)
class Location:
    """Without a `folder`, the home is $HTS_HOME or the default one. A command that has already
    opened and read its dataset passes that on as `opened`."""

    folder: Path | str | None = None
    prefix: str | None = None
    opened: Dataset | None = None

    def __post_init__(self) -> None:
        if self.prefix is not None and not re.fullmatch(r"[A-Za-z]\w*", self.prefix, re.ASCII):
            raise InputError(f"A prefix is letters, digits and _, such as sales: {self.prefix!r}.")

    @property
    def home(self) -> Home:
        return Home.at(self.folder)

    @cached_property
    def _shape(self) -> Settings:
        return dataset_shape(self.home).settings

    @property
    def dataset(self) -> Dataset:
        """With its tables and partitions, but default settings. A run reads the real ones."""
        return dataset_of(self.home, self._shape)

    def name(self, name: str) -> str:
        return f"{self.prefix}_{name}" if self.prefix else name

    def key(self, table: Table) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, table.name] if self.prefix else table.name)

    @cached_property
    def partitions(self) -> dg.PartitionsDefinition:
        partitions, first = self.dataset.partitions, self.dataset.first_forecastable_day
        start, zone = first.isoformat(), partitions.time_zone
        if partitions.stride == 1 and all(partitions.weekmask):
            return dg.DailyPartitionsDefinition(start, timezone=zone, hour_offset=partitions.hour)
        if partitions.stride == 1:
            weekdays = [day for day in range(7) if partitions.weekmask[day - 1]]
            cron = f"0 0 * * {','.join(map(str, weekdays))}"
        elif partitions.stride == 7:
            cron = f"0 0 * * {first.isoweekday() % 7}"
        elif partitions.months and 12 % partitions.months == 0:
            months = range((first.month - 1) % partitions.months + 1, 13, partitions.months)
            cron = f"0 0 1 {'*' if partitions.months == 1 else ','.join(map(str, months))} *"
        else:
            days = partitions.days(DayRange(first, datetime.now(UTC).date() + _LISTED_AHEAD))
            return dg.StaticPartitionsDefinition([day.isoformat() for day in days])
        return dg.TimeWindowPartitionsDefinition(
            start, "%Y-%m-%d", timezone=zone, cron_schedule=cron
        )

    def run_config(self, **home: Any) -> dict[str, Any]:
        """A run's values for the fields of the home's resource."""
        given = {name: value for name, value in home.items() if value is not None}
        return {"resources": {self.name("home"): {"config": given}}}

    def is_live(self, run: dg.DagsterRun) -> bool:
        """Whether the schedule or `hts run` launched this forecast run."""
        resources: Any = run.run_config.get("resources", {})
        return bool(resources.get(self.name("home"), {}).get("config", {}).get("live"))


def range_tags(days: DayRange) -> dict[str, str]:
    """The documented tags that make one run cover many partitions."""
    return {
        "dagster/asset_partition_range_start": days.first.isoformat(),
        "dagster/asset_partition_range_end": days.last.isoformat(),
    }


def report_link(location: Location) -> dict[str, dg.MetadataValue]:
    """Metadata for a definition. On a materialization it would outlive the address."""
    url = None if location.prefix else os.environ.get(REPORT_URL_VARIABLE)
    return {
        "report": dg.MetadataValue.url(url) if url else dg.MetadataValue.path(location.home.report)
    }
