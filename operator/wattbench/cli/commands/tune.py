from pathlib import Path
from typing import Annotated

import typer

from wattbench.cli import options, settings


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hugging Face Hub id, a folder or a GGUF file.")],
    vendor: Annotated[str, typer.Option(help="NVIDIA, AMD, Gaudi, Qualcomm or CPU.")] = "NVIDIA",
    devices: Annotated[int | None, typer.Option(help="Devices to use in all. Default: 1.")] = None,
    engine: Annotated[
        str | None,
        typer.Option(help="vLLM (the default), LlamaCpp (that for GGUF), SGLang, Transformers or Custom."),
    ] = None,
    command: Annotated[
        str | None, typer.Option(help="What starts the server, if not the engine's usual program.")
    ] = None,
    args: Annotated[str | None, typer.Option(help="The server's own arguments, which the tune starts from.")] = None,
    file: Annotated[str | None, typer.Option(help="The GGUF file within MODEL.")] = None,
    max_model_len: Annotated[int | None, typer.Option(help="Context length of one request.")] = None,
    parameter: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=V,V...", help="A field or a flag, and its values. Default: the engine's usual ones."
        ),
    ] = None,
    objective: Annotated[str | None, typer.Option(help="Goodput (the default) or Efficiency.")] = None,
    max_launches: Annotated[int | None, typer.Option(help="Most times to start the server. Default: 20.")] = None,
    api: options.Api = None,
    pattern: options.Pattern = None,
    concurrency: Annotated[str | None, options.axis("Users to choose from. Default: a search.")] = None,
    think: options.Think = None,
    preset: options.Preset = None,
    workload: options.Workload = None,
    rate: options.Rate = None,
    output_tokens: options.OutputTokens = None,
    input_tokens: options.InputTokens = None,
    batch_size: options.BatchSize = None,
    prompts: options.Prompts = None,
    trace: options.Trace = None,
    speed: Annotated[str | None, options.axis("Speeds of the trace to choose from. Default: a search.")] = None,
    questions: options.Questions = None,
    duration: options.Duration = None,
    requests: options.Requests = None,
    slo_ttft: options.SloTtft = None,
    slo_tpot: options.SloTpot = None,
    slo_latency: options.SloLatency = None,
    slo_percentile: options.SloPercentile = None,
    search: options.Search = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("results/tune"),
    fresh: settings.Fresh = False,
    print_manifest: options.PrintManifest = False,
) -> None:
    """Find the server settings at which a model does best on this machine, with no manifest."""
    flags = dict(locals())

    from wattbench.cli.flags import carry_out
    from wattbench.cli.tune_flags import in_flags, manifest_of

    raise typer.Exit(carry_out(*manifest_of(flags), flags, in_flags))
