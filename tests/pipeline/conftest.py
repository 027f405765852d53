import shutil

import pytest

from tests.pipeline.support import as_source, build, days, few

SOURCE_DAYS = days("2023-01-02", "2023-03-31")
SCORED = days("2023-03-05", "2023-03-15")


@pytest.fixture(scope="session")
def demand():
    return few(SOURCE_DAYS, dirt=True)


@pytest.fixture(scope="session")
def source(demand, tmp_path_factory):
    return as_source(demand, tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="session")
def built(source, tmp_path_factory):
    """A home backfilled over a clock change. Tests only read it."""
    folder = tmp_path_factory.mktemp("built")
    build(folder, source, SCORED)
    return folder


@pytest.fixture
def home(built, tmp_path):
    """A copy of that home to change."""
    return shutil.copytree(built, tmp_path / "a home é* 100%")
