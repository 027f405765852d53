"""A stand-in for EIA on loopback, and files in each of EIA's layouts.

eia = StubEia(httpserver)
eia.publish_files(simulate(days))
eia.publish_api(simulate(later_days))
EiaSource(eia.files_url, cache, eia.api_url, KEY)
"""

import hashlib
import json
import re
import time
from collections import deque

import polars as pl
from werkzeug import Response

from hts_pipeline.sources.sample import balance_csv, balance_tables

KEY = "k3yK3yk3yK3yk3yK3yk3yK3yk3yK3yk3yK3y0123"
WEB_PAGE = "<!doctype html><html><body>Hourly Electric Grid Monitor</body></html>"


def eia_files(demand, columns=42, thousands=False):
    """File name -> bytes, with as many columns as one of EIA's layouts: 42, 44 or 65."""
    files = {}
    for half, table in balance_tables(demand).items():
        fuels = [f"Net Generation (MW) from Fuel {n}" for n in range(columns - table.width)]
        table = table.select(
            pl.exclude("Region"), *(pl.lit(7).alias(fuel) for fuel in fuels), "Region"
        )
        if thousands:
            demands = pl.col("^Demand.*$")
            for _ in range(3):
                table = table.with_columns(demands.str.replace(r"(\d)(\d{3})(,|$)", "$1,$2$3"))
        files[half.file_name] = balance_csv(table)
    return files


def write_files(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, body in files.items():
        (folder / name).write_bytes(body)
    return folder


def api_rows(demand):
    """The API's D and DF rows for this demand."""
    return [
        api_row(f"{hour:%Y-%m-%dT%H}", code, kind, value and f"{value:.10g}")
        for code, hour, *values in demand.select(
            "series_id", "hour_ending", "reported_mw", "operator_forecast_mw"
        ).rows()
        for kind, value in zip(("D", "DF"), values, strict=True)
    ]


def api_row(period, respondent, kind, value):
    return {"period": period, "respondent": respondent, "type": kind, "value": value}


def api_page(rows, total):
    """A reply in the API's envelope, which echoes the key."""
    return json_reply(
        {
            "warnings": [{"warning": "incomplete return"}],
            "response": {"total": total, "frequency": "hourly", "data": rows},
            "request": {"params": {"api_key": KEY}},
        }
    )


def json_reply(content, status=200, headers=None):
    return Response(json.dumps(content), status, headers, content_type="application/json")


def cut_short(body):
    """A reply whose connection closes before its `Content-Length`."""
    return Response(iter([body[: len(body) // 2]]), headers={"Content-Length": str(len(body))})


def stall(request):
    time.sleep(0.3)
    return Response("too late", 503)


class StubEia:
    """Serves `files`, and the API's `rows` and `zone_rows`.

    `file_faults` and `api_faults` hold replies, or functions of the request, that go out first.
    While `outage` is a status, every request gets it.
    With `missing_is_web_page`, an unknown file gets HTML and status 200, as at EIA.
    """

    def __init__(self, server):
        self.files, self.rows, self.zone_rows = {}, [], []
        self.file_faults, self.api_faults = deque(), deque()
        self.missing_is_web_page = False
        self.outage = None
        self.files_url = server.url_for("/sixMonthFiles")
        self.api_url = server.url_for("/v2/electricity/rto/region-data/data/")
        self.file_log, self.api_log = [], []
        server.expect_request(re.compile("/sixMonthFiles/")).respond_with_handler(self._file)
        server.expect_request(re.compile("/v2/")).respond_with_handler(self._api)

    def publish_files(self, demand):
        self.files.update(eia_files(demand))

    def publish_api(self, demand):
        self.rows = api_rows(demand)

    def statuses(self, name):
        """The statuses with which a file was served so far."""
        return [status for asked, status in self.file_log if asked == name]

    def _file(self, request):
        name = request.path.rsplit("/", 1)[1]
        if self.outage:
            reply = Response(WEB_PAGE, self.outage)
        elif name not in self.files:
            reply = Response(WEB_PAGE, 200 if self.missing_is_web_page else 404)
        elif self.file_faults:
            reply = _next_fault(self.file_faults, request)
        else:
            reply = Response(self.files[name], content_type="application/octet-stream")
            reply.set_etag(hashlib.sha256(self.files[name]).hexdigest())
            reply.make_conditional(request)
        self.file_log.append((name, reply.status_code))
        return reply

    def _api(self, request):
        query = request.args
        self.api_log.append(query)
        if self.outage:
            return Response(WEB_PAGE, self.outage)
        if self.api_faults:
            return _next_fault(self.api_faults, request)
        if query.get("api_key") != KEY:
            message = f"An invalid api_key was supplied: {query.get('api_key')}"
            return json_reply({"error": {"code": "API_KEY_INVALID", "message": message}}, 403)
        order = [query[name] for name in sorted(query) if name.endswith("[column]")]
        typed = (row for row in self.rows if row["type"] in query.getlist("facets[type][]"))
        rows = [
            row
            for row in (self.zone_rows if "/region-sub-ba-data/" in request.path else typed)
            if query["start"] <= row["period"] <= query["end"]
        ]
        rows.sort(key=lambda row: [row[column] for column in order])
        offset, length = int(query["offset"]), min(int(query["length"]), 5000)
        return api_page(rows[offset : offset + length], str(len(rows)))


def _next_fault(faults, request):
    fault = faults.popleft()
    return fault if isinstance(fault, Response) else fault(request)
