"""The table that the user asked for: its quantiles, by period, by grain or over a lead time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import polars as pl

from hts_pipeline.autoforecast.grains import Calendar, sum_periods
from hts_pipeline.autoforecast.outlook import Outlook, beside
from hts_pipeline.autoforecast.request import Request
from hts_pipeline.errors import InputError
from hts_pipeline.quantiles import QUANTILES, named_quantiles, probability


@dataclass(frozen=True)
class Readout:
    levels: Mapping[str, float]
    lead_time: int | None
    service_level: float | None

    @classmethod
    def of(
        cls,
        request: Request,
        quantiles: str | Iterable[float] | None,
        lead_time: int | None,
        service_level: float | str | None,
    ) -> "Readout":
        """From the arguments of `forecast`, which describes them, once they are checked."""
        levels = QUANTILES if quantiles is None else named_quantiles(quantiles)
        if clashing := levels.keys() & {request.time, *request.keys}:
            raise InputError(f"Rename column {clashing.pop()!r}: the result has one of that name.")
        if lead_time is None and service_level is not None:
            raise InputError("--service-level needs --lead-time: the periods that stock must last.")
        if lead_time is not None and not (
            isinstance(lead_time, Integral) and 1 <= lead_time <= request.horizon
        ):
            raise InputError(
                f"The lead time must be a whole number from 1 to the horizon, {request.horizon:,}."
            )
        return cls(levels, lead_time, None if service_level is None else probability(service_level))

    def table(
        self, outlook: Outlook, calendar: Calendar | None, notify: Callable[[str], None]
    ) -> pl.DataFrame:
        """The result's `forecasts`, from the `outlook` at the data's own grain."""
        count, asked = outlook.paths.shape[2], (*self.levels.values(), self.service_level or 0.5)
        if far := [x for x in asked if min(x, 1 - x) * (count + 1) < 1]:
            notify(
                f"{count} paths do not reach the quantile {far[-1]:g}, so the outermost stands in."
            )
        if self.lead_time:
            return self._over_lead_time(outlook, self.lead_time, notify)
        if calendar is None:
            return outlook.table(notify, self.levels)
        *coarser, own = (future := calendar.future).grains
        points, sums = future.aggregate(outlook.point), sum_periods(future, outlook.paths)
        outlooks = {own: outlook}
        for grain in reversed(coarser):
            times = future.starts[grain].alias(outlook.times.name)
            outlooks[grain] = replace(outlook, times=times, point=points[grain], paths=sums[grain])
        tables = {grain: one.table(notify, self.levels) for grain, one in outlooks.items()}
        return by_grain(tables, tables[own].get_column_index(outlook.times.name))

    def _over_lead_time(
        self, outlook: Outlook, periods: int, notify: Callable[[str], None]
    ) -> pl.DataFrame:
        times, demand = outlook.times, outlook.over(periods)
        notify(f"Each row is the sum over the lead time, from {times[0]} to {times[periods - 1]}.")
        table = demand.table(notify, self.levels)
        if self.service_level is None:
            return table
        stock = demand.table(lambda message: None, named_quantiles(self.service_level))[:, -1]
        safety = stock - table["forecast"]
        return beside(table, [stock.alias("order_up_to"), safety.alias("safety_stock")])


def by_grain(tables: Mapping[str, pl.DataFrame], position: int) -> pl.DataFrame:
    """Each grain's table in turn, with a column `grain` at `position`."""
    return pl.concat(
        table.insert_column(position, pl.lit(grain).alias("grain"))
        for grain, table in tables.items()
    )
