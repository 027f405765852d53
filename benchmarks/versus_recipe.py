"""A year's `hts backfill` beside the tuned recipe, in one run: time, and the error on tomorrow.

    python -m benchmarks.versus_recipe --work NEW_FOLDER [--start 2019-03-01 --end 2019-03-10]

The recipe is MLForecast with LightGBM on every core, then hierarchicalforecast. It needs the
`bench` extra. Both sides read demand and the calendar alone, forecast 72 hours from each 00:00 UTC
without zones, and refit at each quarter's end. Both first do the days before the range, untimed,
so each starts with a fit and a record of errors.

Ours is the whole command: it also reads and cleans the files, runs three models and three methods,
and makes intervals, scores, tables and the report. The recipe is handed our cleaned history in
memory, and makes point forecasts. Its imports are not timed.
"""

from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from pathlib import Path

import holidays
import numpy as np
import pandas as pd
import polars as pl
import typer
from hierarchicalforecast.methods import MinTrace
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean
from mlforecast.target_transforms import Differences

from benchmarks.accuracy import tomorrows_rows
from benchmarks.measure import timed
from benchmarks.versus_release import CHECKOUT, backfill
from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DAY, DayRange, start_of
from hts_pipeline.grid.regions import FIRST_DAY, LEVELS
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_panel
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import remember

HORIZON = 72
_WEEKS = 4  # How far back the features reach.


@dataclass(frozen=True)
class Tuning:
    """The recipe's settings, chosen on a sample of 2022's origins."""

    lags: tuple[int, ...] = (1, 2, 3, 6, 7, 14)
    """In days, as are the windows."""
    windows: tuple[int, ...] = (2, 3, 6, 13, 27)
    last_hours: tuple[int, ...] = (1, 2, 4, 8)
    """The hours before each day whose changes all of its hours see."""
    training_days: int = 2555
    training_rows: int = 300_000
    trees: int = 300
    leaves: int = 63
    learning_rate: float = 0.08
    objective: str = "huber"
    method: str = "mint_shrink"
    error_days: int = 112


class Recipe:
    """One global, recursive model of day-on-day changes in log demand.

    Each hour of the day is a daily series, so 72 hours take three steps. That is both quicker and
    more accurate than 72 steps of an hour. Times are hours since `FIRST_DAY` began, and an origin
    is the first hour that is not yet known.
    """

    def __init__(self, run: Run, tuning: Tuning) -> None:
        self.run, self.tuning = run, tuning
        panel = read_panel(run, DayRange(FIRST_DAY, run.days.last))
        self.demand, self.is_measured = panel.values, panel.trust > 0.9
        # MLForecast takes no gaps. Filled hours are never a target.
        logs = pd.DataFrame(np.log(self.demand.clip(1)).T).ffill().bfill()
        self.logs = np.ascontiguousarray(logs.to_numpy(np.float32).T)
        self.zones, self.zone = np.unique(run.nodes["time_zone"].to_numpy(), return_inverse=True)
        self.calendar = _calendar(self.zones, self.demand.shape[1] + HORIZON)
        self.fits: dict[int, tuple[MLForecast, Floats]] = {}
        self.base: dict[int, Floats] = {}
        self.reconciled: dict[int, Floats] = {}

    def backfill(self, days: DayRange) -> None:
        self.forecast(days)
        self.reconciled = {origin: self.reconcile(origin) for origin in map(_origin, days)}

    def forecast(self, days: DayRange) -> None:
        for fitted, served in groupby(days, _last_quarter_end):
            if (stop := _origin(fitted)) not in self.fits:
                self.fits[stop] = self.fit(stop)
            origins = [_origin(day) for day in served]
            made = self.predict(*self.fits[stop], np.array(origins))
            self.base |= zip(origins, made, strict=True)

    def fit(self, stop: int) -> tuple[MLForecast, Floats]:
        """The model, and each series' usual change, by which all are put on one scale."""
        tuning, start = self.tuning, max(stop - 24 * self.tuning.training_days, 0)
        logs = self.logs[:, start:stop]
        scale = abs(logs[:, 24:] - logs[:, :-24]).mean(axis=1).clip(0.01)
        trees = LGBMRegressor(
            n_estimators=tuning.trees,
            num_leaves=tuning.leaves,
            learning_rate=tuning.learning_rate,
            objective=tuning.objective,
            min_child_samples=100,
            colsample_bytree=0.8,
            force_col_wise=True,
            n_jobs=0,  # OpenMP's default, which is every core.
            verbose=-1,
        )
        # A mean of day-on-day changes is the gap to an earlier day, to which demand returns.
        gaps = [RollingMean(days) for days in tuning.windows]
        model = MLForecast(
            {"trees": trees},
            freq=1,
            lags=list(tuning.lags),
            lag_transforms={1: gaps, 7: [SeasonalRollingMean(7, _WEEKS)]},
            target_transforms=[Differences([1])],
        )
        series = np.flatnonzero(~np.isnan(self.demand[:, stop - 1]))
        known = self._table(series, np.full(len(series), start), (stop - start) // 24, scale)
        rows = model.preprocess(known, static_features=["series"], validate_data=False)
        features = self._widened(rows.select(model.ts.features_order_), len(series))
        hour = (24 * rows["ds"] + rows["unique_id"] % 24).to_numpy()
        usable = np.flatnonzero(self.is_measured[rows["series"].to_numpy(), hour])
        # Neighbouring hours are much alike, so a sample teaches nearly as much.
        sample = np.random.default_rng(0).permutation(usable)[: tuning.training_rows]
        return model.fit_models(features[sample], rows["y"].to_numpy()[sample]), scale

    def predict(self, model: MLForecast, scale: Floats, origins: Ints) -> Floats:
        """(origins, series, leads). Each origin's series are given ids of their own.

        So one call steps through all origins together, where `cross_validation` makes one each.
        """
        at, series = np.nonzero(~np.isnan(self.demand[:, origins - 1].T))
        context, steps = 7 * _WEEKS + 1, HORIZON // 24
        made = model.predict(
            steps,
            before_predict_callback=lambda features: self._widened(features, len(series)),
            new_df=self._table(series, origins[at] - 24 * context, context, scale),
            X_df=self._table(series, origins[at], steps),
        )
        logs = made["trees"].to_numpy().reshape(-1, 24, steps).swapaxes(1, 2).reshape(-1, HORIZON)
        forecasts = np.full((len(origins), len(scale), HORIZON), np.nan)
        forecasts[at, series] = np.exp(logs * scale[series, None])
        return forecasts

    def reconcile(self, origin: int) -> Floats:
        """Each lead day is weighted by its own errors, as far as they are known at the origin."""
        base = self.base[origin]
        rows, result = np.flatnonzero(~np.isnan(base[:, 0])), base.copy()
        summing, hours = self.run.members(rows).summing.toarray(), 24 * self.tuning.error_days
        for lead in range(0, HORIZON, 24):
            day = slice(lead, lead + 24)
            issued = range(origin - lead - hours, origin - lead, 24)
            result[rows, day] = MinTrace(self.tuning.method).fit_predict(
                S=summing,
                y_hat=base[rows, day],
                y_insample=self.demand[rows, origin - hours : origin],
                y_hat_insample=np.hstack([self.base[past][rows, day] for past in issued]),
            )["mean"]
        return result

    def rows(self) -> pl.DataFrame:
        """The reconciled forecasts, under the keys of the published ones."""
        values = np.stack(list(self.reconciled.values()))
        at, series, lead = np.indices(values.shape).reshape(3, -1)
        origin = np.array(list(self.reconciled))[at]
        zero = pl.lit(start_of(FIRST_DAY))
        return pl.select(
            series_id=self.run.nodes["series_id"].gather(series),
            origin=zero + pl.duration(hours=pl.Series(origin)),
            hour_ending=zero + pl.duration(hours=pl.Series(origin + lead + 1)),
            recipe_mw=pl.Series(values.ravel()),
        ).drop_nans("recipe_mw")

    def _table(
        self, series: Ints, starts: Ints, days: int, scale: Floats | None = None
    ) -> pl.DataFrame:
        """A stretch of each series' calendar and, with a `scale`, of its history."""
        row = series[:, None, None]
        times = starts[:, None, None] + np.arange(24)[:, None] + 24 * np.arange(days)
        columns = {"unique_id": np.arange(24 * len(series)).reshape(-1, 24, 1), "ds": times // 24}
        if scale is not None:
            columns |= {"y": self.logs[row, times] / scale[row], "series": row.astype(np.int16)}
        columns |= {name: x[self.zone[row], times] for name, x in self.calendar.items()}
        return pl.DataFrame(
            {name: np.broadcast_to(x, times.shape).ravel() for name, x in columns.items()}
        )

    def _widened(self, features: pl.DataFrame, series: int) -> Floats:
        """Adds what the day's other hours show: the latest changes, and the whole day's."""
        own = features.cast(pl.Float32).to_numpy().reshape(series, 24, -1, features.width)
        lag1, lag2 = (features.get_column_index(name) for name in ("lag1", "lag2"))
        gap = features.get_column_index("rolling_mean_lag1_window_size6")
        shared = [own[:, -hours, :, lag1] for hours in self.tuning.last_hours]
        shared += [own[:, -1, :, gap], *(own[..., i].mean(axis=1) for i in (lag1, lag2, gap))]
        added = np.stack(shared, axis=-1)[:, None].repeat(24, axis=1)
        return np.concatenate([own, added], axis=-1).reshape(features.height, -1)


def _origin(day: date) -> int:
    return 24 * (day + DAY - FIRST_DAY).days


def _last_quarter_end(day: date) -> date:
    following = day + DAY
    return date(following.year, (following.month - 1) // 3 * 3 + 1, 1) - DAY


def _calendar(zones: np.ndarray, hours: int) -> dict[str, Ints]:
    """(zones, hours) of each feature, on the local clock."""
    times = pl.select(start_of(FIRST_DAY) + pl.duration(hours=pl.int_range(hours))).to_series()
    local = pl.concat([times.dt.convert_time_zone(z).dt.replace_time_zone(None) for z in zones])
    known = holidays.US(years=range(FIRST_DAY.year, times[-1].year + 1))
    # Few businesses close on the others.
    major = ("New Year", "Memorial", "Independence Day", "Labor", "Thanksgiving", "Christmas")
    kinds = {
        day: 1 + any(word in name for word in major) * ("Juneteenth" not in name)
        for day, name in known.items()
    }
    features = {
        "hour": local.dt.hour(),
        "weekday": local.dt.weekday(),
        "day_of_year": local.dt.ordinal_day(),
    }
    for back in (0, 1, 2, 7):
        day = local.dt.date() - back * DAY
        features[f"holiday_{back}"] = day.replace_strict(kinds, default=0)
    return {name: x.cast(pl.Int16).to_numpy().reshape(-1, hours) for name, x in features.items()}


def errors(run: Run, recipe: pl.DataFrame) -> pl.DataFrame:
    """Both sides' errors on tomorrow's local day, over the hours that both forecast."""
    both = tomorrows_rows(run.dataset, run.days).join(
        recipe.lazy(), on=["series_id", "origin", "hour_ending"]
    )
    actual = pl.col("demand_mw")
    misses = {"hts": (actual - pl.col("forecast_mw")).abs()}
    misses |= {"recipe": (actual - pl.col("recipe_mw")).abs()}
    return (
        both.filter(actual > 0)
        .group_by(pl.col("level").cast(pl.Enum(LEVELS)))
        .agg(
            pl.len().alias("hours"),
            *((100 * x / actual).mean().alias(f"{side}: MAPE %") for side, x in misses.items()),
            *(x.mean().alias(f"{side}: MAE MW") for side, x in misses.items()),
        )
        .sort("level")
        .collect()
    )


def main(
    work: Path = typer.Option(help="A folder that does not exist yet."),
    data: Path = Path("../shared"),
    year: int = typer.Option(2019, help="Stands in for --start and --end."),
    start: datetime | None = None,
    end: datetime | None = typer.Option(None, help="At least two days after --start."),
) -> None:
    days = DayRange(
        start.date() if start else date(year, 1, 1), end.date() if end else date(year, 12, 31)
    )
    work.mkdir(parents=True)
    home, source = Home.at(work.resolve()), data.resolve() / "eia930"
    plain = {"ensemble": {"operator_forecasts": False}}
    remember(
        home, source=str(source), weather="none", zones=False, horizon=HORIZON, model_options=plain
    )
    ours = backfill(CHECKOUT, home.folder, source, days.first, days.last)
    print(f"hts     {ours.wall_s:.1f} s, {ours.cpu_s:.1f} CPU s", flush=True)

    run, tuning = Run(open_dataset(home), days), Tuning()
    recipe, warm_up = Recipe(run, tuning), tuning.error_days + HORIZON // 24
    recipe.forecast(DayRange(days.first - warm_up * DAY, days.first - DAY))
    theirs = timed(lambda: recipe.backfill(days))
    print(f"recipe  {theirs.wall_s:.1f} s, {theirs.cpu_s:.1f} CPU s")
    print(
        f"The recipe takes {theirs.wall_s / ours.wall_s:.2f} times our wall time, "
        f"and {theirs.cpu_s / ours.cpu_s:.2f} times our CPU time."
    )
    with pl.Config(
        float_precision=2,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_width_chars=120,
    ):
        print(f"Tomorrow's local day, {days}", errors(run, recipe.rows()), sep="\n")


if __name__ == "__main__":
    typer.run(main)
