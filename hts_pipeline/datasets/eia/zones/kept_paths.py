"""The authorities' sample paths, kept from publishing until the same run splits them by zone."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from os import SEEK_END
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.grid.zones import FIRST_ZONE_DAY, PARENT, known_zones

if TYPE_CHECKING:
    from hts_pipeline.pipeline.rows import ForecastBlock
    from hts_pipeline.pipeline.sampling import Paths

# A day takes about 1.5 MB, and 0.1 s to draw again.
_MOST_DAYS = 1100
_Taken = tuple[int, list[str], Floats]


class KeptPaths:
    """A `PathConsumer` that spills paths to an unnamed temporary file, which a kill cannot leak."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._parents = folder, set(known_zones().select(PARENT).to_series())
        self._places: dict[tuple[date, int], tuple[list[str], int]] = {}

    def take(self, block: "ForecastBlock", paths: "Paths") -> _Taken:
        ids = [name for name in paths.hierarchy.ids if name in self._parents]
        return block.key, ids, paths.values[paths.hierarchy.rows(ids)]

    def commit(self, days: Sequence[date], taken: Sequence[_Taken]) -> None:
        with suppress(OSError):  # They can be drawn again.
            for day, (key, ids, values) in zip(days, taken, strict=True):
                if ids and day >= FIRST_ZONE_DAY and len(self._places) < _MOST_DAYS:
                    place = self._file.seek(0, SEEK_END)
                    np.save(self._file, values)
                    self._places[day, key] = ids, place

    def get(self, day: date, key: int) -> dict[str, Floats]:
        """By authority, the (horizon, paths) of the forecast from `day` with that input `key`."""
        if (day, key) not in self._places:
            return {}
        ids, place = self._places[day, key]
        self._file.seek(place)
        return dict(zip(ids, np.load(self._file), strict=True))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
