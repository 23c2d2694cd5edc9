"""The option and the live line of the commands that search against the clock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

time_limit_option = click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The longest to search. Ctrl-C stops sooner and keeps the best so far.",
)

_LOG_EVERY = 5.0


@contextmanager
def live_line() -> Iterator[Callable[[str], None]]:
    """Shows how the work goes: in place on a terminal, and as a line now and then in a log."""
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    started = time.monotonic()
    logged = 0.0

    def show(text: str) -> None:
        nonlocal logged
        seconds = time.monotonic() - started
        status.update(line := f"{seconds:.0f} s: {text}")
        if not console.is_terminal and seconds >= logged + _LOG_EVERY:
            logged = seconds
            console.print(line)

    with console.status("Looking for a valid start") as status:
        yield show
