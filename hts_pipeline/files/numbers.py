"""Numbers as people write them: either decimal mark, grouped digits, accountants' negatives."""

from collections.abc import Collection, Sequence

import polars as pl

from hts_pipeline.files.cells import Cells

_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "."]
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# A list, because any three capitals would make a number of SKU 100.
_CURRENCY = (
    r"(?:(?:US|[ACRS]|AU|CA|HK|MX|NZ)?\p{Sc}|kr\.?|zł|Kč|Rs\.?|Fr\.|元|円|AED|ARS|AUD|BRL|CAD|CHF|CLP"
    "|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN"
    "|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR)"
)
_LIKE_A_NUMBER = (
    rf"^[-+−(]?({_CURRENCY}\s*[-−(]?)?[\d.,'\u2019\s]*\d([eE][-+]?\d+)?"
    rf"[-)\s]*(%|{_CURRENCY})?\)?$"
)
_ROWS_TO_GLANCE_AT = 1000
_OTHER_MARK = {".": ",", ",": "."}
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def parse_numbers(cells: Cells, names: Sequence[str], decimal: str | None) -> list[pl.Series]:
    """The columns `names` as finite floats or nulls. They share one decimal mark."""
    columns = {name: cells.frame[name] for name in names}
    texts = {name: column for name, column in columns.items() if column.dtype == pl.String}
    for name in columns.keys() - texts.keys():
        if columns[name].dtype.is_temporal():
            cells.refuse(name, columns[name].is_not_null(), "is not a number.")
    columns |= _parse_texts(cells, texts, decimal)
    numbers = [column.cast(pl.Float64).fill_nan(None) for column in columns.values()]
    for column in numbers:
        cells.refuse(column.name, column.is_infinite(), "is not a finite number.")
    return numbers


def holds_numbers(column: pl.Series) -> bool:
    """Whether any cell of a column that nobody named is a number."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    return any(part.str.contains(_LIKE_A_NUMBER).any() for part in (column.head(), column))


def _parse_texts(
    cells: Cells, texts: dict[str, pl.Series], decimal: str | None
) -> dict[str, pl.Series]:
    if decimal == "." or (decimal is None and cells.separator != ";"):
        plain = {name: text.cast(pl.Float64, strict=False) for name, text in texts.items()}
        if all(plain[name].null_count() == text.null_count() for name, text in texts.items()):
            return plain
    if decimal != "." and _have_plain_decimal_commas(texts.values(), is_stated=decimal == ","):
        return {
            name: text.str.replace(",", ".", literal=True).cast(pl.Float64)
            for name, text in texts.items()
        }
    percentages = {name for name, text in texts.items() if text.str.contains("%").any()}
    for name, text in texts.items():
        _refuse_mixed_units(cells, name, text)
    texts = {name: _tidy(text) for name, text in texts.items()}
    mark = decimal or _decimal_mark(cells, texts)
    numbers = {}
    for name, text in texts.items():
        fits = text.str.contains(_pattern(mark))
        cells.refuse(
            name,
            ~fits,
            f"is not a number like 1234{mark}5. Correct it, or leave the cell empty.",
        )
        digits = text.str.replace_all(f"[{_OTHER_MARK[mark]} ']", "")
        numbers[name] = digits.str.replace(",", ".", literal=True).cast(pl.Float64)
        if name in percentages:
            numbers[name] /= 100
    return numbers


def _have_plain_decimal_commas(texts: Collection[pl.Series], is_stated: bool) -> bool:
    """The usual European file, which needs none of the tidying. 1,234 alone proves nothing."""
    shows_mark = (text.head(_ROWS_TO_GLANCE_AT).str.contains(r",(\d\d?|\d{4,})$") for text in texts)
    return (is_stated or any(shown.any() for shown in shows_mark)) and all(
        text.str.contains(r"^-?[0-9]+(,[0-9]+)?$").all() for text in texts
    )


def _refuse_mixed_units(cells: Cells, name: str, text: pl.Series) -> None:
    currencies = text.str.extract(_CURRENCY, 0)
    if len(seen := currencies.drop_nulls()):
        cells.refuse(
            name, currencies != seen[0], f"is not in {seen[0]}, as others are. Convert it."
        )
    if (marked := text.str.contains("%")).any():
        bare = ~marked & text.str.contains("[1-9]")
        cells.refuse(name, bare, "has no %, while others in its column have. Write them alike.")


def _tidy(text: pl.Series) -> pl.Series:
    """Null for a missing value; otherwise plain digits and spaces, with any minus in front.

    A column of nothing but flags, such as TRUE and FALSE, is ones and zeros.
    """
    cell = pl.col("cell")
    tidy = text.to_frame("cell")
    if text.str.contains(f"(?i)^({'|'.join(_FLAGS)})$").all():
        return text.str.to_lowercase().replace(_FLAGS)
    if text.str.contains(r"[^0-9.,]").any():
        tidy = tidy.select(cell.str.normalize("NFKC").str.strip_chars()).select(
            pl.when(~cell.str.to_lowercase().is_in([*_MISSING, ""])).then(
                cell.str.replace_many(["−", "\u2019"], ["-", "'"])
                # Accountants' formats show zero as a dash beside the currency.
                .str.replace(rf"^({_CURRENCY} *[-–—]|[-–—] *{_CURRENCY})$", "0")
                .str.replace(rf"^([-+(]?){_CURRENCY} *| *(?:{_CURRENCY}|%)([-)]?)$", "${1}${2}")
                .str.replace(r"^(?:\( *(.+?) *\)|(.+)-)$", "-${1}${2}")
            )
        )
    return tidy.to_series().alias(text.name)


def _pattern(mark: str) -> str:
    # Groups of two before the last are the Indian way: 12,34,567.
    grouped = "|".join(
        rf"[1-9]\d{{0,2}}([{gap}]\d{{3}})+|[1-9]\d?([{gap}]\d\d)+[{gap}]\d{{3}}"
        for gap in (_OTHER_MARK[mark], " ", "'")
    )
    return rf"(?-u)^[+-]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _decimal_mark(cells: Cells, texts: dict[str, pl.Series]) -> str:
    """The mark that most numbers demand; if none does, the one that the separator implies."""
    votes = 0
    for text in texts.values():
        votes += int(text.str.contains(_pattern(".")).sum())
        votes -= int(text.str.contains(_pattern(",")).sum())
    if votes < 0 and cells.is_workbook:
        for name, text in texts.items():
            cells.refuse(
                name,
                text.str.contains(_EITHER_WAY) & text.str.contains(".", literal=True),
                "stands among text with decimal commas. Store the column as numbers; or, if it is "
                "all text, give --decimal ,",
            )
    if votes:
        return "." if votes > 0 else ","
    for name, text in texts.items():
        doubtful = text.str.contains(_EITHER_WAY)
        # 990 beside 1,060 is a count with grouped digits, except where semicolons hint at Europe.
        counts = text.str.contains(r"^[+-]?\d{1,3}$").any()
        if cells.separator != ";":
            doubtful &= text.str.contains(",", literal=True) & (not counts)
        cells.refuse(
            name,
            doubtful,
            "may have a decimal mark or a thousands separator. Give the decimal mark: "
            "--decimal . or --decimal ,",
        )
    return "."
