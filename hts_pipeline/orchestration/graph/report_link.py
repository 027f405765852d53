"""The UI's link to the HTML report."""

import os

import dagster as dg

URL_VARIABLE = "HTS_REPORT_URL"


def report_link() -> dict[str, dg.UrlMetadataValue]:
    """Metadata for a definition. On a materialization it would outlive the address."""
    url = os.environ.get(URL_VARIABLE)
    return {"report": dg.MetadataValue.url(url)} if url else {}
