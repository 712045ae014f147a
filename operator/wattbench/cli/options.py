"""The options that `measure` and `tune` share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def axis(what: str) -> Any:
    return typer.Option(metavar="N,N...", help=what)


def seconds(what: str) -> Any:
    return typer.Option(metavar="SECONDS", help=what)


def file(what: str) -> Any:
    return typer.Option(metavar="FILE", help=what)


Api = Annotated[str | None, typer.Option(help="Completions (the default), Chat, Embeddings or Rerank.")]
Pattern = Annotated[str | None, typer.Option(help="ClosedLoop (the default), Burst, Poisson or Trace.")]
Think = Annotated[float | None, seconds("Makes users people, who pause this long after each reply.")]
Preset = Annotated[str | None, typer.Option(help="Chat, Rag, Agent, Code, Summarize or Reasoning.")]
Workload = Annotated[Path | None, file("YAML with a `workload`, as from `wattbench profile`.")]
Rate = Annotated[str | None, axis("Requests per second, as Poisson arrivals.")]
OutputTokens = Annotated[str | None, axis("Tokens to generate. Default: 200.")]
InputTokens = Annotated[str | None, axis("Use synthetic prompts of these lengths.")]
BatchSize = Annotated[str | None, axis("Texts in each Embeddings or Rerank request. Default: 1,8,32.")]
Prompts = Annotated[Path | None, file("Your own prompts.")]
Trace = Annotated[Path | None, file("Requests to replay.")]
Speed = Annotated[str | None, axis("Times faster than recorded to replay the trace. Default: 1.")]
Questions = Annotated[Path | None, file("Labelled questions to check answers.")]
Duration = Annotated[float | None, seconds("Least length of each cell. Default: 10.")]
Requests = Annotated[int | None, typer.Option(help="Least number of requests in each cell.")]
SloTtft = Annotated[float | None, seconds("Limit on the time to the first token.")]
SloTpot = Annotated[float | None, seconds("Limit on the time per later token.")]
SloLatency = Annotated[float | None, seconds("Limit on the whole request.")]
SloPercentile = Annotated[float | None, typer.Option(help="Percentage that must keep them. Default: 95.")]
Search = Annotated[float | None, typer.Option(metavar="MAX", help="Find the highest load within the SLO, up to this.")]
PrintManifest = Annotated[
    bool, typer.Option("--print-manifest", help="Print the manifest that these flags stand for, and stop.")
]
