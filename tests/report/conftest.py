import polars as pl
import pytest

from hts_pipeline.home import Home
from hts_pipeline.summaries.report import write_report
from tests.pipeline.support import altered, as_source, build, days, during, few
from tests.report.support import ABSURD_HOUR, SCORED


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    demand = few(days("2023-01-20", "2023-03-31"), ("BANC", "CISO", "ERCO", "PJM"))
    absurd = (pl.col("series_id") == "CISO") & (pl.col("hour_ending") == ABSURD_HOUR)
    demand = altered(altered(demand, absurd, 2e9), during(days("2023-03-11"), "BANC"), None)
    return as_source(demand, tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def built(source, tmp_path_factory):
    """A home with a gap and an absurd value, backfilled over a clock change. Tests only read it."""
    folder = tmp_path_factory.mktemp("built")
    build(folder, source, SCORED)
    return folder


@pytest.fixture(scope="session")
def report(built, tmp_path_factory):
    return write_report(Home.at(built), tmp_path_factory.mktemp("page") / "report.html")
