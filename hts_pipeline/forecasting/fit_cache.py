"""Fitted models on disk: a disposable cache, keyed by everything that went into the fit."""

from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from joblib import Memory

from hts_pipeline.forecasting.model import Forecaster, Model
from hts_pipeline.forecasting.panel import Panel

_MOST_BYTES = "500M"


def cached_fit(model: Model, history: Panel, horizon: int, folder: Path | None) -> Forecaster:
    """`model.fit`, remembered in `folder`. An entry that cannot be read is fitted again."""
    remembered = Memory(folder, verbose=0).cache(_fit, ignore=["model", "history"])
    return remembered(model, history, horizon, _key(model, history))


def trim(folder: Path) -> None:
    """Forget the fits that were used longest ago."""
    Memory(folder, verbose=0).reduce_size(bytes_limit=_MOST_BYTES)


def _fit(model: Model, history: Panel, horizon: int, key: str) -> Forecaster:
    return model.fit(history, horizon)


def _key(model: Model, history: Panel) -> str:
    """By value. joblib's own hash also sees strides, which depend on what a panel was cut from."""
    described = (_code_version(), model, history.series, history.days, list(history.covariates))
    hasher = sha256(repr(described).encode())
    for values in (history.values, history.trust, *history.covariates.values()):
        hasher.update(values.tobytes())
    return hasher.hexdigest()


@cache
def _code_version() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{sha256(sources).hexdigest()} {version('scikit-learn')}"
