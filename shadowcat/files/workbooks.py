"""The cells of a workbook."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from shadowcat.errors import InputError

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_ERROR = re.compile(rb'(<c [^>]*)t="e"')
_UNCALCULATED = re.compile(rb'(<c r="\w+")(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_FAR_RIGHT = re.compile(rb'<c r="[A-Z]{3}\d+"[^>/]*>')
_FAR_DOWN = re.compile(rb'<c r="[A-Z]+\d{6,}"[^>/]*>')


def read_sheets(
    data: bytes, sheet: str, path: Path, largest: int
) -> tuple[list[str], list[list[list[Any]]]]:
    """The names of all the sheets, and the rows of the one so named, or else of each."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            data = _with_errors_as_text(data, path, largest)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [name for name in book.sheet_names if sheet.casefold() in ("", name.casefold())]
        cells = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names]
    except InputError:
        raise
    except (CalamineError, *_DAMAGED) as error:
        raise InputError(
            f"it is not a readable workbook ({error})", "save it again as .xlsx", str(path)
        ) from None
    return book.sheet_names, cells


def _with_errors_as_text(data: bytes, path: Path, largest: int) -> bytes:
    """calamine reads #DIV/0!, or a formula never calculated, as blank, and so a bound as none."""
    book, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    if sum(part.file_size for part in book.infolist()) > largest:
        cause = f"unpacked, the workbook holds more than {largest // 10**6} MB"
        raise InputError(cause, "save the table as CSV", str(path))
    with zipfile.ZipFile(copy, "w") as plain:
        for name in dict.fromkeys(book.namelist()):
            part = book.read(name)
            if name.startswith("xl/worksheets/"):
                if _FAR_RIGHT.search(part) and _FAR_DOWN.search(part):
                    cause = "a sheet has cells both past column ZZ and past row 100,000"
                    raise InputError(cause, "delete stray cells, or save it as CSV", str(path))
                part = _ERROR.sub(rb'\1t="str"', part) if b't="e"' in part else part
                if b"<f>" in part:
                    part = _UNCALCULATED.sub(rb'\1 t="str"><v>#UNCALCULATED</v></c>', part)
            plain.writestr(name, part)
    return copy.getvalue()
