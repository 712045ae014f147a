from pathlib import Path
from typing import Annotated

import typer

from wattbench.cli import options, settings


def command(
    urls: Annotated[list[str], typer.Argument(metavar="URL...", help="A running server, or each of its replicas.")],
    model: Annotated[str | None, typer.Option(help="The name to send. Default: the server's only model.")] = None,
    name: Annotated[str, typer.Option(help="Names the server in results.")] = "server",
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="A header to send. NAME alone takes WATTBENCH_HEADER_<NAME>."),
    ] = None,
    body: Annotated[str | None, typer.Option(metavar="JSON", help="Fields to add to every request.")] = None,
    omit: Annotated[list[str] | None, typer.Option(metavar="FIELD", help="A field to leave out of requests.")] = None,
    ca: Annotated[Path | None, options.file("A private authority's certificate.")] = None,
    client_cert: Annotated[Path | None, options.file("A certificate to show to the server.")] = None,
    client_key: Annotated[Path | None, options.file("Its key, if that is in another file.")] = None,
    api: options.Api = None,
    pattern: options.Pattern = None,
    concurrency: Annotated[
        str | None, options.axis("Users: requests in flight, unless they --think. Default: 1,2,4,16,32.")
    ] = None,
    think: options.Think = None,
    preset: options.Preset = None,
    workload: options.Workload = None,
    rate: options.Rate = None,
    output_tokens: options.OutputTokens = None,
    lengths: Annotated[str | None, typer.Option(help="Forced (the default, where it works) or Natural.")] = None,
    max_total_tokens: Annotated[int | None, typer.Option(help="Stop before spending more tokens than this.")] = None,
    input_tokens: options.InputTokens = None,
    batch_size: options.BatchSize = None,
    prompts: options.Prompts = None,
    trace: options.Trace = None,
    speed: options.Speed = None,
    max_turns: Annotated[int | None, typer.Option(help="Most turns to replay of each of your conversations.")] = None,
    questions: options.Questions = None,
    repeats: Annotated[int | None, typer.Option(help="Repeats of each load. Default: until steady.")] = None,
    duration: options.Duration = None,
    requests: options.Requests = None,
    slo_ttft: options.SloTtft = None,
    slo_tpot: options.SloTpot = None,
    slo_latency: options.SloLatency = None,
    slo_percentile: options.SloPercentile = None,
    search: options.Search = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("results/measure"),
    fresh: settings.Fresh = False,
    print_manifest: options.PrintManifest = False,
) -> None:
    """Measure a running server, with no manifest. An API key is taken from WATTBENCH_API_KEY."""
    flags = dict(locals())

    from wattbench.cli.flags import carry_out, in_flags, manifest_of

    raise typer.Exit(carry_out(*manifest_of(urls, flags), flags, in_flags))
