"""Reads and replaces a panel's covariates as name -> (series, steps), vintages included."""

from collections import defaultdict
from dataclasses import replace

from hts_pipeline.arrays import Floats
from hts_pipeline.forecasting.covariates import covariate_of
from hts_pipeline.forecasting.panel import Panel

WEATHER = "weather"

CovariateValues = dict[str, Floats]


def future_covariates(panel: Panel) -> CovariateValues:
    """Each of the panel's covariates after its last step."""
    steps, per_day = panel.values.shape[1], panel.frequency.per_day
    known = {name: values[:, steps:] for name, values in panel.covariates.items()}
    return known | {name: values[:, -1, per_day:] for name, values in panel.vintages.items()}


def past_covariates(panel: Panel, steps: int) -> CovariateValues:
    """Each covariate over the panel's last `steps`, which are whole days."""
    recent, per_day = panel.window(panel.stop, steps), panel.frequency.per_day
    seen = {name: x[..., :per_day].reshape(len(x), -1) for name, x in recent.vintages.items()}
    return {**recent.covariates, **seen}


def with_future_covariates(panel: Panel, ahead: CovariateValues) -> Panel:
    """The panel, with the values in `ahead` for those covariates after its last step."""
    covariates, vintages = dict(panel.covariates), dict(panel.vintages)
    for name, values in ahead.items():
        if name in vintages:
            vintages[name] = vintages[name].copy()
            vintages[name][:, -1, panel.frequency.per_day :] = values
        else:
            covariates[name] = covariates[name].copy()
            covariates[name][:, panel.values.shape[1] :] = values
    return replace(panel, covariates=covariates, vintages=vintages)


def by_driver(panel: Panel) -> dict[str, list[str]]:
    """The panel's covariates under each driver. The weather's move together, as a category's do."""
    groups = defaultdict(list)
    for name in panel.covariates:
        groups[covariate_of(name)].append(name)
    return {**groups, **({WEATHER: list(panel.vintages)} if panel.vintages else {})}
