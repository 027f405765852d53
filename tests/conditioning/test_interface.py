"""Tables in and out, bad input, the command and the manual."""

import copy
import io
import re
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from hts_pipeline.cli.main import app
from hts_pipeline.conditioning import (
    METHODS,
    NegativeBinomial,
    Normal,
    Pmf,
    Poisson,
    Samples,
    condition,
)
from hts_pipeline.errors import InputError

EDGES = [("T", "a"), ("T", "b")]
HEADER = "unique_id,distribution,mean,sd,size\n"
LEAVES = "a,poisson,2,,\nb,nbinom,3,,4\n"
BASE = {"T": Normal(9, 2), "a": Poisson(2), "b": NegativeBinomial(3, 4)}
RESIDUALS = pl.DataFrame(
    {
        "unique_id": list("Tab") * 9,
        "ds": np.arange(27) // 3,
        "error": np.random.default_rng(0).normal(size=27),
    }
)


def table(text):
    return pl.read_csv(text.encode(), try_parse_dates=True)


MIXED = [
    table("unique_id,ds,distribution,mean,sd\nT,2024-01-02,Normal,5,1\nT,2024-01-01,normal,2,1"),
    table("unique_id,ds,k,p\na,2024-01-01,2,0.5\na,2024-01-02,1,1\na,2024-01-01,0,0.5"),
    table("unique_id,ds,value\n" + "b,2024-01-02,3\nb,2024-01-01,1\nb,2024-01-02,4\n" * 2),
]


def test_tables_of_each_kind_are_matched_by_id_and_date():
    summary = condition(MIXED, EDGES).summary()
    base = {
        "b": Samples([[1, 1], [3, 4]]),
        "a": Pmf([[0.5, 0, 0.5], [0, 1, 0]]),
        "T": Normal([2, 5], 1),
    }
    assert_frame_equal(summary.drop("ds"), condition(base, EDGES).summary().drop("slot"))
    assert summary["ds"].to_list() == [date(2024, 1, 1), date(2024, 1, 2)] * 3
    assert summary.columns[2:] == "mean sd q03 q10 q25 q50 q75 q90 q97 ess".split()  # noqa: SIM905
    assert summary["mean"][1] == pytest.approx(4 + 1 / (1 + np.exp(-0.5)))


def test_pandas_in_pandas_out_and_results_go_back_in():
    result = condition([own.to_pandas() for own in MIXED], EDGES, draws=5)
    assert result.summary().iloc[0]["unique_id"] == "T"
    assert condition(result.pmfs(), EDGES).method == "convolution"
    again = condition(result.samples(), EDGES, "project")
    np.testing.assert_allclose(again.mean, result.draws.mean(axis=2))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_the_contract(method):
    base = {"T": Normal(np.array([5.0, 3]), 2), "a": Poisson(0), "b": Pmf(np.array([0.2] * 5))}
    before, state = copy.deepcopy(base), np.random.get_state()[1].copy()  # noqa: NPY002
    options = {"residuals": RESIDUALS} if method in ("t", "bootstrap") else {}
    first, same, other = (
        condition(base, EDGES, method, draws=1_237, particles=1_000, seed=seed, **options)
        for seed in (1, 1, 2)
    )
    assert first.draws.shape == (3, 2, 1_237)
    np.testing.assert_allclose(first.draws[0], first.draws[1:].sum(axis=0))
    np.testing.assert_allclose(first.mean[0], first.mean[1:].sum(axis=0))
    np.testing.assert_allclose(first.draws.mean(axis=2), first.mean, atol=0.2)
    assert (np.diff(first.quantiles) >= 0).all()
    assert np.array_equal(first.draws, same.draws)
    assert not np.array_equal(first.draws, other.draws)
    assert repr(base) == repr(before)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + LEAVES, "Missing from the distributions: 'T'"),
        (HEADER + LEAVES + "T,poisson,1,,\nT,poisson,2,,", "Duplicate rows .* 'T'"),
        (HEADER + LEAVES + "X,poisson,1,,", "not in the hierarchy: 'X'"),
        (HEADER + LEAVES + "T,gamma,1,,", "Unknown distribution 'gamma'"),
        (HEADER + LEAVES + "T,normal,1,,", "sd is missing: 'T'"),
        (HEADER + LEAVES + "T,normal,1,-1,", "sd is negative .*'T'"),
        (HEADER + LEAVES + "T,normal,,1,", "mean is missing .*'T'"),
        (HEADER + LEAVES + "T,poisson,-1,,", "mean of a count .*'T'"),
        (HEADER + LEAVES + "T,nbinom,1,,0", "size is missing or too small: 'T'"),
        (HEADER + LEAVES + "T,nbinom,1,,", "size is missing or too small: 'T'"),
        (HEADER + LEAVES + "T,nbinom,9,2,", "square root of its mean: 'T'"),
        ("unique_id,mean\nT,1", "need a column 'distribution'"),
        ("id,distribution,mean\nT,poisson,1", "No column 'unique_id'"),
        ("unique_id,value,probability\nT,1,0.5", "do not sum to 1: 'T'"),
        ("unique_id,value,probability\nT,1.5,1", "whole values .*'T'"),
        ("unique_id,value,probability\nT,1,0.5\nT,1,0.5", "repeats a value: 'T'"),
        ("unique_id,value,chance\nT,1,0.5\nT,2,0.5", "cannot have the column 'chance'"),
        ("unique_id,value\nT,1", "One sample"),
        ("unique_id,value\nT,1\nT,", "sample is empty .*'T'"),
        ("unique_id,sample,value\nT,1,3\nT,1,4", "repeats its number: 'T'"),
    ],
)
def test_bad_tables_are_named(text, message):
    with pytest.raises(InputError, match=message):
        condition(table(text), EDGES)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"method": "mint"}, "Unknown method"),
        ({}, {"method": "t"}, "needs residuals or dof"),
        ({}, {"method": "bootstrap", "residuals": RESIDUALS, "keep_sd": True}, "to keep sds"),
        ({}, {"dof": 2}, "over 2"),
        ({}, {"draws": -1}, "draws must be"),
        ({}, {"quantiles": [5, 95]}, "between 0 and 1"),
        ({}, {"nonnegative": True}, "for project and bootstrap"),
        ({}, {"method": "bootstrap", "residuals": RESIDUALS[::3]}, "No residuals for 'a', 'b'"),
        ({"T": Poisson(9)}, {"residuals": RESIDUALS}, "only normal forecasts"),
        ({"T": Poisson(9)}, {"method": "tdcond"}, "totals that are normal, unlike 'T'"),
        ({"a": Normal(2, 1)}, {"method": "convolution"}, "counts, unlike 'a'; use one of buis"),
        ({"a": Normal(2, 1)}, {"residuals": RESIDUALS.with_columns(error="ds")}, "independent"),
        ({"a": Poisson([1, 2]), "b": Poisson([1, 2, 3])}, {}, "'a' has fewer slots"),
        ({"a": 3.0}, {}, "'a' is not a Normal"),
    ],
)
def test_bad_options_are_named(changes, options, message):
    with pytest.raises(InputError, match=message):
        condition(BASE | changes, EDGES, **options)


COVARIANCE = table("unique_id,T,a,b\nT,4,0,0\na,0,1,0\nb,0,0,1")


def test_a_replaced_sd_is_told_and_a_known_value_stays():
    base = {"T": Normal(10, [0, 5, 10]), "a": Normal(4, 1), "b": Normal(3, 1)}
    result = condition(base, EDGES, covariance=COVARIANCE)
    np.testing.assert_allclose(result.mean[0], [10, 7 + 3 * 2 / 6, 7 + 3 * 2 / 18])
    assert re.search("sd of 'T' is replaced from the covariance.* 5 becomes 2.*keep", repr(result))


def test_input_that_goes_unused_is_told():
    assert (
        "from the covariance for 'a', 'b'" in condition(BASE, EDGES, covariance=COVARIANCE).notes[0]
    )
    notes = condition(BASE, EDGES, "bootstrap", residuals=RESIDUALS).notes
    assert "Only the means of 'a', 'b' are used" in notes


@pytest.mark.parametrize(("time", "told"), [(8, True), (9, False)])
def test_residuals_from_the_times_forecast_are_told(time, told):
    base = table("unique_id,distribution,mean\nT,normal,9\na,normal,2\nb,normal,3")
    assert bool(condition(base.with_columns(ds=time), EDGES, residuals=RESIDUALS).notes) == told


def test_a_negative_binomial_by_its_sd():
    rows = f"T,normal,9,2,\na,nbinom,2,{2**0.5},\nb,nbinom,3,{(3 + 9 / 4) ** 0.5},"
    np.testing.assert_allclose(
        condition(table(HEADER + rows), EDGES).mean, condition(BASE, EDGES).mean
    )


def test_ids_that_are_numbers():
    result = condition({1: Normal(1, 0), 2: Poisson(1), 3: Poisson(3)}, [(1, 2), (1, 3)])
    np.testing.assert_allclose(result.pmf(2), [0.75, 0.25])


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("parent,child\nT,a\nT,b\n")
    Path("base.csv").write_text(
        "Unique_ID;Distribution;Mean;SD;Size\nb;nbinom;3,0;;4\nT;normal;9;2;\na;poisson;2;;\n"
    )
    line = "condition base.csv --hierarchy edges.csv --quantiles 0.025,0.5 --draws 7"
    ran = CliRunner().invoke(app, f"{line} --draws-out draws.csv --pmfs-out pmfs.parquet")
    assert ran.exit_code == 0, ran.exception
    summary = pl.read_csv(io.StringIO(ran.stdout))
    assert summary.columns == ["unique_id", "mean", "sd", "q2.5", "q50", "ess"]
    np.testing.assert_allclose(summary["mean"], condition(BASE, EDGES).mean[:, 0])
    assert "Method: convolution (exact)" in ran.stderr
    assert pl.read_csv("draws.csv").height == 21
    assert pl.read_parquet("pmfs.parquet")["probability"].sum() == pytest.approx(3)


def test_samples_of_several_days_are_not_pooled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("parent,child\nT,a\nT,b\n")
    rows = [f"{name},2024-01-0{day},{n}\n" for name in "Tab" for day in (1, 2) for n in (0, 1)]
    Path("samples.csv").write_text("unique_id,date,value\n" + "".join(rows))
    line = "condition samples.csv --hierarchy edges.csv"
    assert "--time-col" in str(CliRunner().invoke(app, line).exception)
    assert len(CliRunner().invoke(app, f"{line} --time-col date").stdout.splitlines()) == 7


def test_the_manual_runs():
    manual = (Path(__file__).parents[2] / "docs" / "conditioning.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        exec(example, {})
