"""Models that let a test see, and hold up, the process that fits them."""

import os
from dataclasses import dataclass
from pathlib import Path

from hts_pipeline.forecasting.ets import Ets
from tests.deployment.support import eventually


@dataclass(frozen=True)
class Watched(Ets):
    """Signs each fit in a folder, as `DAY_PID`, and waits while a file `hold` is there."""

    folder: str = ""

    def fit_days(self, history, horizon):
        Path(self.folder, f"{history.days.last}_{os.getpid()}").touch()
        eventually(lambda: not Path(self.folder, "hold").exists())
        return super().fit_days(history, horizon)


@dataclass(frozen=True)
class Broken(Ets):
    def fit_days(self, history, horizon):
        raise ArithmeticError("no optimum")


def fits_begun(folder):
    """(day, pid) for each."""
    return [(file.name[:10], int(file.name[11:])) for file in folder.glob("*_*")]
