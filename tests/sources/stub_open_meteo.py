"""A stand-in for Open-Meteo's previous-runs API on loopback."""

from collections import deque
from datetime import date, datetime, timedelta

from tests.sources.stub_eia import json_reply


def temperature(latitude, hour, age):
    """Differs by place, hour and age, so that a test can tell which value it was given."""
    return latitude / 2 + hour.hour / 10 + hour.day / 100 - 3 * age


class StubOpenMeteo:
    """`faults` holds replies that go out first; None in it lets one request through."""

    def __init__(self, server):
        self.url = server.url_for("/v1/forecast")
        self.temperature = temperature
        self.faults = deque()
        self.log = []
        server.expect_request("/v1/forecast").respond_with_handler(self._reply)

    def _reply(self, request):
        query = request.args
        self.log.append(query)
        if self.faults and (fault := self.faults.popleft()) is not None:
            return fault
        first, last = (datetime.fromisoformat(query[end]) for end in ("start_date", "end_date"))
        if first.year < 2016 or last.date() > date.today() + timedelta(days=16):
            return json_reply({"error": True, "reason": "Date is out of allowed range"}, 400)
        hours = [first + timedelta(hours=n) for n in range(24 * ((last - first).days + 1))]
        # Every choice but GFS alone has another model for the newest runs.
        other = {1: 0 if query.get("models") == "gfs_global" else 0.5}

        def value(latitude, hour, age):
            degrees = self.temperature(latitude, hour, age)
            return degrees and degrees + other.get(age, 0)

        locations = [
            {
                "latitude": round(latitude),
                "hourly": {"time": [f"{hour:%Y-%m-%dT%H:%M}" for hour in hours]}
                | {
                    name: [value(latitude, hour, int(name[-1])) for hour in hours]
                    for name in query["hourly"].split(",")
                },
            }
            for latitude in map(float, query["latitude"].split(","))
        ]
        return json_reply(locations if len(locations) > 1 else locations[0])
