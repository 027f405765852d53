"""A report as one file: the template, its styles and scripts, plotly.js and the data."""

import os
from base64 import b64encode
from dataclasses import is_dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from hts_pipeline.atomic import atomic_write
from hts_pipeline.errors import InputError
from hts_pipeline.report.content import Report
from hts_pipeline.report.tables import Table

# Up to here single precision keeps every whole number, at half the size.
LARGEST_SINGLE = 2**24


def check_destination(file: Path) -> None:
    """Refuse a bad name before the work is done, and so never replace a file of data."""
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise InputError(f"The report must be a file that ends in .html: {file}")
    if not file.parent.is_dir():
        raise InputError(f"The folder of the report does not exist: {file.parent}")
    if not os.access(file.parent, os.W_OK):
        raise InputError(f"The folder of the report cannot be written to: {file.parent}")


def write_page(report: Report, file: Path) -> None:
    """A reader finds the old page or the new one, never part of either."""
    page = _render(report)
    with atomic_write(file) as draft:
        draft.write_text(page, "utf-8")


def _render(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"default": _plain, "separators": (",", ":")}
    return templates.get_template("page.html").render(
        report=report, plotly=get_plotlyjs(), now=datetime.now(UTC)
    )


def _plain(value: Any) -> Any:
    """What the charts need of a value that JSON has no form for. `data.js` unpacks the arrays."""
    if isinstance(value, np.ndarray):
        width = 8 if (abs(value) > LARGEST_SINGLE).any() else 4
        packed = b64encode(value.astype(f"<f{width}").tobytes()).decode()
        return {"shape": value.shape, "width": width, "packed": packed}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Table):
        return None
    if is_dataclass(value):
        return {name: part for name, part in vars(value).items() if name != "listings"}
    raise TypeError(f"A report cannot hold a {type(value).__name__}")
