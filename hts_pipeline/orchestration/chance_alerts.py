"""Opens an alert for each coming day that reaches a threshold of the `chance_alerts` setting."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from hts_pipeline.errors import HtsError
from hts_pipeline.orchestration import alerts
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.notes import Alerts
from hts_pipeline.settings.chance_alerts import ChanceAlert

if TYPE_CHECKING:
    from hts_pipeline.summaries.paths import IssuedPaths

logger = logging.getLogger(__name__)

_TOPIC, _UNCHECKED = "chance of ", "chance alerts not checked"


def review_chances(dataset: Dataset) -> None:
    """Bring the alerts into line with the newest forecast of `dataset`. No fault stops the run."""
    home, rules = dataset.home, dataset.settings.chance_alerts
    likely, faults = dict[str, str](), []
    if rules:
        from hts_pipeline.summaries.paths import IssuedPaths

        issued = None
        for rule in rules:
            try:
                issued = issued or IssuedPaths.of(dataset)
                likely.update(_likely_days(issued, rule))
            except Exception as error:
                cause = error if isinstance(error, HtsError) else repr(error)
                faults.append(f"The chance alert for {rule.series} was not checked. {cause}")
                logger.warning("%s", faults[-1])
    was_open = (Alerts.read(home) or Alerts()).open
    # A day that could not be checked may be as likely as it was.
    over = [topic for topic in was_open if topic.startswith(_TOPIC) and not faults]
    for topic, text in (dict.fromkeys(over) | likely).items():
        alerts.update(home, topic, text)
    if faults or _UNCHECKED in was_open:
        alerts.update(home, _UNCHECKED, " ".join(faults) or None)


def _likely_days(issued: "IssuedPaths", rule: ChanceAlert) -> Iterator[tuple[str, str]]:
    """The topic and text of each alert."""
    from hts_pipeline.summaries.chances import chances_of

    dataset, (node,) = issued.dataset, issued.nodes(rule.series)
    code, issue = node["series_id"], dataset.issue_moment(issued.paths.day)
    for row in chances_of(issued, [node], rule.event).rows.rows(named=True):
        day = row["day"]
        # The origin's own local day is over by the time that EIA's files come.
        is_over = dataset.is_demand and day < issue.astimezone(ZoneInfo(node["time_zone"])).date()
        if row["chance"] < rule.chance or day.month not in rule.months or is_over:
            continue
        percent = min(round(100 * row["chance"]), 100 - (row["chance"] < 1))
        peak = format(row["peak"], ",.0f" if abs(row["peak"]) >= 1000 else ".4g")
        text = f"{code} has a {percent}% chance of being {rule.event} on {day}."
        text += f" Its median peak is {peak} {dataset.unit}"
        if row["likely_hour"]:
            text += f", most likely {'in the hour ending' if dataset.is_demand else 'at'} "
            text += row["likely_hour"]
        text += ", with adjustments" * issued.is_adjusted
        yield f"{_TOPIC}{code} {rule.event} on {day}, from {rule.chance:.0%}", f"{text}."
