"""Where local calendar days fall among a forecast's leads."""

from datetime import date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

from hts_pipeline.days import DAY, HOUR, end_of


@lru_cache(maxsize=4096)
def whole_local_days(day: date, time_zone: str, horizon: int) -> dict[date, slice]:
    """The leads of each local day that the forecast from the end of `day` covers whole."""

    def hours_to_midnight(local_day: date) -> int:
        return (datetime.combine(local_day, time(), ZoneInfo(time_zone)) - end_of(day)) // HOUR

    candidates = (day + offset * DAY for offset in range(horizon // 24 + 3))
    spans = {one: slice(hours_to_midnight(one), hours_to_midnight(one + DAY)) for one in candidates}
    return {one: span for one, span in spans.items() if span.start >= 0 and span.stop <= horizon}
