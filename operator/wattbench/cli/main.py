"""Lists the commands, and turns their errors into exit codes: 1 for a failed target, 2 for bad input."""

import importlib
import io
import pkgutil
import sys
from typing import Annotated

import typer

from wattbench.api.errors import InputError, TargetError
from wattbench.cli import commands, startup

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("wattbench"))
        raise typer.Exit


@app.callback()
def wattbench(
    _: Annotated[bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)] = False,
) -> None:
    """Benchmarks the speed and energy of LLM serving on mixed accelerator fleets."""


def main() -> None:
    startup.collect_seldom()
    startup.do_without("httpx._main")  # its own command line
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' text may hold letters that its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name, short_help=command.__doc__)(command)  # or the list cuts it off
    try:
        app()
    except (InputError, TargetError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
