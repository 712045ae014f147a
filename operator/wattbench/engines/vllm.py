"""vLLM: its command line, its threads and the names of its metrics."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.api.tune import Value
from wattbench.engines import settings, threads
from wattbench.engines.arguments import Arguments
from wattbench.engines.engine import LOOPBACK, MANAGED, ON_LOOPBACK, Command, Engine, Request
from wattbench.engines.product import Advice, Ask, of_models, text

RESERVED = {
    "--model": MANAGED.model,
    "--revision": MANAGED.revision,
    "--served-model-name": MANAGED.name,
    "--config": MANAGED.settings,
    "--device-ids": MANAGED.devices,
    "--hf-token": MANAGED.token,
    "--nnodes": MANAGED.node,
    **dict.fromkeys(("--uds", "--api-key", "--ssl-certfile"), MANAGED.access),
    **dict.fromkeys(("--grpc", "--headless"), MANAGED.api),
}
# With the tensor-parallel size, these multiply to the number of devices in use.
OTHER_PARALLELISM = ("--pipeline-parallel-size", "--data-parallel-size", "--prefill-context-parallel-size")
# A model's own generation config may cap the output or add penalties, and so change the work measured.
NEUTRAL_SAMPLING = {"--generation-config": "vllm"}
ENV: dict[str, str | None] = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": LOOPBACK,
    **ON_LOOPBACK,
    "VLLM_PORT": None,  # a Service named vllm sets it to a URL, which stops the server
}
_METRICS = {
    "num_requests_running": "running",
    "num_requests_waiting": "waiting",
    "num_preemptions": "preemptions",
    "prompt_tokens": "prompt_tokens",
    "generation_tokens": "generated_tokens",
    **dict.fromkeys(("kv_cache_usage_perc", "gpu_cache_usage_perc"), "kv_cache_usage"),
    **{old + name: name for name in ("prefix_cache_queries", "prefix_cache_hits") for old in ("", "gpu_")},
    **{
        f"request_{phase}_time_seconds_{part}": f"{phase}_{part}"
        for phase in ("queue", "prefill", "decode")
        for part in ("sum", "count")
    },
}
_CACHING = {True: "--enable-prefix-caching", False: "--no-enable-prefix-caching"}
_HAS_AITER = re.compile(r"\bMI3\d\d")  # the cards that AMD recommends it for


class Vllm(Engine):
    takes_one_file = adapts_checkpoint = encodes = True
    metrics = {f"vllm:{name}": ours for name, ours in _METRICS.items()}
    advice = Advice(
        batch="raise --max-num-seqs",
        admit="raise --max-num-seqs or the KV cache",
        sleep="make its threads sleep, with OMP_WAIT_POLICY=PASSIVE",
        threads="lower OMP_NUM_THREADS",
        offload="check that --cpu-offload-gb is not set",
    )
    advice_on_fields = replace(advice, batch="raise maxNumSeqs", admit="raise maxNumSeqs or the KV cache")

    def settle(self, serving: Serving) -> Serving:
        Arguments(serving).refuse(RESERVED)
        if Arguments(serving).get("--quantization-config") is not None and not serving.variant.quantization:
            raise InputError(
                "args: --quantization-config changes the precision that results name; set `quantization` too"
            )
        _tensor_parallel_size(serving)
        return serving

    def takes_images(self, serving: Serving) -> bool:
        return not Arguments(serving).has("--language-model-only")

    def command(self, request: Request) -> Command:
        serving = request.serving
        arguments, size = Arguments(serving), _tensor_parallel_size(serving)
        defaults = {"--tensor-parallel-size": size if size > 1 else None, **NEUTRAL_SAMPLING}
        flags = arguments.unless_given(settings.flags(serving) | defaults)
        if request.caching is not None and not arguments.has(*_CACHING.values()):
            flags.append(_CACHING[request.caching])
        return assemble(request, ["vllm", "serve"], flags, ENV)

    def space(self, serving: Serving, *, generates: bool) -> dict[str, list[Value]]:
        usual: dict[str, list[Value]] = {
            "maxNumSeqs": [4, 8, 16, 32, 64, 128] if serving.on_own_cpus else [16, 32, 64, 128, 256, 512, 1024],
            # It refuses fewer tokens than sequences.
            "--max-num-batched-tokens": [256, 512, 1024, 2048, 4096]
            if serving.on_own_cpus
            else [1024, 2048, 4096, 8192, 16384],
        }
        has_fp8 = generates and serving.accelerator.vendor in ("NVIDIA", "AMD")
        return usual | ({"kvCacheDtype": ["auto", "fp8"]} if has_fp8 else {})

    def tuning(
        self, serving: Serving, replica: int, cpus: threads.Cpus, device_models: Sequence[str]
    ) -> dict[str, str]:
        if serving.accelerator.vendor == "AMD" and any(map(_HAS_AITER.search, device_models)):
            return {"VLLM_ROCM_USE_AITER": "1"}
        return _on_cpus(serving, replica, cpus) if serving.on_own_cpus else {}

    def version(self, ask: Ask) -> str | None:
        if of_models(ask, "owned_by") != "vllm":
            return None
        return text(ask("/version").get("version")) or ""


ENGINE = Vllm()


def assemble(request: Request, program: list[str], flags: list[str], env: dict[str, str | None]) -> Command:
    serving = request.serving
    program = serving.accelerator.server.command or program
    # `vllm serve` refuses --model in some versions; the module that it replaced requires it.
    model = ["--model", request.model] if any(word.endswith(".api_server") for word in program) else [request.model]
    name = serving.model.source
    address = ["--served-model-name", name, "--host", request.host, "--port", str(request.port)]
    return Command([*program, *model, *address, *flags, *serving.args], name, env | {"VLLM_API_KEY": request.key})


def _tensor_parallel_size(serving: Serving) -> int:
    arguments = Arguments(serving)
    others = math.prod(arguments.count(flag) or 1 for flag in OTHER_PARALLELISM)
    return settings.tensor_parallel_size(serving, arguments.count("--tensor-parallel-size"), others)


def _on_cpus(serving: Serving, replica: int, cpus: threads.Cpus) -> dict[str, str]:
    """Left alone, each worker takes a whole NUMA node, whatever the quota, and all replicas take the same one."""
    arguments = Arguments(serving)
    ranks = math.prod(arguments.count(flag) or 1 for flag in ("--tensor-parallel-size", *OTHER_PARALLELISM))
    if not (shares := threads.shares(cpus, replica, serving.replicas, ranks)):
        return {}
    # Two pods on one node would each pick the same cores.
    alone = serving.accelerator.exclusivity == "Node"
    return {
        "VLLM_CPU_OMP_THREADS_BIND": threads.listed(shares) if alone else "nobind",
        "OMP_NUM_THREADS": str(min(map(len, shares))),
    }
