"""The last day of what a person wrote as one date, such as 2024-03 or 2024-Q1."""

import polars as pl

_LENGTHS = {
    r"^(FY ?\d+|\d{4})$": "1y",
    r"H[12]": "6mo",
    r"Q[1-4]|[1-4]Q": "3mo",
    r"(^|[\d\W])(WEEK|WK|K?W) ?\d": "1w",
    r"^(\d{4}([-/年]| ?M)?\d\d?月?|\d\d?[-/]\d{4}|[A-Z]{3,}\.?[-/ ]?'?\d+|\d{4}[- ][A-Z]+)$": "1mo",
}


def last_days(written: pl.Series, firsts: pl.Series) -> pl.Series:
    """The end of each day, week, month, quarter, half or year.

    Args:
        written: The cells as text.
        firsts: The same, as the reader parsed them. Any but dates are returned as they are.

    Returns:
        For each cell, the last day of the period that it names.
    """
    if firsts.dtype != pl.Date:
        return firsts
    text, length = pl.lit(written).str.strip_chars().str.to_uppercase(), pl.lit("1d")
    for pattern, own in reversed(_LENGTHS.items()):
        length = pl.when(text.str.contains(pattern)).then(pl.lit(own)).otherwise(length)
    return firsts.dt.offset_by(pl.select(length).to_series()).dt.offset_by("-1d")
