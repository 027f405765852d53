"""Where a home can be, and what it may be installed with."""

import tomllib
from pathlib import Path

import pytest

from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance


@pytest.mark.parametrize("folder", ["s3://forecasts/hts", Path("gs://a"), "a[1]", "a|b", "a\tb"])
def test_a_place_that_cannot_hold_a_home_is_refused(folder):
    with pytest.raises(InputError, match="with --home or HTS_HOME"):
        Home.at(folder)


@pytest.mark.parametrize("name", ["a%20b", "a?b"])
def test_a_path_that_dagster_would_misread_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Give another with --home"):
        open_instance(Home.at(tmp_path / name))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_known_breaks_have_upper_bounds():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert project["requires-python"].endswith("<3.15")
    assert "httpx>=0.28,<1" in project["dependencies"]
