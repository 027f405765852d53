"""A home that the first release wrote, with that release's own code."""

import subprocess
import sys
from pathlib import Path

import pytest

from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.pipeline.record import live_days
from tests.pipeline.support import as_source, dataset_at, days, during, few, hts, sql
from tests.warehouse.test_format import FORMAT_1

RELEASE = "fcc0d3d"


@pytest.fixture
def released(tmp_path):
    """Runs that release's `hts`."""
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This copy has no git history back to {RELEASE}")
    (code := tmp_path / "code").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
    return lambda *arguments: (
        subprocess.run(
            [sys.executable, "-m", "hts_pipeline", *map(str, arguments)],
            cwd=code,
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout
    )


def test_it_opens_whole_and_runs_on_with_its_record_and_history(released, tmp_path):
    demand = few(days("2023-01-14", "2023-02-02"), ("BANC", "CISO"))
    source = as_source(demand.filter(during(days("2023-01-14", "2023-02-01"))), tmp_path / "source")
    home = ("--home", tmp_path / "home")
    released("run", "--source", source, "--models", "ets", *home)
    daily = "select columns(lambda c: c != 'provisional') from published_daily order by all"
    for asked in (("show", "CISO"), ("sql", daily)):
        assert hts(*asked, *home).stdout == released(*asked, *home)

    def stored():
        names = FORMAT_1.keys() - {"weather"}
        return {name: sql(home[1], f"from {name} order by all") for name in names}

    before = stored()
    as_source(demand, tmp_path / "source")
    assert hts("run", "--models", "ets", *home).returncode == 0
    after = stored()
    for name in ("demand_raw", "demand_clean", "hierarchy_demand", "published_forecasts"):
        kept = before[name].drop("input_key", strict=False)
        assert kept.height
        assert kept.join(after[name], on=kept.columns, how="anti", nulls_equal=True).is_empty()
    assert live_days(dataset_at(home[1])) == set(days("2023-02-01", "2023-02-02"))
    with open_instance(Home.at(home[1])) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True, True]
