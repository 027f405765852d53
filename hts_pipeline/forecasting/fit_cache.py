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
    return Memory(folder, verbose=0).cache(_fit)(model, history, horizon, _code_version())


def trim(folder: Path) -> None:
    """Forget the fits that were used longest ago."""
    Memory(folder, verbose=0).reduce_size(bytes_limit=_MOST_BYTES)


def _fit(model: Model, history: Panel, horizon: int, code_version: str) -> Forecaster:
    return model.fit(history, horizon)


@cache
def _code_version() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{sha256(sources).hexdigest()} {version('scikit-learn')}"
