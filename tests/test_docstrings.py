"""Every public function and class describes its parameters, and has an example that runs."""

import doctest
import inspect
import re
from datetime import date

import numpy as np
import polars as pl
import pytest

import hts_pipeline as hts
from hts_pipeline.sources.retail_sample import simulate_sales
from tests.manual import ROOT, follow, forbid_network

PUBLIC = {
    name: member
    for name in hts.__all__
    if callable(member := getattr(hts, name))
    and not (inspect.isclass(member) and issubclass(member, Exception))
} | {"simulate_sales": simulate_sales}
# Users get these from a function, and never call their constructors.
RESULTS = {"Conditioned", "Forecast", "Hierarchy", "Posterior"}
# The tutorial that makes each of the homes that the examples read.
HOMES = {'"grid"': "grid", '"shop"': "sales"}


def section(member, title):
    found = re.search(rf"^{title}:\n((?:    .*\n|\n)+)", inspect.getdoc(member) + "\n", re.M)
    return found[1] if found else ""


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - RESULTS))
def test_every_parameter_and_the_result_are_described(name):
    member = PUBLIC[name]
    entries = section(member, "Attributes" if inspect.isclass(member) else "Args")
    described = re.findall(r"^    (\w+): \S", entries, re.M)
    assert described == list(inspect.signature(member).parameters)
    assert inspect.isclass(member) or section(member, "Returns").strip()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_prints_what_it_shows(name, tmp_path, tmp_path_factory, monkeypatch):
    text = section(PUBLIC[name], "Examples")
    tutorial = next((page for home, page in HOMES.items() if f"home={home}" in text), None)
    monkeypatch.chdir(follow(tutorial, tmp_path_factory).folder if tutorial else tmp_path)
    forbid_network(monkeypatch)
    names = {"hts": hts, "np": np, "pl": pl, "date": date}
    session = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert any(example.want for example in session.examples)
    assert not doctest.DocTestRunner(verbose=False).run(session).failed


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"^::: \S+\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert set(hts.__all__) - set(listed) == set()
