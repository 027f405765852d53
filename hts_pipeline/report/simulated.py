"""Labels a report whose data is simulated."""

from dataclasses import replace
from typing import Any

from hts_pipeline.report.content import Report, Section

_LABEL = "Simulated data"


def as_simulated(report: Report) -> Report:
    """The report with the label in its title, and on every section that shows something."""

    def marked(section: Any) -> Any:
        is_empty = type(section) is Section
        return section if is_empty else replace(section, labels=[_LABEL, *section.labels])

    return replace(
        report,
        title=f"{report.title} (simulated)",
        caveats={_LABEL: "These are not real figures.", **report.caveats},
        listings=list(map(marked, report.listings)),
        **{name: marked(x) for name, x in vars(report).items() if isinstance(x, Section)},
    )
