"""What is known of each period besides the series' value."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats

YEAR = 365.25


@dataclass(frozen=True)
class Inputs:
    """Consecutive periods.

    Attributes:
        clock: Days since 1970 on the local wall clock, or the periods' numbers.
        covariates: Each is NaN where unknown.
        holidays: (kinds, periods). The first kind is a day off, which is treated as a Sunday.
    """

    clock: Floats
    covariates: Mapping[str, Floats]
    holidays: Floats

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self, span: slice) -> "Inputs":
        covariates = {name: values[span] for name, values in self.covariates.items()}
        return Inputs(self.clock[span], covariates, self.holidays[:, span])

    def known(self, values: Floats) -> Bools:
        """The periods that have a value and every covariate."""
        return np.isfinite(sum(self.covariates.values(), values))

    def then(self, later: "Inputs") -> "Inputs":
        return Inputs(
            np.append(self.clock, later.clock),
            {name: np.append(x, later.covariates[name]) for name, x in self.covariates.items()},
            np.hstack([self.holidays, later.holidays]),
        )


def clock_of(times: pl.Series) -> Floats:
    """Dates and times as days since 1970 on their own wall clock; numbers as they are."""
    if times.dtype == pl.Datetime:
        return times.dt.replace_time_zone(None).dt.epoch("us").to_numpy() / 86_400e6
    return times.to_physical().to_numpy().astype(np.float64)
