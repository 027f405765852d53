"""The fitted responses, on simulated series whose true response is a U."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from hts_pipeline import forecast
from tests.autoforecast.samples import hide_from
from tests.report.support import opened, traces

DAYS = pl.date_range(date(2023, 1, 2), date(2023, 6, 30), eager=True)
HOURS = pl.datetime_range(
    datetime(2023, 10, 2), datetime(2023, 11, 12), "1h", time_zone="US/Central", eager=True
)


@pytest.mark.parametrize(
    "times",
    [HOURS, DAYS.filter(DAYS.dt.weekday() < 6)],
    ids=["six weeks of hours over a change of clocks", "working days"],
)
def test_a_u_is_drawn_as_a_u(page, tmp_path, times):
    random = np.random.default_rng(0)
    heat = random.uniform(8, 28, 366)[times.dt.ordinal_day()]
    y = random.normal(200 + (heat - 18) ** 2, 2)
    data = hide_from(pl.DataFrame({"ds": times, "y": y, "heat": heat}), times[-2])
    forecast(data, 2, covariates="heat", models="naive", report=tmp_path / "u.html")
    with opened(page, tmp_path / "u.html"):
        fit = traces(page, "response-chart")["Fitted response"]
    assert (fit["x"][0], fit["x"][-1]) == pytest.approx((heat.min(), heat.max()), abs=0.5)
    assert fit["y"] == pytest.approx(200 + (np.array(fit["x"]) - 18) ** 2, abs=12)
