"""What a report shows. Arrays are NaN where there is no value, and have a row for each series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.report.tables import Cell, Table, Tile, view_link

Times = Sequence[str] | Sequence[int]
"""ISO dates, wall-clock times with any zone's abbreviation, or the numbers of periods."""


@dataclass(frozen=True)
class Series:
    name: str
    title: str
    level: str
    parents: Sequence[int]
    """Positions in the report's series. Crossed groups give several, and the top has none."""
    clock: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.name} · {self.title}" if self.title else self.name

    def cell(self, place: str = "fans", control: str = "fan-series") -> Cell:
        """Its name in a table, as a link to the id `place` with it chosen in the list `control`."""
        return Cell(self.name, self.title, link=view_link(place, control, self.name))


@dataclass(frozen=True)
class Timeline:
    """The recent past and the horizon. An origin is the position of its forecast's first step."""

    clocks: Mapping[str, Times]
    earlier: Mapping[str, Floats]
    """By clock, the position of the time that each is compared with."""
    observed: Floats
    """(series, times)"""
    filled: Floats
    """(series, times): the values that stand in for missing observations."""


@dataclass(frozen=True, kw_only=True)
class Section:
    """A section with nothing to draw is just this, and its summary says why."""

    title: str
    summary: str
    labels: Sequence[str] = ()
    """Caveats, shown by the title and on each chart."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """What its scores and names mean."""


@dataclass(frozen=True)
class Headline:
    """The main figures of one series' newest forecast."""

    caption: str
    tiles: Sequence[Tile]


@dataclass(frozen=True, kw_only=True)
class Glance(Section):
    """The chart is of the top series' newest forecast, from `steps[0]` up to `steps[1]`."""

    tiles: Sequence[Tile]
    chart_title: str
    steps: tuple[int, int]
    lag_name: str
    """What the observations at the timeline's `earlier` positions are called."""
    table_title: str
    table: Table
    warnings_title: str = "Data warnings"
    warnings: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Fans(Section):
    origins: Sequence[int]
    captions: Sequence[str]
    values: Mapping[str, Floats]
    """forecast, q03, q25, q75 and q97, each (series, origins, horizon)."""
    lookback: int
    """The steps shown before an origin."""
    lag_name: str
    headlines: Sequence[Headline]
    """One for each series."""
    adjusted: Mapping[str, Floats] = field(default_factory=dict)
    """By name, the newest forecast of each series that people have changed."""


@dataclass(frozen=True, kw_only=True)
class Methods(Section):
    origin: int
    series: int
    """The series shown first, with two totals above it."""
    forecasts: Mapping[str, Mapping[str, Floats]]
    """By model and then method, each (series, horizon)."""


@dataclass(frozen=True)
class Curves:
    """Lines over one axis, with the number of values behind each point."""

    x: Times
    lines: Mapping[str, Floats]
    counts: Ints
    note: str


@dataclass(frozen=True)
class Coverage:
    name: str
    shares: Mapping[int, float]
    """By the interval's stated percentage."""
    count: int


@dataclass(frozen=True)
class LevelScores:
    name: str
    tiles: Sequence[Tile]
    leaderboard: Table
    over_time: Curves
    by_lead: Curves
    coverage: Sequence[Coverage] = ()


@dataclass(frozen=True)
class Rivals:
    """Our error and each series' own operator's, as percentages of demand on the same hours."""

    verdict: str
    note: str
    series: Sequence[str]
    ours: Floats
    theirs: Floats
    counts: Ints
    table: Table


@dataclass(frozen=True, kw_only=True)
class Accuracy(Section):
    levels: Sequence[LevelScores]
    rivals: Rivals | None = None


@dataclass(frozen=True)
class Episode:
    """A stretch of one series with flagged values. `reasons` is None where a value passed."""

    series: Series
    times: Times
    reported: Floats
    used: Floats
    reasons: Sequence[str | None]


@dataclass(frozen=True, kw_only=True)
class Quality(Section):
    flagged: Curves
    """The number of flagged values for each reason."""
    table: Table
    episodes: Sequence[Episode]


@dataclass(frozen=True)
class Response:
    """One series against a covariate: groups of (2, points), and a fitted curve with its band."""

    name: str
    covariate: str
    value: str
    points: Mapping[str, Floats]
    curve: Floats | None
    """(4, grid): the covariate; the band's low, middle and high. None if too short to fit."""


@dataclass(frozen=True, kw_only=True)
class Responses(Section):
    responses: Sequence[Response]


@dataclass(frozen=True, kw_only=True)
class Listing(Section):
    """A section of tables by their titles. `name` is its short title, and gives its id.

    With a `chooser`, which labels a list of the titles, one table is shown at a time.
    """

    name: str
    tables: Mapping[str, Table]
    chooser: str = ""


@dataclass(frozen=True)
class Freshness:
    """The page compares these with the reader's clock, since it may be opened long after."""

    data_end: datetime
    stale_hours: int
    advice: str


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    subtitle: str
    unit: str
    step: str
    """What one value is of, such as hour."""
    named_by: str
    """What names a date: its day, month, quarter or year."""
    series: Sequence[Series]
    timeline: Timeline
    glance: Glance
    fans: Fans
    methods: Section
    accuracy: Section
    quality: Section
    responses: Section
    listings: Sequence[Listing] = ()
    """Sections that only some forecasts have. They follow the fans."""
    caveats: Mapping[str, str] = field(default_factory=dict)
    """What each of the sections' labels means."""
    freshness: Freshness | None = None
    credit: str = ""
