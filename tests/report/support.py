"""A report as its reader meets it, in a browser."""

from contextlib import contextmanager
from datetime import UTC, datetime

from tests.pipeline.support import days

SCORED = days("2023-02-24", "2023-03-15")
ABSURD_HOUR = datetime(2023, 3, 2, 20, tzinfo=UTC)
SECTIONS = ["glance", "fans", "methods", "accuracy", "quality", "responses"]


@contextmanager
def opened(page, file):
    """Fails if the page logs anything, raises anything, or asks for anything but itself."""
    faults = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
    page.context.set_offline(True)
    page.goto(file.as_uri())
    assert page.get_attribute("body", "data-drawn") == "true", faults
    assert page.eval_on_selector_all("section", "all => all.map(one => one.id)") == SECTIONS
    yield page
    assert faults == []


def traces(page, chart):
    """What a chart has been given to draw, by legend label. Of two with one label, the last."""
    drawn = page.eval_on_selector(f"#{chart} .plot", "plot => plot.data")
    return {trace["meta"]: trace for trace in drawn if trace.get("meta")}


def points(trace):
    return {x: y for x, y in zip(trace["x"], trace["y"], strict=True) if y is not None}


def drawn_charts(page):
    """The visible charts that have a line, bar or point with some extent on the screen."""
    return page.eval_on_selector_all(
        "figure:visible",
        """figures => figures.filter(figure => [...figure.querySelectorAll('.trace path')]
            .some(path => path.getBBox().width > 0)).map(figure => figure.id)""",
    )


def rows(page, selector):
    return page.eval_on_selector_all(
        f"{selector} tbody tr:visible",
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))",
    )


def number(text):
    return float(text.split()[0].replace(",", "").replace("−", "-").rstrip("%"))


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
