from typing import Annotated

import typer


def command(
    what: Annotated[str, typer.Argument(metavar="RUN|DIR", help="A BenchmarkRun's name, or a results folder.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Default: kubectl's.")] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context. Default: the current one.")] = None,
    once: Annotated[bool, typer.Option("--once", help="Show the present state and exit.")] = False,
) -> None:
    """Follow a run until it ends. Exits 1 if a target failed or was stopped."""
    from wattbench.cli.watching import display, sources

    try:
        raise typer.Exit(display.follow(sources.of(what, namespace, context), once=once))
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
