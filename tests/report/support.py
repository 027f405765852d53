"""A report as its reader meets it, in a browser."""

import json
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
    page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked.url))
    page.context.set_offline(True)
    page.goto(file.as_uri())
    assert page.get_attribute("body", "data-drawn") == "true", faults
    assert [one for one in sections(page) if one in SECTIONS] == SECTIONS
    yield page
    assert faults == []


def sections(page, selector="section"):
    return page.eval_on_selector_all(selector, "all => all.map(one => one.id)")


def traces(page, chart):
    """What a chart has been given to draw, by legend label. Of two with one label, the last."""
    drawn = json.loads(page.eval_on_selector(f"#{chart} .plot", "x => JSON.stringify(x.data)"))
    return {trace["meta"]: trace for trace in drawn if trace.get("meta")}


def points(trace):
    """By time, without any zone."""
    pairs = zip(trace["x"], trace["y"], strict=True)
    return {x[:16] if isinstance(x, str) else x: y for x, y in pairs if y is not None}


def ticks(page, chart):
    """The labels on a chart's time axis, with their lines joined."""
    return page.eval_on_selector_all(
        f"#{chart} .xtick text",
        "all => all.map(tick => [...tick.childNodes].map(line => line.textContent).join(' '))",
    )


def point_at(page, chart, time):
    """Moves the mouse to a time on a chart. Returns the tooltip's heading, and its rows."""
    plot = page.locator(f"#{chart} .plot")
    plot.scroll_into_view_if_needed()
    axis, area = plot.evaluate("x => x.layout.xaxis"), plot.locator(".nsewdrag").bounding_box()
    left, right = axis["range"]
    across = area["width"] * (axis["categoryarray"].index(time) - left) / (right - left)
    page.mouse.move(0, 0)
    page.wait_for_selector("#tooltip", state="hidden")
    page.mouse.move(area["x"] + min(max(across, 1), area["width"] - 1), area["y"] + 30)
    page.wait_for_selector("#tooltip")
    heading, *cells = page.locator("#tooltip :is(p, span, strong)").all_inner_texts()
    return heading, dict(zip(cells[::2], cells[1::2], strict=True))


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


def overflowing(page):
    """The text of each table, card or section bar that is wider than its place."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return page.eval_on_selector_all(
        ":is(.scrolls, .card, nav .column):visible",
        "all => all.filter(x => x.scrollWidth > x.clientWidth).map(x => x.innerText)",
    )


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
