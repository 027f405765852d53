"""Simulated demand in EIA's format, for the demo and for tests. None of it is real.

An hour's value depends only on the seed, the authority and the hour, so samples of different
ranges or authorities agree where they overlap.
"""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import product
from pathlib import Path

import holidays
import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.errors import InputError
from hts_pipeline.grid.authorities import demand_authorities, is_member, reference
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.grid.regions import NATIONAL_AREA
from hts_pipeline.sources.eia_balance import (
    AUTHORITY,
    BLANK,
    DEMAND,
    DEMAND_SCHEMA,
    FORECAST,
    KEY,
    SUPPLY,
    UTC_TIME,
    HalfYear,
)

# Random numbers are drawn for fixed blocks of the calendar.
_BLOCK_DAYS = 84
_BLOCK_HOURS = 24 * _BLOCK_DAYS

# Demand in mild weather, relative to its mean, at these hours of the local clock.
_CLOCK_HOURS = (0, 2, 4, 6, 7.5, 10, 15, 17, 19, 21, 24)
_WORKDAY = (0.90, 0.82, 0.81, 0.94, 1.07, 1.06, 1.02, 1.07, 1.13, 1.08, 0.90)
_DAY_OFF = (0.90, 0.82, 0.79, 0.83, 0.90, 0.99, 0.96, 1.02, 1.08, 1.04, 0.90)
_DAYS_OFF = ("New Year", "Memorial", "Independence Day", "Labor", "Thanksgiving", "Christmas")

# Independent weather systems, by latitude and longitude. Each place feels the nearest most.
_SYSTEMS = np.array(list(product((28, 37, 46), (-120, -103, -86, -70))))
_HOURS_PER_DEGREE_EAST = 1.8
_WRITTEN_TIME = "%m/%d/%Y %-I:%M:%S %p"


def simulate(
    days: DayRange, seed: int = 0, only: Collection[str] | None = None, dirt: bool = True
) -> pl.DataFrame:
    """Sorted rows as a file gives them. Generation and interchange are blank.

    Rows cover each member's whole reporting days around `days`, so that exactly those are
    published. With `dirt` there are gaps, zeros, spikes, absurd values, flat runs and copied days.
    """
    authorities = demand_authorities()
    if only is not None:
        if unknown := set(only) - set(authorities["series_id"]):
            raise InputError(f"Not authorities with demand: {', '.join(sorted(unknown))}.")
        authorities = authorities.filter(pl.col("series_id").is_in(list(only)))
    first, last = ((day.toordinal() // _BLOCK_DAYS) for day in (days.first - DAY, days.last + DAY))
    world = _World(seed, range(first, last + 1))
    shapes = {zone: _daily_shape(world.hours, zone) for zone in set(authorities["time_zone"])}

    frames = [DEMAND_SCHEMA.to_frame()]
    for authority in authorities.iter_rows(named=True):
        code = authority["series_id"]
        demand = _demand(world, code, shapes[authority["time_zone"]])
        forecast = _operator_forecast(world, code, demand)
        reported = _with_faults(world, code, demand) if dirt else demand
        start = (pl.col("hour_ending") - HOUR).dt.convert_time_zone(
            authority["reporting_time_zone"]
        )
        frames.append(
            world.hours.to_frame()
            .select(
                series_id=pl.lit(code),
                hour_ending="hour_ending",
                reported_mw=pl.Series(reported.round(), nan_to_null=True),
                operator_forecast_mw=pl.Series(forecast.round()),
                **dict.fromkeys(SUPPLY, BLANK),
            )
            .filter(start.dt.date().is_between(days.first - DAY, days.last))
        )
    return (
        pl.concat(frames)
        .join(authorities, on="series_id", maintain_order="left")
        .filter(is_member(pl.col("hour_ending")))
        .select(DEMAND_SCHEMA.names())
    )


@dataclass(frozen=True)
class _World:
    """The hours of some blocks, with the randomness and the weather that all authorities share."""

    seed: int
    blocks: range

    @cached_property
    def hours(self) -> pl.Series:
        start, stop = (
            start_of(date.fromordinal(block * _BLOCK_DAYS))
            for block in (self.blocks.start, self.blocks.stop)
        )
        return pl.datetime_range(start, stop, "1h", closed="right", eager=True).alias("hour_ending")

    def generator(self, stream: str, block: int) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(f"{self.seed} {stream}".encode()), block])

    def noise(self, stream: str, memory_hours: int, lead_in: int = 0) -> Floats:
        """Smooth noise of unit variance, for `lead_in` earlier hours and then for every hour."""
        blocks = range(self.blocks.start - 1, self.blocks.stop)
        draws = [self.generator(stream, block).standard_normal(_BLOCK_HOURS) for block in blocks]
        age = np.arange(1, 8 * memory_hours) / memory_hours
        kernel = age * np.exp(-age)
        smooth = np.convolve(np.concatenate(draws), kernel / np.linalg.norm(kernel), "valid")
        return smooth[-(len(self.hours) + lead_in) :]

    def temperature(self, latitude: float, longitude: float) -> Floats:
        """Degrees Celsius: climate, time of day, and weather that drifts from west to east."""
        is_pacific = longitude < -117
        is_desert = -116 < longitude < -110 and latitude < 37
        mean = 24.0 - 0.8 * (latitude - 26) + 2.5 * is_pacific + 5 * is_desert
        swing = min(5.5 + 0.55 * (latitude - 26), 14) * (0.6 if is_pacific else 1)
        sun = np.cos(2 * np.pi * (self._utc_hour + longitude / 15 - 15) / 24)

        nearness = np.exp(-((((latitude, longitude) - _SYSTEMS) / (8, 20)) ** 2).sum(axis=1))
        delay = round((longitude + 126) * _HOURS_PER_DEGREE_EAST)
        weather = (nearness / np.linalg.norm(nearness)) @ self._systems[:, :-delay]
        spread = (3.6 - 1.5 * self._summer) * (0.75 if is_pacific or is_desert else 1)
        return mean + swing * self._summer + 4.5 * sun + spread * weather[-len(self.hours) :]

    @cached_property
    def _systems(self) -> Floats:
        return np.array([self.noise(f"weather {n}", 18, lead_in=120) for n in range(len(_SYSTEMS))])

    @cached_property
    def _utc_hour(self) -> Floats:
        return self.hours.dt.hour().cast(pl.Float64).to_numpy()

    @cached_property
    def _summer(self) -> Floats:
        """1 in late July, -1 in late January."""
        return np.cos(2 * np.pi * (self.hours.dt.epoch("s").to_numpy() / 86_400 - 203) / 365.25)


def _daily_shape(hours: pl.Series, zone: str) -> Floats:
    middle = (hours - HOUR / 2).dt.convert_time_zone(zone)
    calendar = holidays.country_holidays(
        "US", years=middle.dt.year().unique().to_list(), language="en_US"
    )
    closed = [day for day, name in calendar.items() if name.startswith(_DAYS_OFF)]
    rest = middle.dt.weekday().replace_strict({6: 0.85, 7: 1.1}, default=0.0).to_numpy()
    rest = np.where(middle.dt.date().is_in(closed).to_numpy(), 1.15, rest)
    clock = middle.dt.hour().to_numpy() + 0.5
    workday, day_off = (np.interp(clock, _CLOCK_HOURS, shape) for shape in (_WORKDAY, _DAY_OFF))
    return workday + rest * (day_off - workday)


def _demand(world: _World, code: str, shape: Floats) -> Floats:
    centres = load_centres().filter(pl.col("series_id") == code)
    demand = np.zeros_like(shape)
    for latitude, longitude, load in centres.select("latitude", "longitude", "load_mw").rows():
        temperature = world.temperature(latitude, longitude)
        # The South and the Northwest heat with electricity; elsewhere it is mostly gas.
        per_cold_degree = 0.031 if latitude < 37 or longitude < -117 else 0.018
        cooling = 0.058 * 2.5 * np.logaddexp(0, (temperature - 20) / 2.5)
        heating = per_cold_degree * 2.5 * np.logaddexp(0, (12 - temperature) / 2.5)
        demand += 0.84 * load * shape * (1 + cooling + heating)
    # Small authorities are noisier.
    scale = 0.012 * (10_000 / float(centres["load_mw"].sum())) ** 0.15
    drift = world.noise(f"{code} drift", 60) + 0.6 * world.noise(f"{code} jitter", 1)
    return demand * np.exp(scale * drift)


def _operator_forecast(world: _World, code: str, demand: Floats) -> Floats:
    """Real operators' mean errors in 2018 had a median of 4%, and most were from 2% to 7%."""
    spread = 0.049 * np.exp(0.45 * world.generator(f"{code} operator", 0).standard_normal())
    return demand * np.exp(spread * world.noise(f"{code} forecast", memory_hours=10))


def _with_faults(world: _World, code: str, demand: Floats) -> Floats:
    reported = demand.copy()
    for block, values in zip(world.blocks, reported.reshape(-1, _BLOCK_HOURS), strict=True):
        _add_faults(values, world.generator(f"{code} dirt", block))
    return reported


def _add_faults(values: Floats, random: np.random.Generator) -> None:
    def spans(per_block: float, shortest: int, longest: int) -> list[slice]:
        starts = random.integers(24, len(values) - longest, random.poisson(per_block))
        return [slice(start, start + random.integers(shortest, longest + 1)) for start in starts]

    for span in spans(0.15, 24, 24):
        values[span] = values[span.start - 24 : span.start]
    for span in spans(0.3, 8, 30):
        values[span] = values[span.start]
    for span in spans(0.8, 1, 1):
        values[span] *= random.choice((0.2, 0.45, 1.7, 2.8))
    for span in spans(0.4, 1, 3):
        values[span] = 0
    for span in spans(0.06, 1, 1):
        values[span] = 2_147_480_000
    for span in spans(1.0, 1, 4) + spans(0.25, 24, 48):
        values[span] = np.nan


def write_eia_files(demand: pl.DataFrame, folder: Path) -> None:
    """One BALANCE file for each half-year in `demand`, replacing any of the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    for half, table in balance_tables(demand).items():
        (folder / half.file_name).write_bytes(balance_csv(table))


def balance_csv(table: pl.DataFrame) -> bytes:
    """As EIA writes it: every name quoted, but only those cells that need it."""
    header = ",".join(f'"{name}"' for name in table.columns)
    return f"{header}\n{table.write_csv(include_header=False)}".encode()


def balance_tables(demand: pl.DataFrame) -> dict[HalfYear, pl.DataFrame]:
    """The columns that all of EIA's layouts share, split by each authority's reporting date."""
    if demand.is_empty():
        return {}
    rows = demand.join(reference(), on="series_id", how="left").with_columns(
        zone=pl.col("reporting_time_zone").fill_null(NATIONAL_AREA.time_zone)
    )
    clocks = pl.concat(
        _clock(hours.unique(), str(zone))
        for (zone,), hours in rows.select("zone", "hour_ending").group_by("zone")
    )
    rows = rows.join(clocks, on=["zone", "hour_ending"]).sort(KEY)
    blank = pl.lit(None, pl.String)
    columns = {
        AUTHORITY: pl.col("series_id"),
        "Data Date": pl.col("local_day"),
        "Hour Number": pl.col("hour_number"),
        "Local Time at End of Hour": pl.col("local_time"),
        UTC_TIME: pl.col("utc_time"),
        FORECAST: _number("operator_forecast_mw"),
        DEMAND: _number("reported_mw"),
        **{header: _number(name) if name in rows else blank for name, header in SUPPLY.items()},
        "Sum(Valid DIBAs) (MW)": blank,
        "Demand (MW) (Imputed)": blank,
        "Net Generation (MW) (Imputed)": blank,
        "Total Interchange (MW) (Imputed)": blank,
        "Demand (MW) (Adjusted)": _number("reported_mw"),
        "Net Generation (MW) (Adjusted)": blank,
        "Total Interchange (MW) (Adjusted)": blank,
        "Region": pl.col("region"),
    }
    return {
        HalfYear(first_day): part.select(**columns)
        for (first_day,), part in rows.partition_by("half", as_dict=True).items()
    }


def _clock(hours: pl.DataFrame, zone: str) -> pl.DataFrame:
    """How the files spell each hour in one time zone."""
    hour = pl.col("hour_ending")
    start = (hour - HOUR).dt.convert_time_zone(zone)
    return hours.with_columns(
        half=start.dt.date().dt.truncate("6mo"),
        local_day=start.dt.strftime("%m/%d/%Y"),
        hour_number=(start - start.dt.truncate("1d")).dt.total_hours() + 1,
        local_time=hour.dt.convert_time_zone(zone).dt.strftime(_WRITTEN_TIME),
        utc_time=hour.dt.strftime(_WRITTEN_TIME),
    )


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String).str.strip_suffix(".0")
