import io
import re
import shlex

import polars as pl
from typer.testing import CliRunner

from hts_pipeline.cli.main import app
from tests.autoforecast.samples import assert_adds_up, months, shops


def hts(line):
    result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def test_forecasts_go_to_stdout_and_the_comparison_to_stderr(tmp_path):
    shops(months(36)).rename({"y": "Sales "}).write_csv(tmp_path / "in.csv", separator=";")
    result = hts(f"hts forecast {tmp_path}/in.csv --value sales --horizon 2 --levels area/shop")
    forecasts = pl.read_csv(io.StringIO(result.stdout))
    assert forecasts.height == 12
    assert_adds_up(forecasts)
    assert "mint_shrink" in result.stderr
    assert len(re.findall(r"\d\*", result.stderr)) == 1
