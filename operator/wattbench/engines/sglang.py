"""SGLang: its command line, its threads, its log and its metrics."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.api.tune import Value
from wattbench.engines import logs, settings, threads
from wattbench.engines.arguments import Arguments, Syntax
from wattbench.engines.engine import LOOPBACK, MANAGED, ON_LOOPBACK, Command, Engine, Request
from wattbench.engines.product import Advice, Ask, Sample, count, of_models, text
from wattbench.engines.vendors import vendor_of

_SYNTAX = Syntax(
    aliases={
        "--model": "--model-path",
        "--tensor-parallel-size": "--tp-size",
        "--pipeline-parallel-size": "--pp-size",
        "--data-parallel-size": "--dp-size",
    },
    fields={
        "max_model_len": "--context-length",
        "dtype": "--dtype",
        "quantization": "--quantization",
        "kv_cache_dtype": "--kv-cache-dtype",
        "max_num_seqs": "--max-running-requests",
    },
)
_RESERVED = {
    "--model-path": MANAGED.model,
    "--revision": MANAGED.revision,
    "--served-model-name": MANAGED.name,
    "--config": MANAGED.settings,
    **dict.fromkeys(("--base-gpu-id", "--gpu-id-step"), MANAGED.devices),
    **dict.fromkeys(("--nnodes", "--use-ray", "--disaggregation-mode"), MANAGED.node),
    **dict.fromkeys(("--api-key", "--admin-api-key", "--ssl-certfile"), MANAGED.access),
    **dict.fromkeys(("--grpc-mode", "--smg-grpc-mode", "--encoder-only", "--skip-tokenizer-init"), MANAGED.api),
}
_ENV: dict[str, str | None] = {
    **ON_LOOPBACK,
    "SGLANG_HOST_IP": LOOPBACK,
    "SGLANG_PORT": None,  # a Service named sglang sets it to a URL
    "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": "0",  # or /health takes a second, which would count as start-up
}
_METRICS = {
    "num_running_reqs": "running",
    "num_queue_reqs": "waiting",
    "token_usage": "kv_cache_usage",
    "num_retracted_requests": "preemptions",
    **{f"queue_time_seconds_{part}": f"queue_{part}" for part in ("sum", "count")},
    # These move when a request ends. Its `cache_hit_rate` is of the last batch alone, and so is not read.
    "prompt_tokens": "prompt_tokens",
    "generation_tokens": "generated_tokens",
    "cached_tokens": "prefix_cache_hits",
}
_RANKS = ("tp_rank", "pp_rank", "moe_ep_rank")  # of workers that share their requests, and may each report them
_KEPT_TOKENS = 2  # of the context. It accepts a request that needs them, and cuts the reply short.
_CAUSES = [
    (
        "ContextTooLong",
        r"context_length \(\d+\) is greater than the derived",
        "Lower maxModelLen to what the model supports.",
    ),
    (
        "OutOfMemory",
        r"Not enough memory\. Please|leave no GPU memory for the KV cache",
        "Use more devices or a quantized model, or raise --mem-fraction-static in args.",
    ),
]
_FACTS = {"weights_load_s": (r"Load weight end\. elapsed=(\d{1,9}(?:\.\d+)?) s", float)}


class Sglang(Engine):
    adapts_checkpoint = encodes = True
    syntax = _SYNTAX
    causes = _CAUSES
    metrics = {f"sglang:{name}": ours for name, ours in _METRICS.items()}
    advice = Advice(
        batch="raise --max-running-requests",
        admit="raise --max-running-requests or --mem-fraction-static",
        sleep="give it --sleep-on-idle",
        threads="name fewer cores in SGLANG_CPU_OMP_THREADS_BIND",
        offload="check that --cpu-offload-gb is not set",
    )
    advice_on_fields = replace(advice, batch="raise maxNumSeqs", admit="raise maxNumSeqs or --mem-fraction-static")

    def settle(self, serving: Serving) -> Serving:
        arguments, device = Arguments(serving, _SYNTAX), _device(serving)
        arguments.refuse(_RESERVED)
        if arguments.get("--device") not in (None, device):
            raise InputError(f"args: remove --device; this accelerator's vendor makes it {device}")
        for flag in ("--modelopt-quant", "--torchao-config"):
            if arguments.has(flag) and not serving.variant.quantization:
                raise InputError(f"args: {flag} changes the precision that results name; set `quantization` too")
        _tensor_parallel_size(serving)
        return serving

    def command(self, request: Request) -> Command:
        serving = request.serving
        arguments, size, name = Arguments(serving, _SYNTAX), _tensor_parallel_size(serving), serving.model.source
        defaults = {
            "--tp-size": size if size > 1 else None,
            "--device": "cpu" if serving.on_own_cpus else None,
            "--sampling-defaults": "openai",  # a model's own generation config would change the work measured
        }
        switches = {
            "--enable-metrics": True,
            "--enable-cache-report": True,
            "--disable-radix-cache": request.caching is False,  # it is on by default, and no flag asks for it
            "--is-embedding": request.api == "Embeddings",
        }
        argv = [
            *(serving.accelerator.server.command or ["sglang", "serve"]),
            *("--model-path", request.model, "--served-model-name", name),
            *("--host", request.host, "--port", str(request.port)),
            *([f"--api-key={request.key}"] if request.key else []),
            *arguments.unless_given(settings.flags(serving, _SYNTAX) | defaults),
            *(flag for flag, wanted in switches.items() if wanted and not arguments.has(flag)),
            *serving.args,
        ]
        return Command(argv, name, _ENV | ({"SGLANG_USE_CPU_ENGINE": "1"} if serving.on_own_cpus else {}))

    def space(self, serving: Serving, *, generates: bool) -> dict[str, list[Value]]:
        usual: dict[str, list[Value]] = {
            "maxNumSeqs": [16, 32, 64, 128, 256, 512, 1024],
            "--chunked-prefill-size": [512, 1024, 2048, 4096, 8192, 16384],
        }
        return usual | ({"kvCacheDtype": ["auto", "fp8_e5m2"]} if generates and serving.devices else {})

    def tuning(
        self, serving: Serving, replica: int, cpus: threads.Cpus, device_models: Sequence[str]
    ) -> dict[str, str]:
        ranks = Arguments(serving, _SYNTAX).count("--tp-size") or 1
        shares = threads.shares(cpus, replica, serving.replicas, ranks) if serving.on_own_cpus else []
        return {"SGLANG_CPU_OMP_THREADS_BIND": threads.listed(shares)} if shares else {}

    def facts(self, log: str) -> dict[str, Any]:
        return logs.startup_facts(log, _FACTS)

    def version(self, ask: Ask) -> str | None:
        if of_models(ask, "owned_by") != "sglang":
            return None
        return text((ask("/server_info") or ask("/get_server_info")).get("version")) or ""

    def context_tokens(self, ask: Ask) -> int | None:
        context = count(of_models(ask, "max_model_len"))
        return context and count(context - _KEPT_TOKENS)

    def figures(self, samples: Iterable[Sample]) -> dict[str, float]:
        distinct: dict[tuple[object, ...], Sample] = {}
        for sample in samples:
            # A gauge of requests has a total, with no priority, and then its parts.
            if sample.labels.get("priority") and self.metrics[sample.name] in ("running", "waiting"):
                continue
            key = (sample.name, *sorted(label for label in sample.labels.items() if label[0] not in _RANKS))
            distinct[key] = max(sample, distinct.get(key, sample), key=lambda each: each.value)
        found = super().figures(distinct.values())
        if "prompt_tokens" in found:  # the counter of hits appears only with the first
            return {"prefix_cache_hits": 0.0, "prefix_cache_queries": found["prompt_tokens"]} | found
        return found


ENGINE = Sglang()


def _device(serving: Serving) -> str:
    if (device := vendor_of(serving).torch_device) is None:
        raise InputError(
            f"accelerator: wattbench cannot start SGLang on {serving.accelerator.vendor} devices; "
            "use vLLM, or a Custom engine"
        )
    return device.partition(":")[0]


def _tensor_parallel_size(serving: Serving) -> int:
    arguments = Arguments(serving, _SYNTAX)
    # Data-parallel attention divides the tensor-parallel devices, and takes no more.
    flags = ("--pp-size",) if arguments.has("--enable-dp-attention") else ("--pp-size", "--dp-size")
    others = math.prod(arguments.count(flag) or 1 for flag in flags)
    return settings.tensor_parallel_size(serving, arguments.count("--tp-size"), others)
