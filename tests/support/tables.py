"""Small tables for tests, written as CSV text."""

import csv
import io
import re
import tomllib

import openpyxl
import pytest

from shadowcat import InputError, Model
from shadowcat.files.reading import parse_table


def table(text, name="table.csv"):
    return parse_table(text, (), name)


def printed(items, **settings):
    """The lines that a refusal prints."""
    with pytest.raises(InputError) as refusal:
        Model(items, length=1, **settings)
    (problem,) = refusal.value.problems
    return re.findall(r"(?m)^    (.+)$", str(problem))


def pasted(items, *choose, **settings):
    """Those as settings, with each group's first line in force, or the first to begin as chosen."""
    offered = printed(items, **settings)
    wanted = [next(x for x in offered if x.startswith(f"# {start}")) for start in choose if start]
    plain, *groups = re.split(r"(?m)^## .*\n", "\n".join(offered))
    lines = plain.splitlines()
    for group in map(str.splitlines, groups):
        chosen = [line for line in group if line in wanted] or group[:1]
        lines += [line.removeprefix("# ") for line in chosen]
        lines += [line for line in group if not line.startswith("#")]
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
