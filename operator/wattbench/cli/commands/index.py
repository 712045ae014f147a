from pathlib import Path
from typing import Annotated

import typer

from wattbench.api.errors import InputError


def command(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder on this machine.")]) -> None:
    """Make a large folder open quickly, if an older wattbench wrote it or its run was cut short."""
    from wattbench.results import index

    try:
        index.update(folder.expanduser(), least=1)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    print(f"the index of {folder} is up to date")
