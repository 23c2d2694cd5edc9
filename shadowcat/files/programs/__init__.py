"""The parameter files of calibration programs, each turned into a plain item table."""

from shadowcat.files.programs import bilog, flexmirt, irtpro, parscale, winsteps
from shadowcat.files.table import Table

_READERS = (flexmirt.read, irtpro.read, bilog.read, parscale.read, winsteps.read)


def program_table(text: str, name: str) -> Table | None:
    """None if no known program wrote the text."""
    lines = text.splitlines()
    tables = (read(lines, name) for read in _READERS)
    return next((table for table in tables if table is not None), None)
