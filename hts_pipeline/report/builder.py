"""A report from a panel and the forecasts issued at its end, whoever made or stored them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.evaluation import metrics
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.report import content
from hts_pipeline.report.content import Headline, Section, Series
from hts_pipeline.report.glance import outlook, seasons_back
from hts_pipeline.report.glossary import explain_methods
from hts_pipeline.report.html import LARGEST_SINGLE
from hts_pipeline.report.responses import covariate_responses
from hts_pipeline.report.series import describe_series, pick_series
from hts_pipeline.report.tables import change
from hts_pipeline.report.wording import (
    PROVISIONAL,
    Wording,
    axis_times,
    earlier_steps,
    length_text,
    named_by,
    step_text,
    time_text,
)

MOST_SERIES = 500
# In single precision, this many values keep the page under 10 MB.
_MOST_VALUES = 700_000
_LEAST_LOOKBACK, _MOST_LOOKBACK = 48, 2000
FAN = ("forecast", "q03", "q25", "q75", "q97")


@dataclass(frozen=True)
class Issued:
    """`forecast` and its quantiles as (series, origins, horizon). The panel ends at the last."""

    origins: Ints
    values: Mapping[str, Floats]
    makers: Sequence[str]
    """Each origin's model and method."""
    labels: Sequence[str]


@dataclass(frozen=True)
class Compared:
    """One origin's forecasts by model and then method, each (series, horizon)."""

    origin: int
    forecasts: Mapping[str, Mapping[str, Floats]]
    labels: Sequence[str]


def usual_lookback(frequency: Frequency, horizon: int) -> int:
    """The steps that a fan chart shows before its origin."""
    return int(np.clip(max(4 * horizon, 3 * frequency.season), _LEAST_LOOKBACK, _MOST_LOOKBACK))


@dataclass(frozen=True)
class Builder:
    """Draws as many of the series as a page has room for."""

    panel: Panel
    issued: Issued
    compared: Compared
    wording: Wording
    lookback: int

    @cached_property
    def lag(self) -> int:
        """The steps back to the values that a forecast is compared with."""
        return self.wording.lag or seasons_back(self.panel.frequency, self._horizon)

    @cached_property
    def start(self) -> int:
        """The timeline's first step. It has a day to spare for a change of clocks."""
        lag = min(self.lag + self.panel.frequency.per_day, _MOST_LOOKBACK)
        first = self.issued.origins[0] - max(self.lookback, lag)
        return int(max(min(first, self.compared.origin), self.panel.start))

    @cached_property
    def every_series(self) -> list[Series]:
        return describe_series(self.panel, self.wording.titles)

    @cached_property
    def positions(self) -> dict[int, int]:
        """By its row in the panel, the place of each series on the page."""
        recent, issued = self.panel.values[:, self.start - self.panel.start :], self.issued.values
        compared = [x for methods in self.compared.forecasts.values() for x in methods.values()]
        cells = sum(x[0].size for x in (recent, recent, *compared, *map(issued.__getitem__, FAN)))
        if any((abs(x) > LARGEST_SINGLE).any() for x in (recent, issued["q97"])):
            cells *= 2
        sizes = np.where(self._is_forecast, np.nansum(abs(recent), axis=1), np.nan)
        rows = pick_series(self.panel.hierarchy, sizes, min(MOST_SERIES, _MOST_VALUES // cells))
        return {row: place for place, row in enumerate(rows)}

    def largest(self, most: int) -> dict[str, Series]:
        """By id, up to `most` of the page's series in the newest forecast: each level's largest."""
        sizes, rows = np.full(len(self.every_series), np.nan), list(self.positions)
        sizes[rows] = abs(self.issued.values["forecast"][rows, -1, 0])
        picked = pick_series(self.panel.hierarchy, sizes, most)
        return {self.panel.hierarchy.ids[row]: self.every_series[row] for row in picked}

    def timeline(self, panel: Panel, rows: list[int], clocks: Sequence[str]) -> content.Timeline:
        """The page's times on these `clocks`, with `rows` of a `panel` that ends with ours."""
        steps, frequency = np.arange(self.start, panel.stop + self._horizon), panel.frequency
        observed, values = (
            x[rows, self.start - panel.start :] for x in (panel.observed, panel.values)
        )
        zones = sorted(set(clocks))
        return content.Timeline(
            {zone: axis_times(frequency, steps, zone) for zone in zones},
            {zone: earlier_steps(frequency, steps, self.lag, zone) - self.start for zone in zones},
            observed,
            np.where(np.isnan(observed), values, np.nan),
        )

    def report(
        self,
        title: str,
        subtitle: str,
        accuracy: Section,
        quality: Section,
        warnings: Sequence[str],
    ) -> content.Report:
        panel, issued, rows = self.panel, self.issued, list(self.positions)
        series = [
            replace(one, parents=[self.positions[p] for p in one.parents if p in self.positions])
            for one in map(self.every_series.__getitem__, rows)
        ]
        timeline = self.timeline(panel, rows, [one.clock for one in series])
        first, headlines = self._outlook(rows, series, timeline.earlier[series[0].clock])
        sections = {
            "glance": replace(first, labels=issued.labels, warnings=warnings),
            "fans": self._fans(rows, first.lag_name, headlines),
            "methods": self._methods(rows),
            "accuracy": accuracy,
            "quality": quality,
            "responses": covariate_responses(panel, self.wording),
        }
        labels = {label for section in sections.values() for label in section.labels}
        return content.Report(
            title=title,
            subtitle=subtitle,
            unit=self.wording.unit,
            step=self.wording.step,
            named_by=named_by(panel.frequency),
            series=series,
            timeline=timeline,
            caveats=dict(
                pair for pair in (PROVISIONAL, self.wording.foresight) if pair[0] in labels
            ),
            **sections,  # type: ignore[arg-type]
        )

    @property
    def _horizon(self) -> int:
        return self.issued.values["forecast"].shape[2]

    @property
    def _is_forecast(self) -> Bools:
        return metrics.count(self.issued.values["forecast"][..., 0]) > 0

    def _seen(self, origin: int) -> str:
        return f"the data to {step_text(self.panel.frequency, origin - 1)}"

    def _outlook(
        self, rows: list[int], series: list[Series], earlier: Floats
    ) -> tuple[content.Glance, list[Headline]]:
        """`earlier` is the timeline's, on the top series' clock."""
        panel, frequency, step = self.panel, self.panel.frequency, self.wording.step
        horizon = int(np.isfinite(self.issued.values["forecast"][0, -1]).sum())
        ahead = {name: x[rows, -1, :horizon] for name, x in self.issued.values.items()}
        steps = self.start + earlier[panel.stop - self.start :][:horizon]
        # An hour that the clocks skipped is left out on both sides.
        paired = np.isfinite(steps)
        before = panel.following(panel.values[rows], steps[paired].astype(int), 1).sum(axis=(1, 2))
        changes = list(map(change, ahead["forecast"][:, paired].sum(axis=1), before))
        stamps = frequency.stamps(panel.stop + np.arange(horizon))
        times = [time_text(frequency, stamp) for stamp in stamps]
        lag_name = f"{length_text(frequency, self.lag, step)} earlier"
        return outlook(series, ahead, changes, times, step, lag_name)

    def _fans(self, rows: list[int], lag_name: str, headlines: list[Headline]) -> content.Fans:
        issued, count = self.issued, self._is_forecast.sum()
        summary = (
            "Go down the hierarchy to any series." if count > 1 else "The past and what follows."
        )
        if len(rows) < count:
            summary = f"The page holds {len(rows):,} of the {count:,} series: each level's largest."
        if len(issued.origins) > 1:
            summary += " Go back in time to see how a forecast fared."
        return content.Fans(
            title="Forecasts against actuals",
            summary=summary,
            labels=issued.labels,
            origins=(issued.origins - self.start).tolist(),
            captions=[
                f"By {maker}, from {self._seen(origin)}."
                for maker, origin in zip(issued.makers, issued.origins, strict=True)
            ],
            values={name: issued.values[name][rows] for name in FAN},
            lookback=self.lookback,
            lag_name=lag_name,
            headlines=headlines,
        )

    def _methods(self, rows: list[int]) -> Section:
        title, compared = "One forecast at each level", self.compared
        if len(rows) == 1:
            return Section(title=title, summary="A single series has nothing to reconcile.")
        if not compared.forecasts:
            return Section(title=title, summary="The forecasts before reconciliation are not held.")
        sizes = np.nansum(abs(self.issued.values["forecast"][rows, -1]), axis=1)
        return content.Methods(
            title=title,
            summary=f"From {self._seen(compared.origin)}.",
            labels=compared.labels,
            terms=explain_methods(name for own in compared.forecasts.values() for name in own),
            origin=compared.origin - self.start,
            series=int(
                np.where(np.array(rows) < self.panel.hierarchy.n_uppers, -1, sizes).argmax()
            ),
            forecasts={
                model: {method: values[rows] for method, values in methods.items()}
                for model, methods in compared.forecasts.items()
            },
        )
