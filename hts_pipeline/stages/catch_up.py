"""Which days one tick of the schedule asks for."""

from datetime import date

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.home import Home
from hts_pipeline.settings import Settings
from hts_pipeline.stages.ingest import REVISION_DAYS, open_source
from hts_pipeline.stages.record import live_days
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import FORECAST_METRICS

# A first tick continues a backfill that ended this recently, and otherwise starts afresh.
_LONGEST_FIRST_GAP = 90 * DAY


def days_due(home: Home, settings: Settings) -> DayRange:
    """From the oldest day missed to the source's newest complete day."""
    newest = open_source(home, settings).newest_day()
    store = Store(home.tables)
    scored = {day for day in store.keys(FORECAST_METRICS) if day <= newest}
    last_scored = max(scored, default=date.min)
    if live := live_days(store):
        # Looking a little further back finds the days that EIA published out of order.
        since = max(min(live), max(live) - REVISION_DAYS * DAY)
    else:
        since = last_scored if newest - last_scored <= _LONGEST_FIRST_GAP else newest
    missed = (day for day in DayRange(min(since, newest), newest) if day not in scored)
    return DayRange(next(missed, newest), newest)
