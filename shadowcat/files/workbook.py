"""Tables as the sheets of a workbook."""

from __future__ import annotations

import io
from collections.abc import Mapping

import pandas as pd

_WIDEST = 40


def to_workbook(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """An xlsx file in which text is always text: never a formula, a link or a number."""
    import xlsxwriter

    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for column, (header, cells) in enumerate(table.items()):
                sheet.write_string(0, column, str(header), bold)
                texts = [str(header), *(cell for cell in cells if isinstance(cell, str))]
                sheet.set_column(column, column, min(max(7, *map(len, texts)) + 2, _WIDEST))
                for row, cell in enumerate(cells, 1):
                    if isinstance(cell, str):
                        sheet.write_string(row, column, cell)
                    elif pd.notna(cell):
                        sheet.write_number(row, column, cell)
    return data.getvalue()
