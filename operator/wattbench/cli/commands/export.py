import sys
from typing import Annotated

import typer

from wattbench.api.errors import InputError
from wattbench.cli import settings


def command(
    folders: settings.Folders,
    csv: Annotated[str | None, typer.Option(metavar="OUT", help="The file to write, or - for standard output.")] = None,
    table: Annotated[
        str, typer.Option(metavar="NAME", help="Any table of wattbench.load, such as points, capacity or answers.")
    ] = "cells",
    all_series: Annotated[
        bool, typer.Option("--all-series", help="Add earlier series to a derived table. Stored ones have them all.")
    ] = False,
    decimal_comma: Annotated[
        bool, typer.Option("--decimal-comma", help="Write 1,5 and put semicolons between cells.")
    ] = False,
    mlflow: Annotated[
        str | None, typer.Option(metavar="URI", help="An MLflow tracking server, which gets a run for each series.")
    ] = None,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="The MLflow experiment. Default: the run's name.")
    ] = None,
) -> None:
    """Write a table as CSV for a spreadsheet, or send the results to MLflow."""
    if (csv is None) == (mlflow is None):
        raise InputError("give either --csv OUT or --mlflow URI")
    if (table != "cells" or decimal_comma) if csv is None else experiment:
        raise InputError("--table and --decimal-comma go with --csv, and --experiment with --mlflow")

    from wattbench.analysis import export, text, tracking
    from wattbench.analysis.results import Results

    results = Results(folders, all_series=all_series)
    if csv is None:
        sent = tracking.export(results, mlflow or "", experiment)
        print("MLflow runs: " + ", ".join(f"{sent[how]} {how}" for how in ("created", "updated", "unchanged")))
        return
    rows = export.table(results, table)
    if csv == "-":
        sys.stdout.buffer.write(export.to_csv(rows, decimal_comma=decimal_comma))
        return
    for warning in export.write(rows, csv, decimal_comma=decimal_comma):
        print(f"warning: {warning}", file=sys.stderr)
    print(f"wrote {text.count(len(rows), 'row')} of {table} to {csv}")
