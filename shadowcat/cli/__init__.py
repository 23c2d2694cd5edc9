"""The command line. Each module here that defines `command` is one command.

They import the library only when run, so that help comes at once.
"""

import gc
import io
import pkgutil
import signal
import sys
from importlib import import_module
from typing import Any

import click

from shadowcat.errors import ShadowcatError


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # Windows redirects output in a code page, which lacks most letters that an id may hold.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ShadowcatError as error:
            click.echo(str(error), err=True)
            ctx.exit(error.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shadowcat-irt")
def main() -> None:
    """Adaptive tests, fixed forms and rotating pools that always meet the blueprint.

    Start with: shadowcat init mine && shadowcat simulate mine
    """


def start() -> None:
    """Run `main` as a process of its own."""
    gc.set_threshold(20_000)  # imports leave little garbage, and looking for it slows them a tenth
    # A scheduler's request to end acts as Ctrl-C does: workers stop, and scratch files go.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()


for _module in pkgutil.iter_modules(__path__):
    if _command := getattr(import_module(f"{__name__}.{_module.name}"), "command", None):
        main.add_command(_command)
