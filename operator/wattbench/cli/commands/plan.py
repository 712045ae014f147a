import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[Path, typer.Argument(help="A BenchmarkRun manifest.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Check a manifest and its files, and list what it would measure. Needs no network."""
    from wattbench import plan
    from wattbench.api import manifest
    from wattbench.cli import spending
    from wattbench.cli.forecast import check_files, cluster_fault, forecast, tune_notes

    run = manifest.read(file)
    targets = plan.targets(run)
    inputs = check_files(targets[0], file.parent, on_cluster=run.spec.results is not None)
    notes = list(inputs.notes)
    if fault := cluster_fault(run):
        notes.append(f"for local runs only: {fault}")
    forecasts = [forecast(target, inputs) for target in targets]
    notes += spending.notes([item for item in forecasts if item["engine"] == "endpoint" or item["token_limit"]])
    notes += tune_notes(forecasts)
    summed = ("cells", "skipped_cells", "least_device_hours", "estimated_tokens")
    totals = {name: sum(item[name] for item in forecasts) for name in summed}
    if as_json:
        print(json.dumps({"run": run.metadata.name, "targets": forecasts, **totals, "notes": notes}, indent=2))
        return
    rows = [["target", "engine", "devices", "cells", "skipped", "least hours", "least device-hours"]]
    for item in forecasts:
        words = [str(item[name]) for name in ("name", "engine", "devices", "cells", "skipped_cells")]
        rows.append([*words, f"{item['least_hours']:.2f}", f"{item['least_device_hours']:.2f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(f"{cell:{'<' if n < 2 else '>'}{widths[n]}}" for n, cell in enumerate(row)))
    print()
    for line in [*(f"{item['name']} skips: {why}" for item in forecasts for why in item["skipped"]), *notes]:
        print(line)
    print(
        f"{run.metadata.name}: {len(targets)} target{'s' * (len(targets) > 1)}, at least {totals['cells']:,} cells "
        f"({totals['skipped_cells']:,} skipped) and {totals['least_device_hours']:,.2f} device-hours.\n"
        "Start-up, slow requests and further repeats add to that."
    )
