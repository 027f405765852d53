"""Years with a period's number, such as 202405 and 20234, and fiscal years."""

import re
from collections.abc import Callable
from datetime import date, timedelta

import polars as pl

Refuse = Callable[[pl.Series, str], None]
"""Raises about the first of the spellings that are marked, with the problem."""

FORMATS = {"%Y%m": 12, "%Y%q": 4, "%G%V": 52, "%Y%V": 52, "%Y%j": 366}
"""The time formats that settle what a code counts, and its periods in a year."""

_CODE = r"^((?:19|20)\d\d)([-/ ]?P|[-/ ]|)(\d{1,3})$"
_TWO_YEARS = r"^(?:FY ?)?(\d{4}|\d\d)[-/–](\d{4}|\d\d)$"
_NAMED = {
    52: "weeks?|wk|ww|kw|woche|semaine|semana",
    12: "months?|mon|mm|monat|mois|mes",
    4: "quarters?|qtr|q|quartal|trimestre",
}


def periods_named_by(name: str) -> int | None:
    """The periods in a year that a column's name gives away, as `YearWeek` does."""
    for count, words in _NAMED.items():
        if re.search(f"(^|[^a-z]|year|yyyy|iso|fiscal)({words})($|[^a-z]|n[our])", name.lower()):
            return count
    return None


def without_fiscal_years(text: pl.Series) -> pl.Series:
    """FY24 as 2024, also beside a period; and a column like 2003-04, 2004-05 as its first years."""
    first, second = (text.str.extract(_TWO_YEARS, n).cast(pl.Int64, strict=False) for n in (1, 2))
    consecutive = len(text) and not first.has_nulls() and ((second - first) % 100 == 1).all()
    # Alone, 2003-04 is a month.
    if consecutive and (len(text) > 1 or second[0] > 12 or text[0].startswith("FY")):
        text = "FY" + text.str.extract(_TWO_YEARS, 1)
    text = text.str.replace(r"FY[ ']?([7-9]\d)($|\D)", "19${1}${2}")
    return text.str.replace(r"FY[ ']?(\d\d)($|\D)", "20${1}${2}").str.replace(r"FY ?(\d{4})", "$1")


def coded_days(text: pl.Series, name: str, layout: str | None, refuse: Refuse) -> pl.Series | None:
    """Each period's first day, if all of `text` is codes of a year and a period."""
    year, mark, digits = (text.str.extract(_CODE, group) for group in (1, 2, 3))
    if text.is_empty() or year.has_nulls():
        return None
    years, numbers = year.cast(pl.Int64), digits.cast(pl.Int64)
    count = FORMATS.get(layout or "")
    if count is None:
        is_bare = bool((mark == "").all())
        if is_bare and _are_plain_numbers(numbers, digits):
            return None
        is_like_months = not is_bare and not mark.str.contains("P").any()
        count = periods_named_by(name)
        # Quarters written like 2024-04 are named by their first month.
        if count is None or max(numbers) > count + (count == 52) or (count == 4 and is_like_months):
            count = _periods_shown(years, numbers, digits, is_like_months)
    if count is None:
        refuse(
            numbers.is_not_null(),
            "may count months, weeks or quarters. Give --time-format %Y%m, %G%V or %Y%q.",
        )
    assert count is not None
    refuse(
        ~numbers.is_between(1, count + (count == 52)), "is not a date: the year has no such period."
    )
    if count in (13, 52):
        weeks = (numbers - 1) * (52 // count) + 1
        return _week_starts(years, weeks, 53 - 52 // count, refuse)
    new_years = years.cast(pl.String).str.to_date("%Y")
    if count == 366:
        return new_years.dt.offset_by((numbers - 1).cast(pl.String) + "d")
    return new_years.dt.offset_by(((numbers - 1) * (12 // count)).cast(pl.String) + "mo")


def _are_plain_numbers(numbers: pl.Series, digits: pl.Series) -> bool:
    """Whether the last digits run past any year's periods, or never change."""
    widths = set(digits.str.len_chars())
    highest = {1: 4, 2: 53, 3: 366}[max(widths)]
    if widths == {1} and numbers.n_unique() == 1:
        return True
    return not numbers.is_between(1, highest).all()


def _periods_shown(
    years: pl.Series, numbers: pl.Series, digits: pl.Series, is_like_months: bool
) -> int | None:
    """The periods in a year, as far as the number before each new year shows them."""
    highest, crosses_years = max(numbers), years.n_unique() > 1
    if is_like_months and highest <= 12:
        return 12
    if highest > 53:
        return 366
    if highest <= 4 and (digits.str.len_chars() == 1).all():
        return 2 if crosses_years and highest == 2 else 4
    if not crosses_years:
        return 52 if highest > 12 + is_like_months else None
    if highest == 13:
        # Where a year ends at 12, a 13 is a slip.
        whole_years = set(years.filter(numbers == 12)) - {max(years)}
        return 13 if whole_years <= set(years.filter(numbers == 13)) and whole_years else None
    if highest <= 12:
        return None if highest == 4 else 12
    return 52 if highest >= 48 else None


def _week_starts(years: pl.Series, weeks: pl.Series, last: int, refuse: Refuse) -> pl.Series:
    """ISO weeks' Mondays. A calendar with other long years is counted back from its last year."""
    seen = set(zip(years, weeks, strict=True))
    refuse(
        pl.Series(
            [week == 53 and (year - 1, 53) in seen for year, week in zip(years, weeks, strict=True)]
        ),
        "is a 53rd week in two years running, so these weeks are cut at New Year. Give dates.",
    )
    starts = {max(years): date.fromisocalendar(max(years), 1, 1)}
    for year in range(max(years) - 1, min(years) - 1, -1):
        length = date(year, 12, 28).isocalendar().week
        if (year, 53) in seen:
            length = 53
        elif {(year, last), (year + 1, 1)} <= seen:
            length = 52
        starts[year] = starts[year + 1] - timedelta(weeks=length)
    return pl.Series(
        [starts[y] + timedelta(weeks=w - 1) for y, w in zip(years, weeks, strict=True)]
    )
