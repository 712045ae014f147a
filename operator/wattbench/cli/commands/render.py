from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    file: Annotated[Path, typer.Argument(help="A BenchmarkRun manifest.")],
    stage: Annotated[
        Literal["prepare", "measure"], typer.Option(help="prepare fills the cache; apply it first, if there is one.")
    ] = "measure",
    target: Annotated[list[str] | None, typer.Option(help="Only this target, as MODEL.VARIANT. Repeatable.")] = None,
    runner_image: Annotated[
        str | None, typer.Option(help="Image that the runner is copied from. Default: the chart's.")
    ] = None,
    openshift: Annotated[bool, typer.Option("--openshift", help="Leave the pods' user ids to the cluster.")] = False,
) -> None:
    """Print the run as plain Jobs, for clusters where the operator cannot be installed."""
    import json
    import sys

    import yaml

    from wattbench.api import manifest
    from wattbench.api.labels import DEFAULT_IMAGE
    from wattbench.controller import render
    from wattbench.controller.jobs import RunnerImage

    run, runner = manifest.read(file), RunnerImage(runner_image or DEFAULT_IMAGE)
    jobs = render.render(run, stage, target or [], runner, openshift=openshift)
    for note in render.notes(run, stage, jobs, runner):
        print(f"note: {note}", file=sys.stderr)
    # Through JSON, so that a part used twice is written out and not as an anchor.
    plain = json.loads(json.dumps(jobs))
    yaml.dump_all(plain, sys.stdout, yaml.CSafeDumper, sort_keys=False, explicit_start=True, width=120)
