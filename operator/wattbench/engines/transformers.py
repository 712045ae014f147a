"""`transformers serve`: its command line and its threads."""

from collections.abc import Sequence

from wattbench.api.errors import InputError
from wattbench.api.serving import Serving
from wattbench.api.tune import Value
from wattbench.engines import logs, settings, threads
from wattbench.engines.arguments import Arguments
from wattbench.engines.engine import LOOPBACK, Command, Engine, Request
from wattbench.engines.product import Advice
from wattbench.engines.vendors import vendor_of

_QUANTIZATIONS = ("bnb-4bit", "bnb-8bit")
_CAUSES = [("OutOfMemory", logs.OUT_OF_MEMORY, "Use more memory, a lower --cb-num-blocks, or a quantized model.")]


class Transformers(Engine):
    causes = _CAUSES
    advice_on_fields = Advice(
        batch="add --continuous-batching to args",
        admit="use --continuous-batching, with a higher --cb-num-blocks",
        sleep="make its threads sleep, with OMP_WAIT_POLICY=PASSIVE",
        threads="lower OMP_NUM_THREADS",
    )

    def settle(self, serving: Serving) -> Serving:
        variant, device = serving.variant, vendor_of(serving).torch_device
        if device is None:
            raise InputError(
                f"accelerator: `transformers serve` cannot use {serving.accelerator.vendor} devices; use vLLM"
            )
        if variant.nodes > 1:
            raise InputError("nodes: `transformers serve` takes no API key, so it must stay on one node; use vLLM")
        if variant.devices > 1:
            raise InputError("devices: `transformers serve` has no tensor parallelism; use 1, or the vLLM engine")
        for field, value in (("maxNumSeqs", variant.max_num_seqs), ("kvCacheDtype", variant.kv_cache_dtype)):
            if value:
                raise InputError(
                    f"{field}: `transformers serve` has no such setting; remove it, or use the vLLM engine"
                )
        if variant.quantization not in (None, *_QUANTIZATIONS):
            raise InputError(f"quantization: `transformers serve` takes only {' or '.join(_QUANTIZATIONS)}; use one")
        if Arguments(serving).get("--device") not in (None, device, device.partition(":")[0]):
            raise InputError(f"args: remove --device; this accelerator's vendor makes it {device}")
        return serving

    def command(self, request: Request) -> Command:
        serving = request.serving
        program = serving.accelerator.server.command or ["transformers", "serve"]
        flags = Arguments(serving).unless_given({"--device": vendor_of(serving).torch_device} | settings.flags(serving))
        argv = [*program, request.model, "--host", LOOPBACK, "--port", str(request.port), *flags, *serving.args]
        return Command(argv, served_name=request.model)  # it answers only to the very name that it was started with

    def space(self, serving: Serving, *, generates: bool) -> dict[str, list[Value]]:
        return {"--continuous-batching": [False, True]}

    def tuning(
        self, serving: Serving, replica: int, cpus: threads.Cpus, device_models: Sequence[str]
    ) -> dict[str, str]:
        cores, replicas = sum(map(len, cpus.cores)), serving.replicas
        if serving.on_own_cpus and (cpus.quota < cores or replicas > 1):
            return {"OMP_NUM_THREADS": str(threads.within(cores / replicas, cpus.quota / replicas))}
        return {}


ENGINE = Transformers()
