import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from wattbench.api.errors import InputError
from wattbench.cli import settings


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="Name of the BenchmarkRun; it may have been deleted.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to copy its results.", file_okay=False)],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Default: kubectl's.")] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context. Default: the current one.")] = None,
    claim: Annotated[str | None, typer.Option(help="The results claim. Default: the run's.")] = None,
    path: Annotated[str | None, typer.Option(help="The folder within the claim. Default: the run's.")] = None,
    image: Annotated[str | None, typer.Option(help="Any image with python3. Default: wattbench's, if in use.")] = None,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds to wait for the pod that reads the volume.")] = 300,
) -> None:
    """Copy a run's results from the cluster. Run it again to copy what is new."""
    if not settings.is_run_name(run):
        raise InputError(f"{run!r} is not the name of a run; `kubectl get benchmarkruns` lists them")

    from rich import filesize
    from rich.console import Console
    from rich.progress import Progress

    from wattbench.api.pod import RESULTS_MOUNT
    from wattbench.pull.kubectl import Kubectl
    from wattbench.pull.mirror import mirror
    from wattbench.pull.reader import reader
    from wattbench.pull.source import locate

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the pod is deleted on the way out
    kubectl = Kubectl(namespace, context)
    source = locate(kubectl, run, claim, path, image)
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("Pulling", total=None)
        try:
            with reader(kubectl, source, timeout) as prefix:
                root = str(RESULTS_MOUNT / source.path)
                copied = mirror(
                    prefix, root, folder, lambda done, total: progress.update(task, completed=done, total=total)
                )
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error}") from error
    print(
        f"{folder} has the {copied.cells:,} cells of {source.path}, on the claim {source.claim['metadata']['name']}: "
        f"copied {copied.files:,} files ({filesize.decimal(copied.bytes)}), {copied.unchanged:,} were up to date"
    )
