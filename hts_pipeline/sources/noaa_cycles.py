"""Which of NOAA's runs a forecast reads. A run is named by its cycle, the hour that it starts."""

from datetime import UTC, date, datetime, time

from hts_pipeline.days import DAY, HOUR

FIRST_RUN = datetime(2018, 11, 7, tzinfo=UTC)
# A bulletin has been seen to take 62 to 75 minutes.
PUBLICATION_DELAY = 2 * HOUR
# A run starts 4 to 6 hours ahead, so the hours before that come from the two days before.
DAYS_READ = 3

# NOAA runs every hour, but the archive keeps only these. Live forecasts read the same ones, so
# that a model meets what it was trained on.
_HOURS_SINCE = {
    date.min: (0, 7, 12, 19),
    date(2020, 2, 25): (1, 7, 13, 19),
    date(2026, 5, 5): (0, 6, 12, 18),
}


def cycles_to(moment: datetime) -> list[datetime]:
    """Those of the 24 hours that end at a moment, newest first."""
    today = moment.astimezone(UTC).date()
    cycles = (
        datetime.combine(day, time(hour), UTC)
        for day in (today, today - DAY)
        for hour in reversed(_HOURS_SINCE[max(since for since in _HOURS_SINCE if since <= day)])
    )
    return [cycle for cycle in cycles if moment - DAY < cycle <= moment]


def due_cycles(issue: datetime) -> list[datetime]:
    """The newest cycle that is out at an issue time, and at that time on the days before."""
    return [cycles_to(issue - PUBLICATION_DELAY - back * DAY)[0] for back in range(DAYS_READ)]
