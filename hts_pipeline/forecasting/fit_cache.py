"""Fitted models on disk: a disposable cache, keyed by everything that went into the fit.

Only the process that hands out the work touches it, since workers may be on other machines.
"""

import gzip
import zlib
from hashlib import sha256
from pathlib import Path

import numpy as np

from hts_pipeline.forecasting.code_version import code_version
from hts_pipeline.forecasting.model import Model
from hts_pipeline.forecasting.panel import Panel

_MOST_BYTES = 500 * 2**20
# A daily run reads its own day and the 35 before it again. Revisions to them hardly move a fit
# that has ten times as many.
REVISABLE_DAYS, _LEAST_DAYS_TO_OUTLAST_REVISIONS = 36, 360


def entry(folder: Path, model: Model, history: Panel, horizon: int) -> Path:
    """The file for this fit. Arrays count by value, whatever they were cut from.

    The second half of its name stands for the newest values, which a revision may change.
    """
    per_day, length = history.frequency.per_day, history.values.shape[1]
    is_long = per_day > 1 and length >= _LEAST_DAYS_TO_OUTLAST_REVISIONS * per_day
    settled = length - is_long * REVISABLE_DAYS * per_day
    vintages, hierarchy = history.vintages, history.hierarchy
    series = (hierarchy.ids, history.time_zones, history.holidays, [*history.covariates, *vintages])
    steps = (history.frequency, history.start, history.stop, horizon)
    hasher = sha256(repr((code_version(), model, series, steps)).encode())
    # A total's weather is weighted by its children's values, so it is revised with them. Weather
    # for a day that had none is no revision.
    newest_vintages = [vintage[:, settled // per_day :] for vintage in vintages.values()]
    for values in (
        hierarchy.aggregation.indices,
        history.values[:, :settled],
        history.trust[:, :settled],
        *history.covariates.values(),
        *(vintage[:, : settled // per_day] for vintage in vintages.values()),
        *map(np.isnan, newest_vintages),
        *([] if history.guidance is None else [history.guidance]),
    ):
        hasher.update(values.tobytes())
    revisable = (history.values[:, settled:], history.trust[:, settled:], *newest_vintages)
    newest = sha256(b"".join(values.tobytes() for values in revisable))
    return folder / f"{hasher.hexdigest()}_{newest.hexdigest()[:32]}.gz"


def load_unrevised(file: Path) -> bytes | None:
    """The fit last used of those that differ from this `entry` only in their newest values."""
    alike = file.parent.glob(f"{file.name.partition('_')[0]}_*.gz")
    return load(max(alike, key=lambda one: one.stat().st_mtime, default=file))


def load(file: Path, touch: bool = True) -> bytes | None:
    """The pickled fit, unless it is absent or damaged. `touch` marks it as lately used."""
    try:
        fit = gzip.decompress(file.read_bytes())
        if touch:
            file.touch()
    except (OSError, EOFError, zlib.error):
        return None
    return fit or None


def save(file: Path, fit: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Weights hardly compress. The format is for its checksum, which also exposes a cut-off write.
    file.write_bytes(gzip.compress(fit, compresslevel=0))


def trim(folder: Path) -> None:
    """Forget the fits that were used longest ago."""
    total = 0
    for file in sorted(folder.glob("*.gz"), key=lambda file: -file.stat().st_mtime):
        total += file.stat().st_size
        if total > _MOST_BYTES:
            file.unlink()
