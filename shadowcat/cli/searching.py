"""The option and the live line of the commands that search against the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from shadowcat.assembly.watch import Point

time_limit_option = click.option(
    "--time-limit", type=click.FloatRange(0, min_open=True), default=60, show_default=True,
    metavar="SECONDS", help="The longest to search. Ctrl-C stops sooner and keeps the best so far.",
)  # fmt: skip

_LOG_EVERY = 5.0


@contextmanager
def live_line(template: str) -> Iterator[Callable[[Point], None]]:
    """Shows the best so far: in place on a terminal, and as a line every few seconds in a log."""
    from rich.console import Console

    console, logged = Console(stderr=True, markup=False, highlight=False), 0.0

    def update(point: Point) -> None:
        nonlocal logged
        text = f"{point.seconds:.0f} s: {template.format(**point._asdict())}"
        status.update(text)
        if not console.is_terminal and point.seconds >= logged + _LOG_EVERY:
            logged = point.seconds
            console.print(text)

    with console.status("Looking for a valid start") as status:
        yield update
