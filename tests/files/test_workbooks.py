import zipfile
from datetime import UTC, date, datetime

import polars as pl
import pytest
import xlsxwriter

from hts_pipeline.cli.output import emit
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, read_table
from hts_pipeline.hierarchy.user_history import read_history

COLUMNS = {"id": TEXT, "ds": TIME, "y": NUMBER}
JAN, FEB = date(2024, 1, 1), date(2024, 2, 1)


@pytest.fixture
def book(tmp_path):
    def write(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)
                    if "=1/0" in row:
                        sheet.write_formula(number, 1 + row.index("=1/0"), "=1/0", None, "#DIV/0!")
        return path

    return write


def test_a_workbook_reads_like_a_clean_table(book):
    rows = [[], ["Sales"], [], ["ID", "ds", "y"], [7, JAN, 1e-12], [], ["007", FEB, 1.234]]
    path = book(Notes=[["Read me"]], Sales=rows, Empty=[])
    assert read_table(path, COLUMNS).rows() == [("7", JAN, 1e-12), ("007", FEB, 1.234)]


def test_a_sheet_is_chosen_by_name_and_never_guessed(book):
    path = book(Old=[list(COLUMNS), ["a", JAN, 1]], New=[list(COLUMNS), ["a", JAN, 2]])
    with pytest.raises(InputError, match=r"'Old', 'New'.*--sheet"):
        read_table(path, COLUMNS)
    with pytest.raises(InputError, match="no sheet 'Other'"):
        read_table(path, COLUMNS, sheet="Other")
    assert read_table(path, COLUMNS, sheet="new")["y"][0] == 2
    assert read_table(f"{path}#Old", COLUMNS)["y"][0] == 1


def test_a_formulas_error_is_named_with_its_row(book):
    path = book(S=[[], ["Title"], list(COLUMNS), ["a", JAN, 1], ["a", FEB, "=1/0"]])
    with pytest.raises(InputError, match=r"row 5, column 'y'.*error"):
        read_table(path, COLUMNS)


def test_a_number_among_text_with_decimal_commas_is_not_multiplied(book):
    path = book(S=[list(COLUMNS), ["a", JAN, 1.234], ["a", FEB, "1,5"]])
    with pytest.raises(InputError, match="row 2, column 'y'"):
        read_table(path, COLUMNS)


def test_dates_across_a_sheet(book):
    path = book(S=[["store", JAN, FEB, "Total"], ["a", 1, 2.5, 3.5], ["b", None, 4, 4]])
    rows = read_history(path, levels="store").sort("store", "ds").rows()
    assert rows == [("a", JAN, 1), ("a", FEB, 2.5), ("b", FEB, 4)]


def test_text_stays_text_in_a_written_workbook(tmp_path):
    ids = ["=1+1", "{=1+1}", "007", "https://example.invalid", "-A"]
    frame = pl.DataFrame({"id": ids, "ds": datetime(2024, 1, 1, 5, tzinfo=UTC), "y": 1 / 8})
    emit(frame, tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet and "hyperlink" not in sheet
    assert read_table(tmp_path / "out.xlsx", COLUMNS).equals(frame)


def test_commands_read_and_write_workbooks(book, hts):
    base = [["unique_id", "ds", "m"], ["T", JAN, 10], ["A", JAN, 4], ["B", JAN, 3]]
    book(Base=base, Copy=base, Edges=[["parent", "child"], ["T", "A"], ["T", "B"]])
    hts("reconcile book.xlsx --sheet Base --hierarchy book.xlsx --method ols --out out.xlsx")
    assert pl.read_excel("out.xlsx")["m"].to_list() == pytest.approx([9, 5, 4])
