"""The parameter files of calibration programs, each turned into a plain item table."""

from shadowcat.files.programs import bilog, flexmirt, irtpro, parscale, qti, winsteps
from shadowcat.files.table import Table

_READERS = (qti.read, flexmirt.read, irtpro.read, bilog.read, parscale.read, winsteps.read)


def program_table(text: str, name: str) -> Table | None:
    """None if no known program wrote the text."""
    lines = text.splitlines()
    tables = (read(lines, name) for read in _READERS)
    return next((table for table in tables if table is not None), None)
