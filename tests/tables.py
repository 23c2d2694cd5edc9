"""Small tables for tests, written as CSV text."""

import csv
import io
import tomllib

import openpyxl
import pytest

from shadowcat import InputError, Model
from shadowcat.files.doubts import lines_to_paste
from shadowcat.files.reading import parse_table


def table(text, name="table.csv"):
    return parse_table(text, (), name)


def pasted(items, choose=None, **settings):
    """The settings that a refusal prints, as printed or with the alternative `choose` in force."""
    with pytest.raises(InputError) as refusal:
        Model(items, length=1, **settings)
    (problem,) = refusal.value.problems
    lines = lines_to_paste(problem)
    if choose:
        (at,) = [at for at, line in enumerate(lines) if line.startswith(f"# {choose}")]
        del lines[max(up for up in range(at) if not lines[up].startswith("#"))]
        lines[at - 1] = lines[at - 1].removeprefix("# ")
    return tomllib.loads("\n".join(["[pool]", *lines]))


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_workbook(path, **sheets):
    """Cells that are plain numbers are stored as numbers, as a spreadsheet stores them."""

    def stored(cell):
        number = cell.lstrip("-").replace(".", "", 1).isdigit() and not cell.startswith("00")
        return float(cell) if number else {"TRUE": True, "FALSE": False, "": None}.get(cell, cell)

    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([stored(cell) for cell in row])
    book.save(path)
    return path
