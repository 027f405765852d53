"""Small tables, random structures, and dense solutions written straight from the formulas."""

import numpy as np
import polars as pl

from hts_pipeline import from_edges, from_keys

PAIR = [("T", "A"), ("T", "B")]
RAGGED = [("T", "P"), ("T", "c"), ("P", "a"), ("P", "b")]
R1, R2, R3 = np.array([[1, 1, 1, -1], [1, 1, -1, 1], [1, -1, 1, 1]], dtype=float)


def table(ids, values, times=None, name="m", **constants):
    """A long frame from one value, or one row of values, for each id."""
    values = np.array(values, dtype=float).reshape(len(ids), -1)
    times = range(1, values.shape[1] + 1) if times is None else times
    return pl.DataFrame(
        {
            "unique_id": [one for one in ids for _ in times],
            "ds": list(times) * len(ids),
            name: pl.Series(values.ravel(), nan_to_null=True),
        }
    ).with_columns(**{key: pl.lit(value) for key, value in constants.items()})


def random_edges(rng, nodes=12):
    """A ragged tree, only children included, at least two levels deep."""
    edges = [("n0", "n1"), ("n1", "n2"), ("n1", "n3")]
    return edges + [(f"n{rng.integers(node)}", f"n{node}") for node in range(4, nodes)]


def random_tree(rng, nodes=12):
    return from_edges(random_edges(rng, nodes))


def random_groups(rng):
    keys = {name: rng.integers(3, size=14) for name in "abc"}
    return from_keys(pl.DataFrame(keys), "a/b*c")


def random_past(rng, hierarchy, times=80):
    """Positive, coherent history, and correlated forecasts of it that do not add up."""
    history = hierarchy.aggregate(rng.uniform(1, 10, (hierarchy.n_leaves, times)))
    noise = rng.normal(size=history.shape) + rng.normal(size=times)
    return history, history + noise * rng.uniform(0.3, 2, (hierarchy.n_nodes, 1))


def gls(summing, covariance, base):
    weighted = np.linalg.solve(covariance, summing).T
    return summing @ np.linalg.solve(weighted @ summing, weighted @ base)


def shrunk(residuals):
    times = residuals.shape[1]
    sample = residuals @ residuals.T / times
    scaled = residuals / np.sqrt(np.diag(sample))[:, None]
    products = scaled[:, None, :] * scaled[None, :, :]
    apart = ~np.eye(len(sample), dtype=bool)
    noise = (products.var(axis=2, ddof=1) / times)[apart].sum()
    intensity = min(1.0, noise / (products.mean(axis=2)[apart] ** 2).sum())
    return intensity * np.diag(np.diag(sample)) + (1 - intensity) * sample


def dense_covariance(method, summing, residuals):
    return {
        "ols": lambda: np.eye(len(summing)),
        "wls_struct": lambda: np.diag(summing.sum(axis=1)),
        "wls_var": lambda: np.diag((residuals**2).mean(axis=1)),
        "mint_sample": lambda: residuals @ residuals.T / residuals.shape[1],
        "mint_shrink": lambda: shrunk(residuals),
        "mint_custom": lambda: np.cov(residuals),
    }[method]()
